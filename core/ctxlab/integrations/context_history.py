"""The messages that a `Context` holds: added by the caller, read from a reply, or from an earlier history."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from ctxlab.errors import CtxlabError
from ctxlab.json_text import plain_copy
from ctxlab.model import Block
from ctxlab.wire.openai.common import as_input
from ctxlab.wire.protocols import ANTHROPIC, CHAT, PROTOCOLS, RESPONSES, protocol_of_history
from ctxlab.wire.types import Api, Json, Message, Part, Path

BY_NAME = {protocol.name: protocol for protocol in PROTOCOLS}


class HeldMessage(Struct, omit_defaults=True, dict=True):
    """A message's blocks, and the provider's JSON if they were read from any. Saved contexts hold these."""

    blocks: list[Block]
    protocol: str = ""
    json: Json = {}
    paths: list[Path | None] = []
    is_paused: bool = False

    @classmethod
    def of(cls, message: Message) -> "HeldMessage":
        return cls(message.blocks, message.protocol.name, message.json, message.paths, message.is_paused)

    @cached_property
    def parts(self) -> list[Part | None]:
        """Where each block is in the JSON. None for one that is written anew."""
        if not self.protocol:
            return [None] * len(self.blocks)
        located = [(path, [block]) for path, block in zip(self.paths, self.blocks, strict=True)]
        message = Message(BY_NAME[self.protocol], self.json, located)
        message.is_paused = self.is_paused
        # Some servers give a call no id. It is written anew, with one that its result can name.
        return [
            None if _lacks_id(block) else Part(message, number, block, path)
            for number, (path, (block,)) in enumerate(located)
        ]


def read_history(history: Iterable[Any], api: Api, head: Sequence[Block]) -> list[HeldMessage]:
    """Reads messages in any protocol's form. Those of plain text are taken to be in `api`'s.

    An opening message that repeats the system prompt in `head` is left out, as that is sent anyway.
    """
    items = plain_copy(list(history))
    if not all(isinstance(item, dict) for item in items):
        raise CtxlabError("history must be a list of messages, as a request to the provider holds them.")
    # Anthropic has no leading system message, so such a history is converted.
    protocol = protocol_of_history(items) or (CHAT if api is ANTHROPIC else api)
    items = as_input(items) if protocol in (CHAT, RESPONSES) else items
    messages = protocol.request({protocol.history: items}).messages
    for number, message in enumerate(messages, 1):
        if message.is_unknown:
            raise CtxlabError(f"Item {number} of the history is not a message of any known protocol.")
    if messages and _system_text(messages[0].blocks) == _system_text(head) != "":
        messages = messages[1:]
    return [HeldMessage.of(message) for message in messages if message.blocks]


def unanswered(messages: Sequence[HeldMessage]) -> list[str]:
    """Returns the ids of the tool calls that await a result at the end of these messages."""
    waiting: list[str] = []
    for message in messages:
        for block, part in zip(message.blocks, message.parts, strict=True):
            if block.kind == "tool_call" and (not part or part.awaits_client):
                waiting.append(block.call_id)
            elif block.kind == "tool_result" and block.call_id in waiting:
                waiting.remove(block.call_id)
    return waiting


def _system_text(blocks: Sequence[Block]) -> str:
    return "\n\n".join(block.text for block in blocks if block.kind == "system")


def _lacks_id(block: Block) -> bool:
    return block.kind == "tool_call" and not block.call_id
