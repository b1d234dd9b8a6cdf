"""Model calls, written once for sync and async code: a routine yields each thing to wait for."""

import inspect
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import msgspec
from msgspec.structs import replace

from ctxlab.agent.layout import REDACTED, VERBATIM
from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Usage
from ctxlab.wire.anthropic import content as anthropic_parts
from ctxlab.wire.anthropic.usage import AnthropicUsage
from ctxlab.wire.blocks import as_text
from ctxlab.wire.openai.content import ModelResponse
from ctxlab.wire.types import Json

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic

T = TypeVar("T")
Client: TypeAlias = "Anthropic | AsyncAnthropic | Callable[[Json], Any]"
"""An Anthropic client, or a function from a request's parameters to a response or its text."""
Routine = Generator[Callable[[], Any], Any, T]
ORDINARY = ("text", "thinking", "tool_use")


@dataclass(frozen=True)
class Reply:
    blocks: list[Block] = field(default_factory=list)
    usage: Usage | None = None
    id: str = ""
    stop_reason: str = ""

    @property
    def text(self) -> str:
        return "\n".join(it.text for it in self.blocks if it.kind == "assistant" and it.source != VERBATIM)


def read_reply(response: Any) -> Reply:
    """An Anthropic or OpenAI response, as the SDK's object or as a dictionary; or plain text."""
    if isinstance(response, str):
        return Reply([Block("assistant", response)] if response.strip() else [])
    data = response.to_dict(mode="json", warnings=False) if hasattr(response, "to_dict") else response
    if not isinstance(data, Mapping) or not data.keys() & {"content", "choices"}:
        raise CtxlabError(f"Expected a model's response or its text, not {type(response).__name__}.")
    if "choices" in data:
        completion = msgspec.convert(data, ModelResponse)
        return Reply(completion.blocks(), completion.normalised_usage(), completion.id or "")
    usage = msgspec.convert(data.get("usage") or {}, AnthropicUsage).normalised()
    content = data["content"]
    blocks = _blocks(content) if isinstance(content, list) else read_reply(content or "").blocks
    return Reply(blocks, usage if usage.prompt else None, data.get("id") or "", data.get("stop_reason") or "")


def _blocks(content: list[Json]) -> list[Block]:
    """The provider's own tool calls and their results stay in one block, so that no rule parts them."""
    blocks: list[Block] = []
    run: list[Json] = []
    for part in content:
        if part["type"] == REDACTED:
            blocks.append(Block("thinking", signature=part["data"], source=REDACTED))
        elif part["type"] in ORDINARY:
            blocks += anthropic_parts.part_blocks(part, "assistant")
        elif run and blocks[-1].source == VERBATIM:
            run.append(part)
            blocks[-1] = replace(blocks[-1], text=as_text(run))
        else:
            blocks.append(Block("assistant", as_text(run := [part]), source=VERBATIM))
    return blocks


def ask(client: Client, params: Json) -> Routine[Any]:
    if callable(client):
        return (yield partial(client, params))
    return (yield lambda: client.messages.create(**params))


def run(routine: Routine[T]) -> T:
    advance: Callable[[Any], Callable[[], Any]] = routine.send
    value: Any = None
    while True:
        try:
            action = advance(value)
        except StopIteration as finished:
            result: T = finished.value
            return result
        try:
            advance, value = routine.send, action()
        except Exception as error:
            advance, value = routine.throw, error
        if inspect.iscoroutine(value):
            value.close()
            raise CtxlabError("The client or a tool is asynchronous, so await the async form of this call.")


async def arun(routine: Routine[T]) -> T:
    advance: Callable[[Any], Callable[[], Any]] = routine.send
    value: Any = None
    while True:
        try:
            action = advance(value)
        except StopIteration as finished:
            result: T = finished.value
            return result
        try:
            advance, value = routine.send, action()
            value = await value if inspect.isawaitable(value) else value
        except Exception as error:
            advance, value = routine.throw, error
