"""What the samples share: a reader for their material, and a thread with a clock."""

import json
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from ctxlab.demo.dice import Dice
from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block
from ctxlab.wire.blocks import tool_call, tool_schema

MATERIAL = Path(__file__).parent / "material"
CHARACTERS_PER_SECOND = 220


class Cue(NamedTuple):
    """A line `:: verb argument` in a file of material, and the text below it."""

    verb: str
    argument: str
    body: str


def cues(name: str) -> list[Cue]:
    _, *parts = re.split(r"^:: (\S+) ?(.*)\n", (MATERIAL / name).read_text("utf-8"), flags=re.MULTILINE)
    return [Cue(parts[at], parts[at + 1], parts[at + 2].strip("\n")) for at in range(0, len(parts), 3)]


def schema(cue: Cue) -> Block:
    """A `tool` cue: its description, then a line `- name (type): meaning` for each parameter.

    A question mark after the name makes it optional. A type such as `a|b` lists the allowed strings.
    """
    description, *lines = cue.body.split("\n- ")
    properties, required = {}, []
    for line in lines:
        if not (match := re.fullmatch(r"([\w-]+)(\??) \((\S+)\): (.+)", line)):
            raise ValueError(f"{cue.argument} has a malformed parameter: {line}")
        name, optional, kind, meaning = match.groups()
        shape = {"type": "string", "enum": kind.split("|")} if "|" in kind else {"type": kind}
        properties[name] = {**shape, "description": meaning}
        if not optional:
            required.append(name)
    parameters = {"type": "object", "properties": properties, "required": required}
    return tool_schema({"name": cue.argument, "description": description, "input_schema": parameters})


class Stage:
    """A thread being played. Thinking and speech wait for the call or reply that ends their turn."""

    def __init__(self, seed: str, model: str, start: datetime, limit: int | None = None) -> None:
        self.builder = ThreadBuilder()
        self.now = start
        self._dice = Dice(seed)
        self._model = model
        self._limit = limit
        self._output: list[Block] = []

    def play(self, cue: Cue) -> None:
        """Plays a cue that means the same in every sample."""
        match cue.verb:
            case "system":
                self.builder.add(Block("system", cue.body))
            case "tool":
                self.builder.add(schema(cue))
            case "note":
                self.builder.add(Block("note", cue.body, source=cue.argument))
            case "user":
                self.wait(int(cue.argument or 0))
                self.builder.add(Block("user", cue.body))
            case "think":
                self._output.append(Block("thinking", cue.body))
            case "say":
                self._output.append(Block("assistant", cue.body))
            case "reply":
                self.turn(Block("assistant", cue.body))
            case "call" | "call!":
                name, _, arguments = cue.argument.partition(" ")
                self.use(name, json.loads(arguments), cue.body, is_error=cue.verb == "call!")
            case _:
                raise ValueError(f"unknown cue: {cue.verb} {cue.argument}")

    def wait(self, seconds: int) -> None:
        self.now += timedelta(seconds=seconds)

    def call(self, name: str, arguments: dict[str, Any]) -> Block:
        suffix = self._dice.token(22, "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz123456789")
        return tool_call(name, arguments, f"toolu_01{suffix}")

    def turn(self, *last: Block) -> None:
        output, self._output = [*self._output, *last], []
        self.builder.turn(output, self.now, model=self._model, limit=self._limit)
        self.wait(self._dice.between(2, 5) + sum(len(it.text) for it in output) // CHARACTERS_PER_SECOND)

    def use(self, name: str, arguments: dict[str, Any], result: str, is_error: bool = False) -> None:
        """A turn that ends in one tool call, and that call's result."""
        self.turn(call := self.call(name, arguments))
        self.builder.add(Block("tool_result", result, call_id=call.call_id, is_error=is_error))
        self.wait(self._dice.between(0, 4))
