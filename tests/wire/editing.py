"""Sends a request through a policy, and judges the result with code that shares nothing with the writer."""

import copy
import json
from collections import Counter
from unittest.mock import ANY

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy, validated
from ctxlab.model import Block
from ctxlab.runtime.manager import Manager
from ctxlab.wire.writing import write

POLICIES = {
    "clear": validated({"clear_tool_results": {"keep": 1}}),
    "cap": validated({"cap_tool_output": {"tokens": 60}}),
    "truncate": validated({"budget": {"history": 300, "tool_output": 300}}),
    "compact": validated({"compaction": {"threshold": 300, "count": "history", "keep_recent": 2}}),
    "recommended": load_policy("recommended"),
}
TEXT_KEYS = ("text", "content", "output", "input", "arguments", "args", "response", "data")
WRAPPERS = ("function", "custom", "functionCall", "functionResponse", "source")
SHORTENED = ("system", "user", "assistant", "injected", "note", "tool_result")
GONE = object()
NO_ID = Block("user").id


def under_policy(request, policy):
    """The request as the runtime writes it, and by block id the parts that its blocks came from."""
    draft = Manager(policy, limit=200_000).prepare(request).draft
    return draft.written, draft.parts


def edited(request, edit=lambda block: block, **options):
    """Writes the request with `edit` applied to each block. It returns None for one that is to go."""
    parts = dict(enumerate(request.parts))
    blocks, calls = [], {}
    for number, part in parts.items():
        block = replace(part.block, id=number)
        if block.kind == "tool_call":
            calls[block.call_id] = number
        elif block.kind == "tool_result" or block.call_id:
            block = replace(block, answers=calls.get(block.call_id))
        blocks.append(edit(block))
    return write(request, list(filter(None, blocks)), parts, **options)


def check_request(protocol, body, path="", policies=POLICIES):
    """Checks a request with no policy, with each of `policies`, and with two blunt edits. Counts them."""
    original = json.dumps(body)
    request = protocol.request(body, path)
    written, _ = under_policy(request, Policy())
    assert (json.dumps(written.params), written.notes) == (original, ())
    counts = Counter(requests=1)
    for policy in policies.values():
        counts += check_edits(*under_policy(request, policy))
    parts = dict(enumerate(request.parts))
    counts += check_edits(edited(request, lambda block: block if block.id % 3 else None), parts)
    counts += check_edits(edited(request, _shortened), parts)
    assert json.dumps(body) == original, "the caller's request is never changed"
    return counts


def _shortened(block):
    return replace(block, text=f"[cut {block.id}]") if block.kind in SHORTENED else block


def check_edits(written, parts):
    """Asserts that the written JSON is the request's with exactly the window's edits, and counts those."""
    request = written.request
    editable = [part for part in request.parts if part.path is not None]
    by_content = {part.block: part for part in editable}  # a block that was put back has a new id
    origins = [parts.get(block.id) or by_content.get(replace(block, id=NO_ID)) for block in written.blocks]
    sent = {part: block for part, block in zip(origins, written.blocks, strict=True) if part}
    removed = [part for part in editable if part not in sent]
    rewritten = [part for part in editable if part in sent and sent[part].text != part.block.text]
    added = [block for part, block in zip(origins, written.blocks, strict=True) if not part]
    if not (removed or rewritten or added):
        assert written.params == request.body
        return Counter()
    read_back = "\n".join(block.text for block in request.protocol.request(written.params).blocks)
    for block in (*added, *(sent[part] for part in rewritten)):
        assert block.kind == "tool_call" or block.text in read_back
    actual = copy.deepcopy(written.params)
    actual[request.protocol.history] = _without_added(actual[request.protocol.history], added)
    expected = _expected(request, sent, removed, rewritten)
    if removed:  # A removed part's cache marker moves, and messages of one role that now meet may be joined.
        assert _markers(actual) <= _markers(request.body)
        actual, expected = (_loosely(body, request, written.notes) for body in (actual, expected))
    assert actual == expected
    return Counter(edited=1, removed=len(removed), rewritten=len(rewritten), added=len(added))


def _expected(request, sent, removed, rewritten):
    """The request without the removed parts, and with a wildcard for the text of each rewritten one."""
    head = copy.deepcopy(request.body)
    items = {message: copy.deepcopy(message.json) for message in request.messages}
    roots = {request.head: head} | items
    shared = {(part.message, part.path) for part in sent}  # such as a result and its images
    for part in (*removed, *rewritten):
        holder, key = roots, part.message
        for step in part.path:
            holder, key = holder[key], step
        if (part.message, part.path) not in shared:
            holder[key] = GONE
        else:
            holder[key] = ANY if part.block.kind == "image" and part in sent else _wildcard(holder[key])
    history = [_pruned(roots[message]) for message in request.messages if not _is_emptied(message, sent)]
    return _pruned(head) | {request.protocol.history: history}


def _is_emptied(message, sent):
    has_parts = any(path is not None for path in message.paths)
    return has_parts and not any(part.message is message for part in sent)


def _wildcard(part):
    if not isinstance(part, dict):
        return ANY
    if key := next((key for key in TEXT_KEYS if key in part), None):
        return part | {key: ANY}
    key = next(key for key in WRAPPERS if key in part)
    return part | {key: _wildcard(part[key])}


def _pruned(value):
    """Takes out what is `GONE`, and each container that this leaves empty."""
    if isinstance(value, list):
        return [item for item in map(_pruned, value) if item is not GONE] or (GONE if value else [])
    if isinstance(value, dict):
        kept = {key: kept for key, item in value.items() if (kept := _pruned(item)) is not GONE}
        is_empty_group = value.get("type") == "namespace" and "tools" not in kept
        return GONE if is_empty_group or (value and not kept) else kept
    return value


def _without_added(items, added):
    texts = {block.text for block in added}

    def is_added(part):
        text = part.get("text") if isinstance(part, dict) else part
        return isinstance(text, str) and set(text.split("\n\n")) <= set("\n\n".join(texts).split("\n\n"))

    kept = []
    for item in items:
        key = "parts" if "parts" in item else "content"
        parts = item[key] if isinstance(item.get(key), list) else [item.get(key)]
        own = [part for part in parts if not (added and item.get("role") == "user" and is_added(part))]
        kept += [item] if own == parts else [item | {key: own}] if own else []
    return kept


def _markers(body):
    return json.dumps(body).count('"cache_control": {')


def _loosely(body, request, notes):
    """The body with one part a message, no cache markers, and without what the notes say was repaired."""
    said, items = " ".join(notes), []
    for item in _unmarked(body)[request.protocol.history]:
        if "without their ids" in said:
            item.pop("id", None)
        if "sent as user text" in said and item.get("role") == "system":
            item = {"role": "user", "content": item["content"]}
        key = "parts" if "parts" in item else "content"
        parts = item.get(key, [None])
        parts = [{"type": "text", "text": parts}] if isinstance(parts, str) else parts
        items += [item | {key: part} for part in parts] if isinstance(parts, list) else [item]
    return _unmarked(body) | {request.protocol.history: items}


def _unmarked(value):
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return value
