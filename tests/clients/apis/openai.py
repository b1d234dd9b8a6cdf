"""OpenAI's Responses API, over HTTP."""

import time

from tests.clients.wire import Part, as_json, decrypt, encrypt

CACHES_AUTOMATICALLY = True
MIN_CACHED_TOKENS = 1024


def model(request):
    return request.body["model"]


def parts(body):
    found = [Part("tools", as_json(tool)) for tool in body.get("tools") or []]
    if body.get("instructions"):
        found.append(Part("system", body["instructions"]))
    return found + [part for item in items(body) for part in _item_parts(item)]


def items(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def _item_parts(item):
    match item.get("type", "message"):
        case "additional_tools":
            return [Part("tools", as_json(tool)) for tool in item["tools"]]
        case "message":
            is_system = item["role"] in ("system", "developer")
            return [Part("system" if is_system else "rest", text) for text in _texts(item["content"])]
        case "function_call" | "custom_tool_call":
            return [Part("rest", item["name"] + item.get("arguments", item.get("input")))]
        case "function_call_output" | "custom_tool_call_output":
            return [Part("tool_output", "\n".join(_texts(item["output"])))]
        case "reasoning" | "compaction":
            return [Part("rest", decrypt(item["encrypted_content"]))]
        case "compaction_trigger":
            return []
    return [Part("rest", "\n".join(_texts(item["content"])) if "content" in item else as_json(item))]


def _texts(content):
    if isinstance(content, str):
        return [content]
    # A message between agents comes back as it was scripted, although marked as encrypted.
    return [part.get("text", part.get("encrypted_content", "")) for part in content]


def _output(request, key):
    reply = request.reply
    if any(item.get("type") == "compaction_trigger" for item in items(request.body)):
        yield {"type": "compaction", "id": f"cmp_{key}", "encrypted_content": encrypt(reply.text)}
        return
    if reply.thinking:
        yield {
            "type": "reasoning",
            "id": f"rs_{key}",
            "summary": [],
            "encrypted_content": encrypt(reply.thinking),
        }
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {
            "type": "message",
            "id": f"msg_{key}",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    for index, call in enumerate(reply.calls):
        item = {"call_id": f"call_{key}{index}", "name": call.tool, "status": "completed"}
        item |= {"namespace": call.namespace} if call.namespace else {}
        if isinstance(call.arguments, str):
            yield item | {"type": "custom_tool_call", "id": f"ctc_{key}{index}", "input": call.arguments}
        else:
            yield item | {
                "type": "function_call",
                "id": f"fc_{key}{index}",
                "arguments": as_json(call.arguments),
            }


def response(request, key):
    """The answer: a list of events if the client asked for a stream."""
    bill, output = request.bill, list(_output(request, key))
    usage = {
        "input_tokens": bill.prompt,
        "input_tokens_details": {"cached_tokens": bill.cache_read, "cache_write_tokens": bill.cache_write},
        "output_tokens": bill.output,
        "output_tokens_details": {"reasoning_tokens": bill.reasoning},
        "total_tokens": bill.prompt + bill.output,
    }
    head = {"id": f"resp_{key}", "object": "response", "created_at": int(time.time()), "model": request.model}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = head | {"status": "completed", "output": output, "usage": usage}
    if not request.body.get("stream"):
        return whole
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        *(event | {"output_index": index} for index, item in enumerate(output) for event in _events(item)),
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _events(item):
    opening, deltas = item, []
    if item["type"] == "message":
        part, place = item["content"][0], {"item_id": item["id"], "content_index": 0}
        opening = item | {"content": []}
        deltas = [
            place | {"type": "response.content_part.added", "part": part | {"text": ""}},
            place | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []},
            place | {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
        ]
    elif item["type"] == "function_call":
        opening = item | {"arguments": ""}
        deltas = [
            {
                "type": "response.function_call_arguments.delta",
                "item_id": item["id"],
                "delta": item["arguments"],
            }
        ]
    return [
        {"type": "response.output_item.added", "item": opening},
        *deltas,
        {"type": "response.output_item.done", "item": item},
    ]
