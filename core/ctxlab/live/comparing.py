"""How a rerun's answer compares with the logged one: by tool, and by argument."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ctxlab.model import Block
from ctxlab.wire.tools import call_input, valid_name
from ctxlab.wire.types import Json

Agreement = Literal["same call", "same tool", "other tool", "no call", "new call", "both in words"]


class ComparedCall(NamedTuple):
    tool: str
    arguments: Json


class Argument(NamedTuple):
    tool: str
    name: str
    logged: str | None
    """None where that side lacks it."""
    rerun: str | None
    is_same: bool


def calls_in(blocks: Sequence[Block]) -> list[ComparedCall]:
    """Returns the tool calls, in the form in which a request shows them to the model."""
    return [
        ComparedCall(valid_name(block.tool), call_input(block))
        for block in blocks
        if block.kind == "tool_call"
    ]


def agreement(logged: Sequence[Block], rerun: Sequence[Block]) -> Agreement:
    """Compares two answers' tool calls, in any order of calls and arguments. Words are not judged."""
    was, now = calls_in(logged), calls_in(rerun)
    if not was or not now:
        return "no call" if was else "new call" if now else "both in words"
    if sorted(map(_canonical, was)) == sorted(map(_canonical, now)):
        return "same call"
    return "same tool" if {call.tool for call in was} == {call.tool for call in now} else "other tool"


def arguments(logged: Sequence[Block], rerun: Sequence[Block]) -> list[Argument]:
    """Returns a row for each argument of the logged calls and the rerun's."""
    rows = []
    for tool, was, now in _paired(calls_in(logged), calls_in(rerun)):
        for name in was | now:
            is_same = name in was and name in now and _canonical(was[name]) == _canonical(now[name])
            rows.append(Argument(tool, name, _shown(was, name), _shown(now, name), is_same))
    return rows


def _paired(logged: list[ComparedCall], rerun: list[ComparedCall]) -> list[tuple[str, Json, Json]]:
    """Pairs calls of one tool, the most alike first. A call without a partner gets an empty one."""
    candidates = [
        (-_equal_arguments(was, now), i, j)
        for i, was in enumerate(logged)
        for j, now in enumerate(rerun)
        if was.tool == now.tool
    ]
    partner: dict[int, int] = {}
    for _, i, j in sorted(candidates):
        if i not in partner and j not in partner.values():
            partner[i] = j
    pairs = [(*was, rerun[partner[i]].arguments if i in partner else {}) for i, was in enumerate(logged)]
    return pairs + [(now.tool, {}, now.arguments) for j, now in enumerate(rerun) if j not in partner.values()]


def _equal_arguments(was: ComparedCall, now: ComparedCall) -> int:
    return sum(argument in now.arguments.items() for argument in was.arguments.items())


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _shown(values: Json, name: str) -> str | None:
    if name not in values:
        return None
    value = values[name]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
