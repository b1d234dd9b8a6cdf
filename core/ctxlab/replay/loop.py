"""The replay loop: runs each logged turn through the assembler and the prompt cache."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.assembler import Assembler, Assembly
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml, respelled
from ctxlab.assembler.strategy import Purpose, Step
from ctxlab.assembler.window import RECORDED, Edit, Entry, Reason, Window
from ctxlab.model import UNDOABLE, Block, Cause, LoggedEdit, Session, Thread, Turn, Usage, along_branches
from ctxlab.providers import traits
from ctxlab.ranking.cache import VectorCache
from ctxlab.ranking.ranker import ModelRanker
from ctxlab.replay.cache import CacheSettings, PromptCache

INSTRUCTION_TOKENS = 80
"""The size of a summariser's instructions, on top of the window that it reads."""
MANUAL_COMPACTION = "manual_compaction"
"""Among a turn's events, says that the user asked for its compaction."""
RECALL_FOLDER = re.compile(r"(?<=^\[recall\]\n)folder = .*", re.MULTILINE)
"""The line of a policy file that the proxy sets anew for each session."""
Summarise = Callable[[Sequence[Entry], int, str], Block | None]
"""Gives the real summary of some entries, within so many of a model's tokens. None leaves a stand-in."""


class ExtraCall(Struct, frozen=True):
    """A model call beside the logged turns: a summary, or a sub-agent's launch or conclusion."""

    purpose: Purpose
    usage: Usage
    is_logged: bool
    """Whether it stands for one of the agent's own compactions."""


class SimulatedTurn(Struct, frozen=True, gc=False):
    assembly: Assembly
    usage: Usage
    extra_calls: tuple[ExtraCall, ...]
    cache_was_cold: bool


def simulate(
    thread: Thread,
    policy: Policy,
    settings: CacheSettings,
    limits: Sequence[int | None] = (),
    delegated: Collection[int] = (),
    summarise: Summarise | None = None,
    vectors: VectorCache | None = None,
) -> list[SimulatedTurn]:
    """Replays a thread. `limits` has each turn's input limit, and `delegated` the turns to isolate."""
    cache, blocks = PromptCache(settings), thread.blocks
    extra_calls: list[ExtraCall] = []
    ttl_overruns = dict(settings.ttl_overruns)
    model, now, overrun_seconds = "", 0.0, 0.0

    def bill(purpose: Purpose, window: Window, tokens: int, is_logged: bool = False) -> None:
        usage = cache.call(window, model, now, tokens, writes=purpose == "launch")
        extra_calls.append(ExtraCall(purpose, usage + Usage(INSTRUCTION_TOKENS), is_logged))

    def ask(purpose: Purpose, window: Window, entries: Sequence[Entry], tokens: int) -> Block | None:
        written = summarise(entries, tokens, model) if summarise and purpose != "launch" else None
        bill(purpose, window, written.tokens if written else tokens)
        return written

    ranker = ModelRanker(policy, vectors or VectorCache())
    step = Step(reinjected=reinjected_tokens(thread), ask=ask, ranker=ranker)
    simulated = []
    for turn, assembler in along_branches(thread.turns, Assembler(policy), Assembler.fork):
        if turn.model != model:
            model = turn.model
            step.binds_thinking = traits(model).binds_thinking
            step.rewrite_factor = cache.rewrite_factor(model)
        if turn.time:
            # An entry that outlived its lifetime in the log does so under any policy.
            overrun_seconds += math.ceil(ttl_overruns.pop(turn.time, 0))
            now = turn.time.timestamp() - overrun_seconds
        for block in turn.added:
            assembler.add(blocks[block])
        if turn.edits:
            undone = undone_edits(turn, policy)
            edits = [edit for edit in turn.edits if edit not in undone]
            for edit in edits:
                if edit.cause == "compaction" and is_undoable(turn, edit):
                    bill("summary", assembler.window, summary_tokens(thread, edit), is_logged=True)
                    assembler.remove(_restored(thread, turn, policy), edit.cause)
            assembler.apply_edits(edits, blocks)
            if recorded := thread.policy_edits(turn):
                _credit_policy(assembler.window.changes, {edit.cause for edit in recorded})
        step.limit = limits[turn.number - 1] if limits else None
        step.cache_is_cold = cache.is_cold(model, now)
        step.delegated = turn.number in delegated
        assembly = assembler.assemble(step)
        output = turn.usage.output if turn.usage else thread.tokens(turn.output)
        usage = cache.call(assembler.window, model, now, output)
        simulated.append(SimulatedTurn(assembly, usage, (*extra_calls,), step.cache_is_cold))
        extra_calls.clear()
    return simulated


def _credit_policy(changes: list[Edit], causes: Collection[Cause]) -> None:
    """Marks the logged changes of these causes as the recorded policy's, and not the agent's."""
    for index, edit in enumerate(changes):
        if edit.reason.logged in causes:
            changes[index] = replace(edit, reason=Reason(detail=RECORDED, logged=edit.reason.logged))


def target_threads(session: Session, policy: Policy) -> Sequence[Thread]:
    """Returns the threads that the policy applies to."""
    return (session.agents if policy.apply_to == "all" else ()) or (session.main,)


def ran_under(thread: Thread, policy: Policy) -> bool:
    """Whether the thread was recorded under this policy, so that the log itself is the policy's result."""
    is_reference = type(policy) is not Policy  # tuning's references have rules that no file can hold
    if not thread.policy or policy.isolate or policy.model or is_reference:
        return False
    return RECALL_FOLDER.sub("", respelled(thread.policy)) == RECALL_FOLDER.sub("", policy_toml(policy))


def is_undoable(turn: Turn, edit: LoggedEdit) -> bool:
    """Whether a policy can undo the edit. What was removed before the first turn cannot be restored."""
    return edit.cause in UNDOABLE and turn.parent != 0 and bool(edit.removed)


def undone_edits(turn: Turn, policy: Policy) -> list[LoggedEdit]:
    """Returns the agent's own edits on this turn that the policy undoes.

    A policy's threshold replaces the agent's, so `undo-compactions` undoes automatic compactions and what
    left along with them. It replaces no clearing, truncation or shrink, and no compaction that the user
    asked for.
    """
    mode = policy.logged_edits_mode
    if mode == "keep":
        return []
    edits = [edit for edit in turn.edits if is_undoable(turn, edit)]
    is_replaced = any(edit.cause == "compaction" for edit in edits) and MANUAL_COMPACTION not in turn.events
    return edits if mode == "undo" or is_replaced else []


def _restored(thread: Thread, turn: Turn, policy: Policy) -> list[int]:
    """Returns the blocks that undone edits have kept so far, which a later compaction must remove."""
    earlier = thread.lineage(turn.parent) if policy.undoes_logged_edits else ()
    return [block for before in earlier for edit in undone_edits(before, policy) for block in edit.removed]


def summary_tokens(thread: Thread, compaction: LoggedEdit) -> int:
    return thread.tokens(block for block in compaction.added if thread.blocks[block].kind == "summary")


def reinjected_tokens(thread: Thread) -> int:
    """Returns the median size of what the agent added back after its own compactions, over the whole log.

    Without it, a policy's compactions would add nothing back and look cheaper than they are.
    """
    compactions = [
        edit for turn in thread.turns for edit in turn.edits if edit.cause == "compaction" and turn.parent
    ]
    sizes = [thread.tokens(edit.added) - summary_tokens(thread, edit) for edit in compactions]
    return round(median(sizes)) if sizes else 0


def billed_usages(thread: Thread) -> list[Usage]:
    """Returns each turn's usage as logged or, where the log has none, as simulated."""
    logged = [turn.usage for turn in thread.turns if turn.usage]
    if len(logged) == len(thread.turns):
        return logged
    simulated = simulate(thread, Policy(), CacheSettings.from_log(thread, thread.turns))
    return [turn.usage or replayed.usage for turn, replayed in zip(thread.turns, simulated, strict=True)]
