"""Divides a session's bill by component, tool, file or command, and MCP server."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

import msgspec

from ctxlab.audit.block_costs import Lifetime, priced_lifetimes, turn_rates
from ctxlab.audit.context import Impact
from ctxlab.audit.findings import CacheRewrite
from ctxlab.audit.listings import server_of
from ctxlab.audit.startup import KIND_NAMES, item_shares, startup_items
from ctxlab.audit.timeline import timeline
from ctxlab.model import Thread
from ctxlab.names import tool_name
from ctxlab.palette import NAMES
from ctxlab.replay import Replayer
from ctxlab.replay.fidelity import output_stubs
from ctxlab.replay.results import NO_COST, ThreadResult
from ctxlab.subjects import MAX_NAME, subject_of

Dimension = Literal["component", "tool", "file_or_command", "mcp_server", "unused", "cache_rewrite", "stubs"]
DIMENSIONS: dict[Dimension, str] = {
    "component": "component",
    "tool": "tool",
    "file_or_command": "file or command",
    "mcp_server": "MCP server",
    "unused": "unused server or skill",
    "cache_rewrite": "cause of a cache rewrite",
}
"""Those that are shown as tables. `stubs` is output that the log did not count, and no part of the bill."""
COMPONENT_NAMES = {str(component): name for component, name in NAMES.items()} | {
    "output": "Model output",
    "side_calls": "Side calls and fees",
    "summarisers": "Summariser calls",
}
Part = tuple[Dimension, str, Impact]


@dataclass(frozen=True)
class Spending:
    dimension: Dimension
    name: str
    """May quote the log."""
    tokens: int
    """Summed over the turns that carried them."""
    cost_usd: float | None
    cost_is_partial: bool = False

    @property
    def shown_name(self) -> str:
        return COMPONENT_NAMES[self.name] if self.dimension == "component" else self.name


def spending(replayer: Replayer, rewrites: Sequence[CacheRewrite]) -> list[Spending]:
    """Divides the cost of all threads. The components add up to the session's cost.

    A name has one entry for its priced tokens, and another for any that are unpriced.
    """
    parts = [part for result in replayer.baseline.threads for part in _of_thread(replayer, result)]
    parts += _of_summarisers(replayer, parts)
    parts += [("cache_rewrite", each.cause, Impact(each.tokens, each.cost_usd)) for each in rewrites]
    parts += [
        ("unused", f"{KIND_NAMES[item.kind]} {item.name}", Impact(item.saving_tokens, item.saving_usd))
        for item in startup_items(replayer, replayer.session.main)
        if item.is_unused
    ]
    if (stubs := output_stubs(replayer.session.threads, replayer.prices)).are_notable:
        uncounted = stubs.estimated_output_tokens - stubs.logged_output_tokens
        parts.append(("stubs", "output", Impact(uncounted, stubs.missing_cost_usd)))
    groups = defaultdict(list)
    for dimension, name, impact in parts:
        if impact.tokens or (impact.cost_usd or 0) > NO_COST:
            groups[dimension, name, impact.cost_usd is None].append(impact)
    return [Spending(dimension, name, *Impact.of(group)) for (dimension, name, _), group in groups.items()]


def _of_thread(replayer: Replayer, result: ThreadResult) -> Iterator[Part]:
    """Divides a thread's cost. Like the session's total, it omits inherited turns and guessed usage."""
    thread, steps, rates = result.thread, timeline(result), turn_rates(result, replayer.prices)
    billed = [turn.number for turn in thread.turns if _is_billed(replayer, thread, turn.number)]
    for is_priced in {rates[number - 1] is not None for number in billed}:
        numbers = {number for number in billed if (rates[number - 1] is not None) == is_priced}
        # Inherited turns carry no tokens and no cost, so marking the others as such leaves only these.
        turns = [msgspec.structs.replace(turn, inherited=turn.number not in numbers) for turn in result.turns]
        only = replace(result, turns=turns)
        stays = priced_lifetimes(only, steps, turn_rates(only, replayer.prices))
        for dimension, name, impact in _of_blocks(thread, stays, replayer.session.project):
            yield dimension, name, impact if is_priced else Impact(impact.tokens, None)
    for number in billed:
        turn, rate = result.turns[number - 1], rates[number - 1]
        output_usd = (turn.cost_usd or 0) - turn.side_cost_usd - rate.input_usd if rate else None
        yield "component", "output", Impact(turn.usage.output, output_usd)
        side_tokens = sum(call.usage.prompt + call.usage.output for call in thread.turn(number).side_calls)
        is_unpriced = turn.unpriced_calls and not turn.side_cost_usd
        yield "component", "side_calls", Impact(side_tokens, None if is_unpriced else turn.side_cost_usd)


def _is_billed(replayer: Replayer, thread: Thread, number: int) -> bool:
    turn = thread.turn(number)
    return not turn.inherited and bool(turn.usage or not replayer.baseline.totals.guessed_turns)


def _of_blocks(thread: Thread, stays: Sequence[Lifetime], project: str) -> Iterator[Part]:
    for stay in stays:
        block, impact = stay.entry.block, Impact(stay.token_turns, stay.cost_usd)
        yield "component", stay.entry.component, impact
        if block.kind == "tool_schema" and block.tool:
            yield "tool", tool_name(block.tool), impact
        elif block.kind in ("tool_call", "tool_result") and (subject := subject_of(block, thread)).tool:
            yield "tool", subject.tool, impact
            if name := _within(project, subject.file) or subject.command:
                yield "file_or_command", name[-MAX_NAME:], impact
            if server := server_of(subject.tool):
                yield "mcp_server", server.name, impact
    for item, shares in item_shares(stays).items():
        if item.kind == "mcp_server":
            yield from (("mcp_server", item.name, share.impact) for share in shares)


def _within(project: str, file: str) -> str:
    """Names a project's file from the project's own folder on, so that its checkouts add up."""
    folder = project.replace("\\", "/").rstrip("/")
    if folder and file.startswith(f"{folder}/"):
        return PurePosixPath(folder).name + file.removeprefix(folder)
    return file


def _of_summarisers(replayer: Replayer, others: Sequence[Part]) -> list[Part]:
    """Prices the threads that only write summaries as the rest of the bill, since they are not replayed."""
    agents = {result.thread.id for result in replayer.baseline.threads}
    tokens = sum(
        prompt + (turn.usage.output if turn.usage else 0)
        for thread in replayer.session.threads
        if thread.id not in agents
        for turn, prompt in zip(thread.turns, thread.prompt_sizes(), strict=True)
        if _is_billed(replayer, thread, turn.number)
    )
    totals = replayer.baseline.totals
    known = sum(impact.cost_usd or 0 for dimension, _, impact in others if dimension == "component")
    rest = max(0.0, (totals.cost_usd or 0) - known)
    is_unpriced = totals.unpriced_calls and rest < NO_COST
    return [("component", "summarisers", Impact(tokens, None if is_unpriced else rest))] if tokens else []
