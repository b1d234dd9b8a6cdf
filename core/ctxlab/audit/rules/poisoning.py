"""Finds values that the model kept using after they were corrected or rejected, or came from a failure."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import DraftFinding, Rule
from ctxlab.audit.tracing import turns_that_saw
from ctxlab.audit.wording import listed, quoted
from ctxlab.model import Block
from ctxlab.replay.needs import Need
from ctxlab.replay.values import values_in
from ctxlab.text import counted

Fate = Literal["corrected", "rejected", "unconfirmed"]
MIN_REPEATS: dict[Fate, int] = {"corrected": 2, "rejected": 2, "unconfirmed": 3}
REACH = 160
"""Characters before a denial in which its subject is looked for."""
RETRACTION = re.compile(
    r" (?:(?:is|was|are|has been) (?:now )?"
    r"(?:withdrawn|wrong|incorrect|cancell?ed|discontinued|revoked|superseded|out of date|no longer \w+)"
    r"|no longer (?:exists|runs|applies|works))(?![\w-])"
)
ABSENCE = re.compile(
    r"(?::? (?:does not exist|(?:was |is )?not found|is (?:not valid|invalid))|: No such file)\b"
)
AFTER_SUBJECT = re.compile(
    r"""["'`*)”’\\]*(?: (?:from|to|at|on|in|for|of)(?: (?!this|that|which|it\b)\w+){1,4})?"""
)
"""What may stand between a value and what is said of it, as in “flight X1 to Oslo is cancelled”."""
CONDITION = re.compile(r"\b(?:if|when|whether|unless)\b[^.;!?,\n]*$", re.I)
DOUBT = re.compile(
    r"\b(?:not|no|never|wrong|incorrect|withdrawn|cancell?ed|instead|invalid|failed)\b|n't", re.I
)
DATUM = re.compile(r"[\w-]*\d{3}[\w-]*")
"""An id or an amount. The names and paths in a traceback are what an agent should be working on."""
DIFF = re.compile(r"^(?:@@ |diff --git |\*\*\* (?:Add|Update) File: )", re.MULTILINE)
COMMENT = re.compile(r"(?://|/\*|(?<!#)#)\s")
SENTENCE_END = re.compile(r"[.!?] |\n")


class _Poison(NamedTuple):
    fate: Fate
    block: Block
    """The one that denied the value or, if it is unconfirmed, gave it."""
    words: str
    repeats: Sequence[Need]
    """One to a turn."""


def find(context: AuditContext) -> DraftFinding | None:
    poisons = [poison for poison in _poisons(context) if len(poison.repeats) >= MIN_REPEATS[poison.fate]]
    if not poisons:
        return None
    poisons.sort(key=lambda poison: (poison.fate == "unconfirmed", -len(poison.repeats)))
    worst, repeats = poisons[0], [(poison, need) for poison in poisons for need in poison.repeats]
    impacts = context.billed_once(need.turn for _, need in repeats)
    found = [
        Occurrence(
            need.turn,
            need.used_in,
            f"{need.value}, {poison.fate} since turn {context.entered(poison.block.id):,}",
            *impact,
            poison.fate,
            need.value,
        )
        for (poison, need), impact in zip(repeats, impacts, strict=True)
    ]
    first, since = worst.repeats[0], context.entered(worst.block.id)
    story = f"that entered on turn {context.entered(first.origin):,} was {worst.fate} on turn {since:,}"
    if worst.fate == "unconfirmed":
        story = f"came from a failed result on turn {since:,} and was never confirmed"
    others = [poison.repeats[0].value for poison in poisons[1:]]
    return DraftFinding(
        summary=f"A value {story}, yet the model went on to use it on {counted(len(worst.repeats), 'turn')}, "
        f"up to turn {worst.repeats[-1].turn:,}.",
        detail=f"The log says {quoted(worst.words)}." + (f" Likewise {listed(others)}." if others else ""),
        evidence="Found from results marked as errors, and from English wording such as “is withdrawn” just "
        "after the value. Repeats are literal, and an answer that doubts the value is not counted. Read the "
        "blocks to be sure.",
        advice="State the correction in a pinned message, or rewind to before the value entered. Clearing "
        "the first result is not enough, as the model's own repeats keep the value in the window.",
        stake="billed for the turns that repeated it",
        occurrences=found,
        blocks=(first.origin, worst.block.id),
    )


def _poisons(context: AuditContext) -> Iterator[_Poison]:
    blocks, holds = context.thread.blocks, context.evidence.holds
    uses: dict[str, list[Need]] = defaultdict(list)
    for turn in context.turns:
        for need in context.evidence.needs[turn.number - 1]:
            uses[need.value].append(need)
    confirmed: set[str] = set()
    retracted: dict[str, tuple[Block, str]] = {}
    refusals: dict[str, dict[int | None, tuple[Block, str]]] = defaultdict(dict)
    for block in context.seen("tool_result", "chunk", "user", "injected", "note"):
        if not holds[block.id]:
            continue
        # Only a failure can say that something is absent: a result that worked may be quoting code or a log.
        for value, words in _denials(ABSENCE, block) if block.is_error else ():
            refusals[value][block.answers] = block, words
        for value, words in _denials(RETRACTION, block):
            if _is_news(context, block, words):
                retracted.setdefault(value, (block, words))
        confirmed.update(() if block.is_error else holds[block.id])
    for value, needs in uses.items():
        if value in retracted:
            block, words = retracted[value]
            told = {turn.number for turn in turns_that_saw(context.thread, block.id)}
            repeats = [need for need in _asserted(context, needs) if need.turn in told]
            yield _Poison("corrected", block, words, repeats)
        elif value in refusals:
            yield _refused_again(needs, refusals[value])
        elif value not in confirmed and DATUM.fullmatch(value):
            origin = blocks[needs[0].origin]
            if origin.is_error and origin.id in context.stays:
                yield _Poison("unconfirmed", origin, value, _asserted(context, needs))


def _denials(pattern: re.Pattern[str], block: Block) -> Iterator[tuple[str, str]]:
    """Yields each value that the pattern's words follow, with the phrase from the value to their end."""
    for match in pattern.finditer(block.text):
        before = block.text[max(0, match.start() - REACH) : match.start()]
        if (values := values_in(before)) and not CONDITION.search(before):
            subject = before[before.rindex(values[-1]) :]
            if AFTER_SUBJECT.fullmatch(subject, len(values[-1])):
                yield values[-1], subject + match[0]


def _is_news(context: AuditContext, block: Block, words: str) -> bool:
    """Whether the words tell the agent something, unlike a diff, a comment in code or its own writing."""
    before = block.text[: block.text.index(words)]
    if DIFF.search(before) or COMMENT.search(before.rpartition("\n")[2]):
        return False
    written = words, json.dumps(words, ensure_ascii=False)[1:-1]
    calls = (call for call in context.thread.blocks[: block.id] if call.kind == "tool_call")
    return block.kind == "user" or not any(form in call.text for call in calls for form in written)


def _refused_again(needs: Sequence[Need], refusals: Mapping[int | None, tuple[Block, str]]) -> _Poison:
    """Counts only the later calls that failed on the value, as a missing thing may have been made since."""
    block, words = next(iter(refusals.values()))
    repeats = [need for need in needs if need.used_in in refusals and need.used_in > block.id]
    return _Poison("rejected", block, words, repeats)


def _asserted(context: AuditContext, needs: Sequence[Need]) -> list[Need]:
    """Returns the uses of a value, except for answers that only doubt it."""

    def is_doubted(need: Need) -> bool:
        sentences = SENTENCE_END.split(context.thread.blocks[need.used_in].text)
        return all(DOUBT.search(sentence) for sentence in sentences if need.value in sentence)

    return [need for need in needs if not (need.in_prose and is_doubted(need))]


RULE = Rule("poisoning", "A bad value kept being used", "quality", find)
