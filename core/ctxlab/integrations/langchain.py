"""Applies a policy to an agent from LangChain's `create_agent`, as middleware."""

import json
from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby
from typing import Any, Unpack

from anyio import from_thread

from ctxlab.integrations.adapter import pieces
from ctxlab.integrations.adapter.exchange import Adapter, Exchange, Options, PolicyChoice, in_thread
from ctxlab.integrations.adapter.extras import needs_extra
from ctxlab.integrations.adapter.pieces import ModelCall, Piece, Sent, Window
from ctxlab.model import Usage
from ctxlab.wire.blocks import as_text, without
from ctxlab.wire.parsing import field, listed
from ctxlab.wire.types import Json, Reply

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.runnables import ensure_config
    from langchain_core.utils.function_calling import convert_to_openai_tool

ROLES = {"ai": "assistant", "AIMessageChunk": "assistant", "system": "system"}
TEXTS = ("text", "input_text", "output_text")
THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
ATTACHMENTS = ("image", "image_url", "input_image", "file", "input_file", "audio", "input_audio", "video")
NOT_STREAMED = "nostream"
"""LangGraph's tag for a call whose tokens the agent's user is not to see."""


class PolicyMiddleware(AgentMiddleware):
    """Edits what the model is sent, and leaves the agent's state as it is. List it last."""

    def __init__(self, policy: PolicyChoice = None, **options: Unpack[Options]) -> None:
        self._adapter = Adapter("langchain", policy, **options)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        exchange = _Exchange(self._adapter, request)
        try:
            response = handler(exchange.prepare())
        except Exception as error:
            if not (unedited := exchange.retry(error)):
                raise
            response = handler(unedited)
        exchange.record(response.result)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        exchange = _AsyncExchange(self._adapter, request)
        try:
            response = await handler(await in_thread(exchange.prepare))
        except Exception as error:
            if not (unedited := await in_thread(exchange.retry, error)):
                raise
            response = await handler(unedited)
        await in_thread(exchange.record, response.result)
        return response


class _Exchange(Exchange[ModelRequest, list[BaseMessage]]):
    """A piece's source is its message's index, and its block's index or its call's id."""

    @property
    def _messages(self) -> list[BaseMessage]:
        system = self.request.system_message
        return [*([system] if system else []), *self.request.messages]

    @property
    def _model(self) -> str:
        names = (getattr(self.request.model, name, None) for name in ("model_name", "model", "model_id"))
        return next((name for name in names if isinstance(name, str)), "")

    def read(self) -> ModelCall:
        request, messages = self.request, self._messages
        parts = [
            Piece(item, (at, key), _usage(message))
            for at, message in enumerate(messages)
            for key, item in _items(message)
        ]
        tools = [Piece(_tool_item(tool), tool) for tool in request.tools]
        thread = as_text(ensure_config().get("configurable", {}).get("thread_id"))
        call = ModelCall(self._model, parts, tools, thread, request.tool_choice)
        if getattr(request.model, "use_previous_response_id", False):
            for at, message in enumerate(messages):
                if (reply_id := message.response_metadata.get("id", "")).startswith("resp_"):
                    later = [part for part in parts if part.source[0] > at]
                    call = call._replace(pieces=later, continues=reply_id)
        return call

    def write(self, window: Window) -> ModelRequest:
        originals, messages = self._messages, list[Any]()
        for at, run in groupby(window.pieces, lambda sent: sent.source and sent.source[0]):
            if at is None:
                messages += [HumanMessage(sent.new_text or "") for sent in run]
            else:
                messages.append(_edited(originals[at], list(run)))
        has_system = self.request.system_message and isinstance(messages[0], SystemMessage)
        system = messages.pop(0) if has_system else None
        return self.request.override(system_message=system, messages=messages, tools=window.tools)

    def reply(self, answer: list[BaseMessage]) -> Reply:
        facts, usage = answer[0].response_metadata, _usage(answer[0])
        items = (item for _, item in _items(answer[0]))
        return pieces.reply_of(items, facts.get("id"), facts.get("model_name") or self._model, usage)

    def ask(self, question: str) -> list[BaseMessage]:
        return [self.request.model.invoke(question, {"tags": [NOT_STREAMED]})]


class _AsyncExchange(_Exchange):
    def ask(self, question: str) -> list[BaseMessage]:
        return [from_thread.run(lambda: self.request.model.ainvoke(question, {"tags": [NOT_STREAMED]}))]


def _usage(message: BaseMessage) -> Usage | None:
    if not (used := getattr(message, "usage_metadata", None)):
        return None

    def count(side: str, name: str) -> int:
        """Sums the details whose name ends so. OpenAI's names begin with the service tier."""
        details = used.get(f"{side}_token_details", {})
        return sum(tokens or 0 for key, tokens in details.items() if key.endswith(name))

    hourly = count("input", "ephemeral_1h_input_tokens")
    written = count("input", "cache_creation") or count("input", "ephemeral_5m_input_tokens") + hourly
    read, reasoning = count("input", "cache_read"), count("output", "reasoning")
    return pieces.usage_of(used["input_tokens"], read, written, hourly, used["output_tokens"], reasoning)


def _tool_item(tool: Any) -> Json:
    schema = convert_to_openai_tool(tool)
    return {"type": "function", **schema["function"]} if "function" in schema else schema


def _blocks(message: BaseMessage) -> list[Json]:
    content = message.content if isinstance(message.content, list) else [message.content]
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]


def _calls(message: BaseMessage) -> dict[str, Any]:
    calls = [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
    return {call["id"] or "": call for call in calls}


def _call_id(block: Json) -> Any:
    """Returns the id of the tool call that a block may repeat, as most providers' content does."""
    return block.get("call_id") or block.get("id")


def _items(message: BaseMessage) -> Iterator[tuple[int | str, Json]]:
    blocks, calls = _blocks(message), _calls(message)
    if isinstance(message, ToolMessage):
        yield 0, _result_item(message, blocks)
        return
    if not (blocks or calls):
        yield 0, pieces.UNKNOWN
    for at, block in enumerate(blocks):
        if call := calls.pop(_call_id(block), None):
            yield at, _call_item(call, block)
        elif message.content or not calls:
            yield at, _block_item(ROLES.get(message.type, "user"), block)
    yield from ((call_id, _call_item(call, {})) for call_id, call in calls.items())


def _block_item(role: str, block: Json) -> Json:
    if block.get("type") in TEXTS:
        return pieces.text_item(role, block.get("text") or "")
    if block.get("type") in THOUGHTS:
        parts = listed(block.get("content") or block.get("summary"))
        text = block.get("thinking") or block.get("reasoning") or "\n".join(part["text"] for part in parts)
        keys = ("signature", "encrypted_content", "data")
        signatures = (block.get(key) or field(block, "extras", key) for key in keys)
        return pieces.thinking_item(text, next(filter(None, signatures), None))
    return pieces.content_item(role, pieces.attachment(_url(block)) if _is_attachment(block) else block)


def _call_item(call: Json, block: Json) -> Json:
    is_json = isinstance(call["args"], dict) and "__arg1" not in call["args"]  # a custom tool's free text
    arguments = block.get("arguments") or as_text(call["args"])
    return pieces.call_item(call["id"], call["name"], arguments, is_editable=is_json)


def _result_item(message: ToolMessage, blocks: list[Json]) -> Json:
    words = [block for block in blocks if not _is_attachment(block)]
    return pieces.result_item(
        message.tool_call_id,
        "\n".join(block["text"] if block.get("type") in TEXTS else as_text(block) for block in words),
        [_url(block) for block in blocks if _is_attachment(block)],
        is_error=message.status == "error",
        is_editable=all(block.get("type") in TEXTS for block in words),
    )


def _is_attachment(block: Json) -> bool:
    return block.get("type") in ATTACHMENTS


def _url(block: Json) -> str:
    match block.get("source") or block:
        case {"base64": data, "mime_type": kind} | {"data": data, "mime_type": kind}:
            return f"data:{kind};base64,{data}"
        case {"data": data, "media_type": kind}:
            return f"data:{kind};base64,{data}"
        case {"image_url": {"url": url}} | {"image_url": url} | {"url": url} | {"file": {"file_data": url}}:
            return as_text(url)
    return ""


def _edited(message: BaseMessage, kept: list[Sent]) -> BaseMessage:
    """Returns the message with only the kept pieces, and with their new texts."""
    if not any(sent.is_changed for sent in kept) and len(kept) == len(list(_items(message))):
        return message
    if isinstance(message, ToolMessage):
        return message.model_copy(update={"content": _result_content(message, kept[0])})
    blocks, calls, content, kept_calls = _blocks(message), _calls(message), [], []
    for sent in kept:
        key, text = sent.source[1], sent.new_text
        if call := calls.get(sent.item.get("call_id", "")):
            kept_calls.append(call if text is None else call | {"args": json.loads(text)})
        if isinstance(key, int):
            content.append(_edited_block(blocks[key], sent, is_call=bool(call)))
    is_plain = isinstance(message.content, str)
    update: Json = {"content": "".join(block["text"] for block in content) if is_plain else content}
    if calls:
        update["tool_calls"] = [call for call in kept_calls if isinstance(call["args"], dict)]
        update["invalid_tool_calls"] = [call for call in kept_calls if not isinstance(call["args"], dict)]
        update["additional_kwargs"] = without(message.additional_kwargs, "tool_calls")
    return message.model_copy(update=update)


def _edited_block(block: Json, sent: Sent, is_call: bool) -> Json:
    if sent.has_lost_id and ("call_id" in block or block.get("type") in TEXTS):
        block = without(block, "id")
    if sent.has_lost_id and "extras" in block:
        block = block | {"extras": without(block["extras"], "item_id")}
    if (text := sent.new_text) is None:
        return block
    if not is_call:
        return (block if block.get("type") in TEXTS else {"type": "text"}) | {"text": text}
    forms = {"arguments": text, "args": json.loads(text), "input": json.loads(text)}
    extras = {"extras": without(block["extras"], "arguments")} if "extras" in block else {}
    return block | {key: value for key, value in forms.items() if key in block} | extras


def _result_content(message: ToolMessage, sent: Sent) -> str | list[Json]:
    blocks, text = _blocks(message), sent.new_text
    attached = [block for block in blocks if _is_attachment(block)]
    words = [block for block in blocks if not _is_attachment(block)]
    if text is not None and isinstance(message.content, str):
        return text
    if text is not None:  # the last block has any cache marker
        words = [(words[-1] if words else {"type": "text"}) | {"text": text}]
    return [*words, *(attached[at] for at in sent.attachments)]
