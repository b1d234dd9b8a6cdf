"""Google's Gemini API."""

import re

from tests.clients.wire import Part, as_json, encrypt

CACHES_AUTOMATICALLY = True
MIN_CACHED_TOKENS = 4096


def model(request):
    return re.search(r"models/([^:]+)", request.path)[1]


def parts(body):
    system = (body.get("systemInstruction") or {}).get("parts", [])
    tools = [tool for group in body.get("tools") or [] for tool in group.get("functionDeclarations", [])]
    return [
        *(Part("system", part["text"]) for part in system),
        *(Part("tools", as_json(tool)) for tool in tools),
        *(_part(part) for content in body["contents"] for part in content["parts"]),
    ]


def _part(part):
    if result := part.get("functionResponse"):
        values = result["response"].values()
        return Part(
            "tool_output", "\n".join(value if isinstance(value, str) else as_json(value) for value in values)
        )
    if call := part.get("functionCall"):
        return Part("rest", call["name"] + as_json(call["args"]))
    return Part("rest", part["text"] if "text" in part else as_json(part))


def token_count(tokens):
    return {"totalTokens": tokens}


def response(request, key):
    """The answer: a list of chunks if the client asked for a stream."""
    reply, bill = request.reply, request.bill
    content = [{"text": reply.text}] if reply.text else []
    content += [{"functionCall": {"name": call.tool, "args": call.arguments}} for call in reply.calls]
    content[-max(1, len(reply.calls))]["thoughtSignature"] = encrypt(key)
    if reply.thinking:
        content.insert(0, {"text": reply.thinking, "thought": True})
    chunk = {
        "candidates": [{"content": {"role": "model", "parts": content}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": bill.prompt,
            "cachedContentTokenCount": bill.cache_read,
            "candidatesTokenCount": bill.output - bill.reasoning,
            "thoughtsTokenCount": bill.reasoning,
            "totalTokenCount": bill.prompt + bill.output,
        },
        "modelVersion": request.model,
        "responseId": key,
    }
    return [chunk] if ":stream" in request.path else chunk
