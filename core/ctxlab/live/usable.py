"""What a probe's scores say about the usable window."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from ctxlab.live.probes import Probe, ScoredTrial
from ctxlab.text import percent, size

DEFAULT_ACCURACY = 0.9


@dataclass(frozen=True)
class UsableWindow:
    length: int
    """As it was asked for."""
    tokens: int
    """The prompt that the server billed at that length, which is what a budget counts."""
    correct: int
    trials: int
    next_length: int | None
    """The shortest that was run in full and fell short."""


def score(results: Iterable[ScoredTrial]) -> tuple[int, int]:
    """Returns how many answers were right, and how many there were."""
    marks = [scored.is_correct for scored in results if scored.is_correct is not None]
    return sum(marks), len(marks)


def usable_window(
    probe: Probe, results: Sequence[ScoredTrial], accuracy: float = DEFAULT_ACCURACY
) -> UsableWindow | None:
    """Returns the greatest length that holds, with every shorter one. An unanswered trial is no pass."""
    found = None
    planned = [trial.length for trial in probe.trials if not trial.is_focused]
    for length in sorted(set(planned)):
        here = [scored for scored in results if scored.trial.length == length and not scored.trial.is_focused]
        correct, answered = score(here)
        trials = planned.count(length)
        if correct < accuracy * trials - 1e-9:
            could_hold = _could_hold(correct, answered, trials, accuracy)
            return UsableWindow(*found, None if could_hold else length) if found else None
        billed = [scored.answer.usage.prompt for scored in here if scored.answer.usage]
        found = length, round(median(billed)) if billed else length, correct, trials
    return UsableWindow(*found, None) if found else None


def _could_hold(correct: int, answered: int, planned: int, accuracy: float) -> bool:
    """Says whether a length would reach the accuracy if its unanswered trials were right."""
    return correct + planned - answered >= accuracy * planned - 1e-9


def finding(probe: Probe, results: Sequence[ScoredTrial], accuracy: float = DEFAULT_ACCURACY) -> str:
    """Says in a sentence how far accuracy holds."""
    usable = usable_window(probe, results, accuracy)
    unit = "words" if probe.design == "words" else "tokens"
    shortest = min(probe.lengths)
    if not usable:
        correct, answered = score(
            scored for scored in results if scored.trial.length == shortest and not scored.trial.is_focused
        )
        if not answered:
            return "No trial has been answered."
        planned = sum(trial.length == shortest and not trial.is_focused for trial in probe.trials)
        if _could_hold(correct, answered, planned, accuracy):
            return (
                f"Too few trials were answered to tell: {correct} of {answered} right at {size(shortest)} "
                f"{unit}, and {planned - answered} unanswered."
            )
        return (
            f"No length reached {percent(accuracy)}: {correct} of {answered} right at {size(shortest)} "
            f"{unit}."
        )
    holds = f"Accuracy holds to {size(usable.length)} {unit} ({usable.correct} of {usable.trials} right)"
    if usable.next_length:
        return f"{holds}, and falls below {percent(accuracy)} at {size(usable.next_length)}."
    is_longest = usable.length == max(probe.lengths)
    return (
        f"{holds}, the longest tried."
        if is_longest
        else f"{holds}. Too few trials were answered beyond that."
    )
