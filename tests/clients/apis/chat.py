"""OpenAI's Chat Completions API."""

import time

from tests.clients.wire import Part, as_json
from tests.live.request_rules import as_parts

CACHES_AUTOMATICALLY = True
MIN_CACHED_TOKENS = 1024
COMPONENTS = {"system": "system", "developer": "system", "tool": "tool_output"}


def model(request):
    return request.body["model"]


def parts(body):
    found = [Part("tools", as_json(tool)) for tool in body.get("tools") or []]
    for message in body["messages"]:
        component = COMPONENTS.get(message["role"], "rest")
        found += [Part(component, part.get("text", "")) for part in as_parts(message.get("content") or None)]
        functions = [call["function"] for call in message.get("tool_calls") or []]
        found += [Part("rest", function["name"] + function["arguments"]) for function in functions]
    return found


def response(request, key):
    """The answer: a list of chunks if the client asked for a stream."""
    reply, bill = request.reply, request.bill
    message = {"role": "assistant", "content": reply.text or None}
    for index, call in enumerate(reply.calls):
        function = {"name": call.tool, "arguments": as_json(call.arguments)}
        message.setdefault("tool_calls", []).append(
            {"index": index, "id": f"call_{key}{index}", "type": "function", "function": function}
        )
    usage = {
        "prompt_tokens": bill.prompt,
        "prompt_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": bill.cache_write},
        "completion_tokens": bill.output,
        "completion_tokens_details": {"reasoning_tokens": bill.reasoning},
        "total_tokens": bill.prompt + bill.output,
    }
    head = {"id": f"chatcmpl-{key}", "created": int(time.time()), "model": request.model}
    end = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
    if not request.body.get("stream"):
        return head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    chunks = [{"choices": [{"index": 0, "delta": message}]}, {"choices": [end | {"delta": {}}]}]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]
