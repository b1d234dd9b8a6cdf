"""Anthropic's Messages API."""

from tests.clients.wire import Part, as_json, decrypt, encrypt
from tests.live.request_rules import as_parts
from tests.live.server import _events as events

CACHES_AUTOMATICALLY = False
MIN_CACHED_TOKENS = 1024


def model(request):
    return request.body["model"]


def parts(body):
    tools = {tool["name"]: tool for tool in body.get("tools", [])}
    found = [_part("tools", tool, _schema(tool)) for tool in tools.values() if not tool.get("defer_loading")]
    for block in as_parts(body.get("system")):
        # Claude Code's note for the API's accounting is no part of the prompt.
        if not block["text"].startswith("x-anthropic-billing-header:"):
            found.append(_part("system", block, block["text"]))
    for block in (block for message in body["messages"] for block in as_parts(message["content"])):
        if block["type"] == "tool_result":
            # A deferred tool enters the prompt, and the bill, where a result refers to it.
            loaded = [part["tool_name"] for part in as_parts(block.get("content")) if "tool_name" in part]
            found += [Part("tools", _schema(tools[name])) for name in loaded]
        found.append(_part("tool_output" if block["type"] == "tool_result" else "rest", block, _text(block)))
    if body.get("cache_control"):
        found[-1].cache_ttl = body["cache_control"].get("ttl", "5m")
    return found


def _part(component, block, text):
    mark = block.get("cache_control")
    return Part(component, text, mark.get("ttl", "5m") if mark else "")


def _schema(tool):
    return as_json({key: tool[key] for key in ("name", "description", "input_schema") if key in tool})


def _text(block):
    match block["type"]:
        case "text":
            return block["text"]
        case "thinking":
            return decrypt(block["signature"])
        case "tool_use":
            return block["name"] + as_json(block["input"])
        case "tool_result":
            return "\n".join(
                _text(part) for part in as_parts(block.get("content")) if "tool_name" not in part
            )
    return as_json({key: value for key, value in block.items() if key != "cache_control"})


def token_count(tokens):
    return {"input_tokens": tokens}


def response(request, key):
    """The answer: a list of events if the client asked for a stream."""
    reply, bill = request.reply, request.bill
    content = []
    if reply.thinking:
        shown = "" if request.body.get("thinking", {}).get("display") == "omitted" else reply.thinking
        content.append({"type": "thinking", "thinking": shown, "signature": encrypt(reply.thinking)})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for index, call in enumerate(reply.calls):
        content.append(
            {"type": "tool_use", "id": f"toolu_{key}{index}", "name": call.tool, "input": call.arguments}
        )
    message = {
        "id": f"msg_{key}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": bill.input,
            "cache_creation_input_tokens": bill.cache_write,
            "cache_read_input_tokens": bill.cache_read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": bill.cache_write - bill.cache_write_1h,
                "ephemeral_1h_input_tokens": bill.cache_write_1h,
            },
            "output_tokens": bill.output,
            "service_tier": "standard",
        },
    }
    return list(events(message)) if request.body.get("stream") else message
