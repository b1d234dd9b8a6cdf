"""LangChain's messages, in any of the forms in which it saves them."""

import re
from typing import Any

from msgspec.structs import replace

from ctxlab.formats.frameworks.entries import Entry, usage_in
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.report import Place
from ctxlab.json_text import fingerprint
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.openai.content import message_blocks
from ctxlab.wire.openai.usage import tier_of
from ctxlab.wire.parsing import field, listed, mapping
from ctxlab.wire.types import Json

TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove")
ROLES = {"user": "human", "assistant": "ai", "developer": "system"}
KEPT = (
    *("content", "id", "tool_calls", "invalid_tool_calls", "tool_call_id", "status"),
    *("usage_metadata", "response_metadata", "additional_kwargs"),
)
OWN_METADATA = re.compile(
    r"(source|step|parents|writes|run_id|usage_metadata)$|l[cs]_|langgraph_|checkpoint_"
)
CALL_PARTS = ("function_call", "custom_tool_call", "tool_use", "tool_call", "invalid_tool_call")


def is_message(value: Any) -> bool:
    """Whether LangChain wrote this message. Other logs have a `type` and a `content` too."""
    match value:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict()}:
            return _type_of(name) in TYPES
        case {"type": name, "data": {"content": _}} | {"type": name, "content": _}:
            return name in ("human", "ai", "AIMessageChunk") and "role" not in value
    return False


def message_of(value: Any) -> Json | None:
    """Returns a message in one form, however it was saved, without credentials. None if it is no message."""
    match value:
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)} | {
            "type": str(name),
            "data": dict(fields),
        }:
            pass
        case {"role": str(name)} | {"type": str(name)}:
            fields = value
        case _:
            return None
    if (message_type := _type_of(name)) == "chat":
        message_type = _type_of(as_text(fields.get("role")))
    if message_type not in TYPES:
        return None
    kept = {key: fields[key] for key in KEPT if fields.get(key)}
    return {"type": message_type, **without_secrets(kept)}


def _type_of(name: str) -> str:
    """Returns the type that a class's name or a role stands for."""
    name = name.removesuffix("Chunk").removesuffix("Message").lower()
    return ROLES.get(name, name)


def user_metadata(metadata: Json) -> Json:
    """Returns a run's metadata without credentials, and without what LangChain adds to it."""
    return dict(
        without_secrets({key: value for key, value in metadata.items() if not OWN_METADATA.match(key)})
    )


def entry_of(message: Json, place: Place) -> Entry:
    blocks = message_blocks(chat_message(message)) or []
    if field(message, "additional_kwargs", "lc_source") == "summarization":
        return Entry([replace(block, kind="summary") for block in blocks])
    if message["type"] != "ai":
        return Entry(blocks)
    about = mapping(message.get("response_metadata"))
    usage = usage_in(counts_of(message), place)
    reply_id = as_text(about.get("id"))
    name = message.get("id") or reply_id
    call = {
        "usage": usage,
        "model": model_of(message),
        "tier": tier_of(about.get("service_tier") or field(about, "usage", "service_tier")),
        "time": moment(about.get("created_at")),
        "reply_id": reply_id,
        "call_key": fingerprint("langchain", name, usage, blocks) if name else "",
    }
    return Entry(blocks, call)


def counts_of(message: Json) -> Any:
    """Returns LangChain's own counts or, as in older dumps, the provider's."""
    about = mapping(message.get("response_metadata"))
    if counts := message.get("usage_metadata") or about.get("token_usage"):
        return counts
    stated = mapping(about.get("usage"))
    # Anthropic's input leaves out the cache, which only a total can tell.
    total = sum(count for name, count in stated.items() if name.endswith("_tokens") and type(count) is int)
    return {"total_tokens": total} | stated


def model_of(message: Json) -> str:
    about = mapping(message.get("response_metadata"))
    return as_text(about.get("model_name") or about.get("model") or about.get("model_id"))


def chat_message(message: Json) -> Json:
    """Returns the message in the providers' own words, which `wire` reads."""
    content, extras = message.get("content"), mapping(message.get("additional_kwargs"))
    parts = [_part(part) for part in content] if isinstance(content, list) else [content or ""]
    if message["type"] in ("tool", "function"):
        result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": parts}
        return {"role": "user", "content": [result | {"is_error": message.get("status") == "error"}]}
    if message["type"] != "ai":
        return {"role": "system" if message["type"] == "system" else "user", "content": parts}
    if thinking := extras.get("reasoning_content") or extras.get("reasoning"):
        parts.insert(0, _thinking(thinking if isinstance(thinking, dict) else {"reasoning": thinking}))
    stated = [*listed(message.get("tool_calls")), *listed(message.get("invalid_tool_calls"))]
    if calls := [_call(mapping(call)) for call in stated or listed(extras.get("tool_calls"))]:
        parts = [part for part in parts if field(part, "type") != "tool_use"] + calls  # it lists them twice
    return {"role": "assistant", "content": parts}


def _part(part: Any) -> Any:
    """Translates LangChain's standard blocks and the Responses items that it keeps as content."""
    match part:
        case {"type": "non_standard", "value": value}:
            return _part(value)
        case {"type": "reasoning"}:
            return _thinking(part)
        case {"type": "reasoning_content", "reasoning_content": {"text": text} as inner}:  # Bedrock's
            return {"type": "thinking", "thinking": text, "signature": inner.get("signature")}
        case {"type": str(name)} if name in CALL_PARTS:
            return _call(part)
        case {"type": "text-plain", "text": text}:
            return text
        case {"type": "image" | "audio" | "video" | "file" | "media"} if not part.keys() & {"source", "file"}:
            data = part.get("base64") or part.get("data")
            return {"image_url": f"data:{part.get('mime_type')};base64,{data}" if data else part.get("url")}
        case {"type": "image_generation_call"}:
            return {"image_url": f"data:image/png;base64,{part.get('result')}"}
    return part


def _thinking(part: Json) -> Json:
    texts = [part.get("reasoning"), *(field(item, "text") for item in listed(part.get("summary")))]
    sealed = part | mapping(part.get("extras"))
    return {
        "type": "thinking",
        "thinking": "\n".join(map(as_text, filter(None, texts))),
        "signature": sealed.get("encrypted_content") or sealed.get("signature"),
    }


def _call(call: Json) -> Json:
    named = mapping(call.get("function")) or call
    arguments = next((named[key] for key in ("args", "arguments", "input") if key in named), None)
    call_id = call.get("call_id") or call.get("id")
    return {"type": "tool_use", "id": call_id, "name": named.get("name"), "input": arguments}
