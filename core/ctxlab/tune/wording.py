"""Puts a search's result into words, the same on the page and in the terminal."""

from typing import NamedTuple

from ctxlab.assembler.policy_files import Data, validated
from ctxlab.explain import hindsight
from ctxlab.explain.proxy_command import PROGRAMS, proxy_notes, run_command
from ctxlab.explain.verdicts import break_even_sentence
from ctxlab.providers import traits
from ctxlab.replay.savings import NOTICEABLE
from ctxlab.text import counted, percent, signed, size
from ctxlab.tune.describing import described
from ctxlab.tune.exports import ADAPTER_OF_FORMAT, AdapterLine, adapter_lines
from ctxlab.tune.figures import Figures
from ctxlab.tune.folds import FOLDS, MIN_SESSIONS
from ctxlab.tune.replaying import AS_LOGGED
from ctxlab.tune.results import SearchResult
from ctxlab.tune.search import variants
from ctxlab.tune.spaces import SUMMARY_TOKENS
from ctxlab.tune.targets import CTXLAB, LANGCHAIN

WORTH_NAMING = 0.05
MEASURE = (
    "Costs include re-fetching. A later-used value, or need, is a path, id or line that a tool call took "
    "from the window. It is missed unless the window holds it with the text around it. Summaries "
    f"({size(SUMMARY_TOKENS)} tokens) are taken to keep nothing."
)
ADAPTERS = (
    "It applies the exported policy to half of the conversations, and records them all. To measure the "
    "saving, run `ctxlab import recordings` and `ctxlab compare --by arm`. Then remove `control`."
)
PRUNING = (
    "Pruning replaces old tool results by pointers, which may spend that share of a result's size on listing "
    "its paths and names. The greater the patience, the longer it waits before it breaks the cache."
)
THINNING = (
    "Thinning cuts old tool traffic down to the lines that are likely to be used again. The greater the "
    "patience, the longer it waits before it breaks the cache."
)
REFERENCES = (
    "The references evict whole blocks to match a policy's window on every turn: the oldest, at random, or "
    "what is needed furthest ahead. Hindsight sees the future, so no agent can run it."
)


def cheaper(change: float) -> str:
    return f"{percent(abs(change))} {'cheaper' if change <= 0 else 'more expensive'}"


def outcome(figures: Figures, than: str = "") -> str:
    lines = f" and {percent(figures.edited_line_miss_rate)} of edited lines" * bool(figures.edited_lines)
    change = f"{cheaper(figures.cost_change)} than {than}" if than else cheaper(figures.cost_change)
    return f"{change}, with {percent(figures.miss_rate)} of later-used values{lines} missed"


def baseline_name(result: SearchResult) -> str:
    return "the log" if result.baseline == AS_LOGGED else f"{result.plan.target.title}'s defaults"


def held_out_unit(result: SearchResult) -> str:
    return "repositories" if result.repositories else "sessions"


def verdict(result: SearchResult) -> str:
    """States what the export does on these sessions. `check` gives the held-out figures."""
    limits, best, baseline = result.plan.limits, result.best, baseline_name(result)
    within = f"{100 * limits.miss_rate:g}% of later-used values and of edited lines missed"
    within += f" and a peak of {size(limits.peak)}" if limits.peak else ""
    if best and result.has_nothing_to_tune:
        peak = size(result.figures(AS_LOGGED).peak_prompt_tokens)
        return f"Nothing to tune yet: prompts peak at {peak}, and no setting that was tried changes one."
    if result.status == "no evidence":
        return "No recommendation: no tool call here uses an earlier value, so losses cannot be measured."
    if best is None:
        return f"No policy that was tried stays within {within}, and within the model's window."
    if best == result.baseline and (name := result.cheapest_preset):
        saving = outcome(result.figures(result.presets[name]), baseline)
        return f"The search found nothing within {within}, but the preset {name} is {saving}."
    if best == result.baseline:
        return f"Nothing beats {baseline} {'safely ' * bool(limits.margin)}within {within}."
    if result.status == "nothing beats the log":
        return (
            f"Nothing beats {baseline} on held-out {held_out_unit(result)}, though one policy looks "
            f"{cheaper(result.figures(best).cost_change)}."
        )
    exported = "policy is" if result.plan.target is CTXLAB else "settings are"
    found = f"The exported {exported} {outcome(result.figures(best), baseline)}"
    return f"{found}." if result.held_out else f"{found}, but there are too few sessions to check that."


def break_even(result: SearchResult) -> str:
    """States how many extra turns would use up the saving. Empty if nothing is saved."""
    figures = result.figures(result.recommended or result.baseline)
    return break_even_sentence(figures.break_even_turns, figures.turns) if figures.break_even_turns else ""


def check(result: SearchResult) -> str:
    """States the held-out figures. Each fold chose its own policy, so they describe only the search."""
    unseen = result.held_out
    if not unseen or not result.recommended:
        return ""
    costs = " to ".join(map(signed, unseen.cost_change_interval))
    missed = " to ".join(map(percent, unseen.miss_rate_interval))
    return (
        f"As a check, the search was repeated with {held_out_unit(result)} held out. On those, its "
        f"choices were {outcome(unseen.figures)} (95% intervals: cost {costs}, values missed {missed})."
    )


class ProxyOffer(NamedTuple):
    command: str
    verdict: str
    notes: list[str]
    policy: Data
    """What the proxy applies, which the verdict is about."""


def proxy_offer(result: SearchResult, policy_file: str = "") -> ProxyOffer | None:
    """Gives the command that runs the policy that was found, and what the proxy would make of that policy.

    The command names `policy_file` if the export is written there, and otherwise spells the policy out.
    """
    chosen, applied = result.own_choice, result.through_proxy
    if not (result.is_final and chosen and applied):
        return None
    policy, target = validated(chosen.data), result.plan.target
    agent = target.title if target.title in PROGRAMS else result.cohort.agent
    found = f"Through the proxy it is {outcome(result.against_log(applied), 'the log')}, simulated."
    if result.scores[applied] == result.scores[AS_LOGGED]:
        found = "Through the proxy it would change nothing."
    command = run_command(policy, agent, policy_file if target is CTXLAB else "")
    return ProxyOffer(command, found, proxy_notes(policy, agent), applied.data)


class AdapterOffer(NamedTuple):
    lines: list[AdapterLine]
    notes: list[str]


def adapter_offer(result: SearchResult, policy_file: str) -> AdapterOffer | None:
    """Gives the line that applies the exported policy in the sessions' frameworks, or else in each.

    A coding agent's sessions get none.
    """
    chosen = result.recommended
    if not (result.is_final and chosen and result.plan.target is CTXLAB) or result.cohort.agent in PROGRAMS:
        return None
    notes = []
    if lifetime := validated(chosen.data).cache.lifetime:
        notes.append(f"The figures assume a cache lifetime of {lifetime}. Set that in the framework.")
    lines, used = adapter_lines(policy_file), frameworks(result)
    return AdapterOffer([line for line in lines if line.extra in used] or lines, notes)


def frameworks(result: SearchResult) -> set[str]:
    """Returns the adapters of the frameworks that ran the sessions. Empty unless every log shows its own."""
    formats = {session.format for session in result.cohort.sessions}
    return {ADAPTER_OF_FORMAT[name] for name in formats} if formats <= ADAPTER_OF_FORMAT.keys() else set()


def cautions(result: SearchResult) -> list[str]:
    """Lists the warnings to read before shipping the recommendation."""
    sessions, target = result.cohort.sessions, result.plan.target
    found = [*result.cohort.notes]
    if result.status == "too few sessions":
        found.append(
            f"It was chosen and measured on the same {counted(len(sessions), 'session')}, so expect less. "
            f"Holding some out takes {MIN_SESSIONS}."
        )
    if result.status == "validated":
        found += _held_out_cautions(result)
    if edited := sum(session.was_edited for session in sessions):
        found.append(
            f"{counted(edited, 'session')} of {len(sessions)} ran under a policy already, and a replay adds "
            "its edits to that policy's. For a fair search, choose sessions that were only recorded."
        )
    if result.has_nothing_to_tune:
        found.append(f"{target.acts_from} Tune again when you have longer sessions.".strip())
    if result.status == "nothing beats the log":
        found += _nearest_saving(result)
    found += _own_alternative(result) + _baseline_cautions(result)
    binding = sorted(
        {model for session in sessions for model in session.models if traits(model).binds_thinking}
    )
    if binding and result.recommended and target is LANGCHAIN:
        found.append(
            f"On {' and '.join(binding)}, editing the history invalidates later thinking, and the API "
            "then refuses the request. The figures assume that it is dropped: set "
            'thinking.block_binding.prefix_mismatch_behavior to "drop_block".'
        )
    if foreign := sum(
        not any(target.models in model.lower() for model in session.models) for session in sessions
    ):
        found.append(
            f"{counted(foreign, 'session')} of {len(sessions)} ran on a model that {target.title} does not "
            "usually run. Replay keeps the logged models and their prices."
        )
    return found


def notes(result: SearchResult) -> list[str]:
    """Lists the assumptions behind the figures, and how much they matter."""
    found = [
        f"{lead}, the policy is {outcome(result.figures(trial))}."
        for lead, trial in variants(result).items()
        if result.recommended and result.scores.get(trial) not in (None, result.scores[result.recommended])
    ]
    if result.recommended and result.plan.limits.margin:
        found.append(
            "The choice stays a standard error under your limit on misses, so as to hold on new sessions. "
            "A cheaper policy just within the limit is passed over."
        )
    if result.recommended and result.held_out and not result.repositories:
        found.append(
            f"The check holds out single sessions, since it takes {FOLDS} repositories to hold out whole "
            "ones. Sessions of one repository are alike, so expect less in another."
        )
    if result.recommended and (figures := result.figures(result.recommended)).name_only:
        found.append(
            f"For {figures.name_only:,} of its {figures.misses:,} misses, the window still names the value, "
            "without the text around it."
        )
    if result.recommended and "compaction" in result.recommended.data:
        found.append(hindsight.IN_GENERAL)
    if estimated := sum(session.is_estimated for session in result.cohort.sessions):
        found.append(f"Tokens are estimated for {counted(estimated, 'session')} without logged usage.")
    return found


def _own_alternative(result: SearchResult) -> list[str]:
    if not (trial := result.own_alternative):
        return []
    return [
        f"No {result.plan.target.title} setting was shown to save within your limits, but a ctxlab "
        f"policy does: on these sessions one is {outcome(result.against_log(trial), 'the log')}. To find "
        "the best, tune for the target ctxlab. Such a policy runs in any agent, through `ctxlab run`."
    ]


def _baseline_cautions(result: SearchResult) -> list[str]:
    """Warns if the agent's defaults, replayed, differ from the log."""
    defaults = result.against_log(result.baseline)
    if abs(defaults.cost_change) < NOTICEABLE and not defaults.misses:
        return []
    found = (
        f"Replayed the same way, {baseline_name(result)} are {outcome(defaults, 'the log')}. Changes in "
        "cost are measured against that replay, and its misses count towards the limit."
    )
    if result.recommended:
        found += f" The export is {cheaper(result.against_log(result.recommended).cost_change)} than the log."
    return [found]


def _nearest_saving(result: SearchResult) -> list[str]:
    for trial in result.frontier:
        if (figures := result.figures(trial)).cost_change <= -WORTH_NAMING:
            found = f"The nearest real saving on these sessions is {outcome(figures)}"
            advice = "" if result.plan.limits.admit(figures) else " It takes a higher limit on misses."
            return [f"{found}: {described(trial.data)}.{advice}"]
    return []


def _held_out_cautions(result: SearchResult) -> list[str]:
    assert result.held_out
    unseen, limits, found = result.held_out.figures, result.plan.limits, []
    if unseen.cost_change < 0 <= result.held_out.cost_change_interval[1]:
        found.append("The saving is not certain: the check's interval includes no saving at all.")
    rates = {"later-used values": unseen.miss_rate, "edited lines": unseen.edited_line_miss_rate}
    if over := [f"{rate:.2%} of {name}" for name, rate in rates.items() if rate > limits.miss_rate]:
        found.append(
            f"In the check, held-out {held_out_unit(result)} miss {' and '.join(over)}, which is over your "
            "limit. To be safe, tune with a lower limit or on more sessions."
        )
    if limits.peak and unseen.peak_prompt_tokens > limits.peak:
        found.append(
            f"A held-out session peaks at {size(unseen.peak_prompt_tokens)}, which is over your limit."
        )
    if unseen.infeasible_turns:
        found.append(
            f"On held-out sessions, {counted(unseen.infeasible_turns, 'turn')} would not fit in the model's "
            "window. The recommended policy fits on all of these sessions, but may not on a longer one."
        )
    if unseen.essential_losses:
        found.append(
            "On held-out sessions, the policy cuts the system prompt or the schema of a tool in use."
        )
    return found
