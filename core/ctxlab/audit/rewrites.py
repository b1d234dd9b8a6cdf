"""Finds the turns that paid again for tokens that were cached, and the cause of each."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ctxlab.assembler.window import RECORDED, Edit
from ctxlab.audit.causes import (
    CAUSES,
    COMPACTION,
    IDLE,
    LIKELY,
    LOOKBACK,
    POLICY_EDIT,
    PREFIX,
    STATED,
    SWITCH,
    UNKNOWN,
)
from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.differences import PromptChanges, retained_tokens
from ctxlab.audit.findings import Basis, CacheRewrite, CauseTotal, Difference
from ctxlab.audit.timeline import WindowLayout
from ctxlab.audit.wording import duration
from ctxlab.model import Cause, Kind, Turn
from ctxlab.palette import NAMES
from ctxlab.providers import HOUR, traits
from ctxlab.replay.cache import RUNS
from ctxlab.text import size

MIN_MISS_TOKENS = 1_024
MIN_SHARE = 0.1
"""The share of the readable tokens below which a miss is ignored, since providers round."""
LOGGED_CHANGES: dict[Cause | None, str] = {
    "clearing": "tool results were cleared",
    "truncation": "old blocks were dropped",
    "refresh": "content was exchanged",
}
HEAD_CAUSES: dict[Kind, str] = {"system": "system prompt changed", "tool_schema": "tools changed"}


class Explanation(NamedTuple):
    cause: str
    basis: Basis
    note: str
    """Never quotes the log."""
    difference: Difference | None = None


def find_rewrites(context: AuditContext) -> tuple[CacheRewrite, ...]:
    if not any(turn.usage.cache_read or turn.usage.cache_write for turn in context.result.turns):
        return ()
    layout, found = WindowLayout(context.steps), []
    is_long_lived = [False]  # by turn number: whether the latest cache write had the long lifetime
    for turn, changes in zip(context.thread.turns, context.steps, strict=True):
        layout.follow(changes)
        usage = context.replayed(turn.number).usage
        is_long_lived.append(usage.cache_write_1h > 0 if usage.cache_write else is_long_lived[turn.parent])
        if turn.parent and not turn.inherited and (missed := _missed_tokens(context, turn)):
            lifetime = traits(turn.model).cache.granted(HOUR if is_long_lived[turn.parent] else None)
            explanations = list(_explanations(context, turn, layout, lifetime))
            found.append(_rewrite(context, turn, missed, explanations))
    return tuple(found)


def by_cause(rewrites: Sequence[CacheRewrite]) -> list[CauseTotal]:
    """Adds up the rewrites of each cause, the most expensive cause first."""
    totals = []
    for cause in dict.fromkeys(rewrite.cause for rewrite in rewrites):
        own = [rewrite for rewrite in rewrites if rewrite.cause == cause]
        impact = Impact.of(Impact(rewrite.tokens, rewrite.cost_usd) for rewrite in own)
        totals.append(CauseTotal(cause, len(own), *impact, CAUSES[cause].advice))
    return sorted(totals, key=lambda total: (-(total.cost_usd or 0), -total.tokens))


def _missed_tokens(context: AuditContext, turn: Turn) -> int:
    """Returns the tokens that the turn could have read from the cache and did not, or 0 if they are few."""
    earlier, usage = context.replayed(turn.parent).usage, context.replayed(turn.number).usage
    rules = traits(context.thread.turn(turn.parent).model).cache
    # Where caching is automatic, writes are not billed as such. Some gateways do not report them either.
    shows_writes = earlier.cache_write or (rules.lookback and context.cache_settings.reports_writes)
    cached = earlier.cache_read + earlier.cache_write if shows_writes else earlier.prompt
    readable = min(cached, retained_tokens(context, turn))
    missed = readable - usage.cache_read
    is_miss = readable >= rules.minimum and missed >= max(MIN_MISS_TOKENS, MIN_SHARE * readable)
    return missed if is_miss else 0


def _rewrite(
    context: AuditContext, turn: Turn, tokens: int, explanations: Sequence[Explanation]
) -> CacheRewrite:
    """Builds the rewrite from the first explanation. The second may add detail to a stated reason."""
    cause, basis, note, _ = explanations[0]
    if basis == "stated" and explanations[1].cause != UNKNOWN:
        note = f"{note}. {explanations[1].note}"
    rates = context.rates[turn.number - 1]
    return CacheRewrite(
        turn=turn.number,
        tokens=tokens,
        cost_usd=tokens * max(0.0, rates.fresh - rates.read) if rates else None,
        cause=cause,
        basis=basis,
        note=note,
        advice=CAUSES[cause].advice,
        stated_reason=turn.cache_miss_reason,
        difference=next((found.difference for found in explanations if found.difference), None),
    )


def _explanations(
    context: AuditContext, turn: Turn, layout: WindowLayout, lifetime: int
) -> Iterator[Explanation]:
    """Yields everything that could have broken the cache, most certain first, and `unknown` last."""
    parent = context.thread.turn(turn.parent)
    stated = _stated(turn.cache_miss_reason)
    if turn.model != parent.model:
        basis: Basis = "stated" if stated and stated.cause == SWITCH else "seen"
        yield Explanation(SWITCH, basis, "The model changed, and each model has its own cache")
    idle = (turn.time - parent.time).total_seconds() if turn.time and parent.time else 0
    if idle > lifetime:
        note = f"It came after a pause of {duration(idle)}, and the cache lasts {duration(lifetime)}"
        yield Explanation(IDLE, "expiry", note)
    if turn.compactions:  # before the stated reason, which can only say that the messages changed
        yield Explanation(COMPACTION, "seen", "A compaction rewrote the start of the conversation")
    changes = PromptChanges.of(context, turn, layout)
    edit = None if turn.compactions else _prefix_edit(context, turn, changes, layout)
    if edit and edit.cause == POLICY_EDIT:  # likewise
        yield edit
    if stated and (stated.cause != SWITCH or turn.model == parent.model):
        yield stated
    if (turn.tier == "fast") != (parent.tier == "fast"):
        yield Explanation("speed switch", "seen", "The speed changed, and each speed has its own cache")
    if edit:
        yield edit
    if turn.parent != turn.number - 1:
        note = f"A rewind to turn {turn.parent:,} went back to a prefix that was not cached"
        yield Explanation("rewind", "seen", note)
    lookback = traits(turn.model).cache.lookback
    if lookback and (added := _positions(changes.inserted)) >= lookback:
        note = f"{added:,} blocks were added, and a breakpoint searches only {lookback}"
        yield Explanation(LOOKBACK, "seen", note)
    for event, (cause, words) in LIKELY.items():
        if event in turn.events:
            yield Explanation(cause, "likely", f"It came just after {words}")
    yield Explanation(UNKNOWN, "none", _unknown_note(context, turn))


def _stated(reason: str) -> Explanation | None:
    """Returns the provider's stated cause. A reason such as `unavailable` names none."""
    if not reason.endswith("_changed"):
        return None
    cause, words = STATED.get(reason, ("request changed", "part of the request changed"))
    return Explanation(cause, "stated", f"The provider says that {words}")


def _prefix_edit(
    context: AuditContext, turn: Turn, changes: PromptChanges, layout: WindowLayout
) -> Explanation | None:
    """Explains a miss by the first change to the prompt, if that change could have caused it."""
    if not (first := changes.first):
        return None
    # With breakpoints, even an edit at the very end loses the entry that ended there.
    disturbed = retained_tokens(context, turn) - layout.offset(first.entry)
    if disturbed < MIN_MISS_TOKENS and (not changes.edited or traits(turn.model).cache.step):
        return None
    cause = first.reason.logged
    where = f"after {size(layout.offset(first.entry))} tokens ({NAMES[first.entry.component].lower()})"
    # Sizing infers these two edits from the bill, so they are not seen.
    if cause == "shrink":
        return Explanation("history changed", "likely", "The prompt shrank, and the log does not say where")
    difference = changes.difference(first, layout)
    if cause == "thinking":
        note = f"The prompt changed {where}, where earlier thinking was dropped"
        return Explanation("thinking dropped", "likely", note, difference)
    if first.reason.detail == RECORDED:
        return Explanation(POLICY_EDIT, "seen", f"The policy edited the prompt {where}", difference)
    otherwise = "content was exchanged" if difference.before else "a block was inserted"
    note = f"The prompt changed {where}, where {LOGGED_CHANGES.get(cause, otherwise)}"
    return Explanation(HEAD_CAUSES.get(first.entry.block.kind, PREFIX), "seen", note, difference)


def _positions(added: Sequence[Edit]) -> int:
    """Counts blocks as a breakpoint's lookback does: adjacent calls are one, and so are results."""
    kinds = (edit.entry.block.kind for edit in added if edit.entry.block.kind != "residual")
    return sum(1 if kind in RUNS else len(list(run)) for kind, run in groupby(kinds))


def _unknown_note(context: AuditContext, turn: Turn) -> str:
    read = context.replayed(turn.number).usage.cache_read
    is_request = context.thread.of_kind(turn.added, "user")
    note = f"It read {f'only {size(read)} tokens' if read else 'nothing'} from the cache"
    return f"{note}{', just after a user message' if is_request else ''}; the log shows no reason"
