"""Applies a policy to a pydantic-ai agent, as a capability."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, Self, Unpack

from anyio import from_thread

from ctxlab.integrations.adapter import pieces
from ctxlab.integrations.adapter.exchange import Adapter, Exchange, Options, PolicyChoice, in_thread
from ctxlab.integrations.adapter.extras import needs_extra
from ctxlab.integrations.adapter.pieces import ModelCall, Piece, Sent, Window
from ctxlab.model import Usage
from ctxlab.wire.blocks import as_text, without
from ctxlab.wire.types import Json, Reply

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext, messages
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.direct import model_request
    from pydantic_ai.exceptions import RetryModelRequest
    from pydantic_ai.messages import ModelRequest, ModelResponse, UserPromptPart
    from pydantic_ai.models import Model, ModelRequestContext
    from pydantic_ai.models.fallback import FallbackModel


class PolicyCapability(AbstractCapability[Any]):
    """Edits what the model is sent, and leaves the run's message history as it is."""

    def __init__(self, policy: PolicyChoice = None, **options: Unpack[Options]) -> None:
        self._adapter = Adapter("pydantic-ai", policy, **options)
        self._exchange: _Exchange | None = None
        self._unedited: ModelRequestContext | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)  # a run makes one call at a time

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        edited, self._unedited = self._unedited, None
        if not edited:
            self._exchange = _Exchange(self._adapter, request_context)
            self._exchange.conversation = ctx.conversation_id or ""
            edited = await in_thread(self._exchange.prepare)
        parameters = edited.model_request_parameters
        return replace(request_context, messages=edited.messages, model_request_parameters=parameters)

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        self._unedited = await in_thread(self._exchange.retry, error) if self._exchange else None
        if self._unedited:
            raise RetryModelRequest from error
        self._exchange = None
        raise error

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        exchange, self._exchange = self._exchange, None
        if exchange:
            await in_thread(exchange.record, response)
        return response


class _Exchange(Exchange[ModelRequestContext, ModelResponse]):
    """A piece's source is the index of its message, of its part, and within a user's prompt.

    The instructions count as the first message.
    """

    conversation = ""

    @property
    def _messages(self) -> list[Any]:
        instructions: Any = self.request.model_request_parameters.instruction_parts or []
        return [ModelRequest(instructions), *self.request.messages]

    def read(self) -> ModelCall:
        request, parameters = self.request, self.request.model_request_parameters
        parts = [
            Piece(item, (at, number, index), _usage(message))
            for at, message in enumerate(self._messages)
            for number, part in enumerate(message.parts)
            for index, item in enumerate(_items(part))
        ]
        tools = [
            Piece(pieces.tool_item(tool.name, tool.description, tool.parameters_json_schema, kind), tool.name)
            for kind, group in (
                ("function", parameters.declared_function_tools),
                ("output", parameters.output_tools),
            )
            for tool in group
        ]
        settings: Json = dict(request.model_settings or {})
        choice, held = settings.get("tool_choice"), settings.get("openai_conversation_id") or ""
        return ModelCall(_name(request.model), parts, tools, self.conversation, choice, held)

    def write(self, window: Window) -> ModelRequestContext:
        originals, parameters = self._messages, self.request.model_request_parameters
        history, instructions = list[Any](), list[Any]()
        for at, run in groupby(window.pieces, lambda sent: sent.source and sent.source[0]):
            if at is None:
                history.append(ModelRequest([UserPromptPart(sent.new_text or "") for sent in run]))
                continue
            message, by_part = originals[at], groupby(run, lambda sent: sent.source[1])
            parts = [part for number, kept in by_part for part in _edited(message.parts[number], list(kept))]
            if not at:
                instructions += parts
            elif parts:
                history.append(message if parts == list(message.parts) else replace(message, parts=parts))
        left_out = {tool.name for tool in parameters.declared_function_tools} - set(window.tools)
        parameters = replace(
            parameters,
            function_tools=[tool for tool in parameters.function_tools if tool.name not in left_out],
            instruction_parts=parameters.instruction_parts and instructions,
        )
        return replace(self.request, messages=history, model_request_parameters=parameters)

    def reply(self, answer: ModelResponse) -> Reply:
        items = (item for part in answer.parts for item in _items(part))
        model = answer.model_name or _name(self.request.model)
        return pieces.reply_of(items, answer.provider_response_id, model, _usage(answer))

    def ask(self, question: str) -> ModelResponse:
        settings: Any = without(dict(self.request.model_settings or {}), "tool_choice")
        prompt = [ModelRequest.user_text_prompt(question)]
        return from_thread.run(partial(model_request, self.request.model, prompt, model_settings=settings))


def _name(model: Model) -> str:
    """Returns the model's name, or that of a `FallbackModel`'s first, whose own has no price."""
    return _name(model.models[0]) if isinstance(model, FallbackModel) else model.model_name


def _usage(message: ModelRequest | ModelResponse) -> Usage | None:
    if isinstance(message, ModelRequest):
        return None
    used = message.usage
    cached = used.cache_read_tokens, used.cache_write_tokens, used.cache_write_1h_tokens
    return pieces.usage_of(used.input_tokens, *cached, used.output_tokens, used.output_reasoning_tokens)


def _prompt(part: UserPromptPart) -> list[Any]:
    return [part.content] if isinstance(part.content, str) else list(part.content)


def _items(part: Any) -> Iterator[Json]:
    """Yields one item, or for a user's prompt one for each thing in it."""
    match part:
        case UserPromptPart():
            yield from map(_prompt_item, _prompt(part))
        case messages.SystemPromptPart() | messages.InstructionPart():
            yield pieces.text_item("system", part.content)
        case messages.TextPart():
            yield pieces.text_item("assistant", part.content)
        case messages.ThinkingPart():
            yield pieces.thinking_item(part.content, part.signature)
        case messages.ToolCallPart():  # pydantic-ai reads the calls that have a `tool_kind` itself
            yield pieces.call_item(part.tool_call_id, part.tool_name, as_text(part.args), not part.tool_kind)
        case messages.ToolReturnPart():
            yield pieces.result_item(
                part.tool_call_id,
                part.model_response_str(wrap_if_error=False),
                list(map(_url, part.files)),
                is_error=part.outcome in ("failed", "retried"),
                is_editable=not part.tool_kind,
            )
        case messages.NativeToolCallPart():
            call = {"id": part.tool_call_id, "name": part.tool_name, "input": part.args}
            yield pieces.content_item("assistant", {"type": "server_tool_use"} | call)
        case messages.NativeToolReturnPart():
            result = {"tool_use_id": part.tool_call_id, "content": part.model_response_str()}
            yield pieces.content_item("assistant", {"type": "server_tool_result"} | result)
        case messages.RetryFeedbackPart():
            yield pieces.content_item("user", {"type": "retry", "feedback": str(part.content)})
        case messages.FilePart():
            yield pieces.content_item("assistant", {"type": "generated_file"})
        case _:
            yield pieces.UNKNOWN


def _prompt_item(content: Any) -> Json:
    if isinstance(content, str | messages.TextContent):
        return pieces.text_item("user", content if isinstance(content, str) else content.content)
    if messages.is_multi_modal_content(content):
        return pieces.content_item("user", pieces.attachment(_url(content)))
    return pieces.UNKNOWN


def _url(file: Any) -> str:
    return file.data_uri if isinstance(file, messages.BinaryContent) else getattr(file, "url", "")


def _edited(part: Any, kept: list[Sent]) -> list[Any]:
    """Returns the part with only the kept pieces and their new texts, or nothing if it has no more to say."""
    if isinstance(part, UserPromptPart):
        prompt = _prompt(part)
        content = [prompt[sent.source[2]] if sent.new_text is None else sent.new_text for sent in kept]
        if content == prompt:
            return [part]
        if all(isinstance(item, messages.CachePoint) for item in content):
            return []
        return [replace(part, content=content[0] if isinstance(part.content, str) else content)]
    (sent,) = kept
    if not sent.is_changed:
        return [part]
    text = sent.new_text
    if isinstance(part, messages.ToolReturnPart):
        text = part.model_response_str(wrap_if_error=False) if text is None else text
        files = [part.files[at] for at in sent.attachments]
        return [replace(part, content=[text, *files] if files else text)]
    changes: Json = {"id": None} if sent.has_lost_id and hasattr(part, "id") else {}
    if text is not None:
        changes["args" if isinstance(part, messages.ToolCallPart) else "content"] = text
    return [replace(part, **changes)]
