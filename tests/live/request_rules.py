"""The Messages API's documented rules for a request. Shares no code with ctxlab, which it judges."""

import base64
import hashlib
import json
import re

THINKING = ("thinking", "redacted_thinking")
BINDS_THINKING = re.compile(r"(fable|mythos)-5-[1-9]|(opus|sonnet|haiku)-5-[5-9]")
MAGIC = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    "application/pdf": b"%PDF",
}
ALLOWED = {
    "user": {"text", "image", "document", "search_result", "tool_result"},
    "assistant": {"text", "tool_use", "server_tool_use", "web_search_tool_result", *THINKING},
}


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def as_parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def merged(messages):
    """The API joins neighbouring messages of one role."""
    turns = []
    for message in messages:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(as_parts(message["content"]))
    return turns


def positions(body):
    """Every block of the prompt with its role, in the order in which it is cached."""
    yield from (("tools", tool) for tool in body.get("tools", ()))
    yield from (("system", part) for part in as_parts(body.get("system") or None))
    yield from ((role, part) for role, parts in merged(body["messages"]) for part in parts)


def canonical(role, part):
    bare = {key: it for key, it in part.items() if key != "cache_control" and it is not None}
    return json.dumps([role, bare], sort_keys=True).encode()


def check(body, signatures):
    require(body.get("model"), "model: Field required")
    require(body.get("messages"), "messages: at least one message is required")
    require(len(body["messages"]) <= 100_000, "messages: too many")
    for message in body["messages"]:
        require(message["role"] in ALLOWED, "messages: unexpected role")
        require(message["content"], "messages: all messages must have non-empty content")
    turns = merged(body["messages"])
    require(turns[0][0] == "user", "messages: the first message must use the user role")
    require(turns[-1][0] == "user", "This model does not support a final assistant message (prefill)")
    _check_tools(body.get("tools", ()))
    _check_content(body, turns)
    check_pairing(turns)
    check_breakpoints(body)
    signatures.check(body)


def _check_tools(tools):
    names = [tool.get("name", "") for tool in tools]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for tool in tools:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool.get("name", "")), "tools: invalid name")
        if tool.get("type", "custom") != "custom":
            require(re.search(r"_\d{8}$", tool["type"]), "tools: unknown type")
            continue
        schema = tool.get("input_schema", {})
        require(schema.get("type") == "object", "tools: input_schema.type must be object")
        require(not {"oneOf", "anyOf", "allOf"} & set(schema), "tools: no alternatives at the top level")


def _check_content(body, turns):
    for role, parts in turns:
        require({part["type"] for part in parts} <= ALLOWED[role], f"unexpected block in a {role} message")
        require(parts[-1]["type"] not in THINKING, "The final block of a message cannot be thinking")
    outer = [part for role, part in positions(body) if role != "tools"]
    results = [part for part in outer if part["type"] == "tool_result"]
    require(all(it.get("content") for it in results if it.get("is_error")), "an error result needs content")
    parts = outer + [part for result in results for part in as_parts(result.get("content") or None)]
    require(sum(part["type"] == "image" for part in parts) <= 100, "too many images")
    for part in parts:
        if part["type"] == "text":
            require(part["text"].strip(), "text content blocks must contain non-empty text")
        elif part["type"] in ("image", "document") and (source := part["source"])["type"] == "base64":
            magic = MAGIC.get(source["media_type"])
            require(magic and base64.b64decode(source["data"]).startswith(magic), "Could not process image")


def check_pairing(turns):
    seen, waiting = set(), []
    for role, parts in turns:
        if role == "user":
            answered = [part["tool_use_id"] for part in parts if part["type"] == "tool_result"]
            require(set(answered) <= set(waiting), "unexpected tool_use_id found in tool_result blocks")
            require(set(waiting) <= set(answered), "tool_use ids were found without tool_result blocks")
            require(len(answered) == len(waiting), "each tool_use must have a single result")
            leading = parts[: len(answered)]
            require(all(it["type"] == "tool_result" for it in leading), "tool_result blocks must come first")
        waiting = []
        for call in (part for part in parts if part["type"] == "tool_use"):
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"]), "tool_use.id: invalid")
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call["name"]), "tool_use.name: invalid")
            require(isinstance(call["input"], dict), "tool_use.input: must be an object")
            require(call["id"] not in seen, "tool_use ids must be unique")
            seen.add(call["id"])
            waiting.append(call["id"])


def check_breakpoints(body):
    marked = [part for _, part in positions(body) if part.get("cache_control")]
    require(len(marked) + bool(body.get("cache_control")) <= 4, "A maximum of 4 blocks with cache_control")
    require(all(it.get("type") not in THINKING for it in marked), "thinking cannot carry cache_control")
    lifetimes = [part["cache_control"].get("ttl", "5m") for part in marked]
    require(set(lifetimes) <= {"5m", "1h"}, "cache_control.ttl must be 5m or 1h")
    require(lifetimes == sorted(lifetimes), "a 1h cache_control must not come after a 5m one")


class Signatures:
    """Signs thinking. Some models sign all that precedes it, of which only the oldest thinking may go."""

    def __init__(self):
        self._issued = {}

    def sign(self, body, content):
        """Fills in the signatures of a reply's thinking."""
        reply = {"role": "assistant", "content": content}
        for part, prefix, earlier in _thinking(body | {"messages": [*body["messages"], reply]}):
            if not _signature(part):
                part["data" if "data" in part else "signature"] = signature = f"signed-{len(self._issued)}"
                self._issued[signature] = (part["type"], part.get("thinking")), prefix, earlier

    def check(self, body):
        binds = BINDS_THINKING.search(body["model"])
        for part, prefix, earlier in _thinking(body):
            require(_signature(part), "thinking.signature: Field required")
            if _signature(part) not in self._issued:
                # Only Anthropic can verify one from a log. Its prefix is certainly not this one.
                require(not binds, "Invalid signature in thinking block")
                continue
            content, signed_prefix, signed_earlier = self._issued[_signature(part)]
            require((part["type"], part.get("thinking")) == content, "thinking blocks cannot be modified")
            is_intact = prefix == signed_prefix and earlier[::-1] == signed_earlier[::-1][: len(earlier)]
            require(is_intact or not binds, "thinking block follows an edit to the conversation")


def _signature(part):
    return part.get("signature") or part.get("data")


def _thinking(body):
    """Each thinking block, with a digest of the other blocks before it, and the thinking before it."""
    prefix, earlier = hashlib.sha256(), ()
    for role, part in positions(body):
        if part.get("type") in THINKING:
            yield part, prefix.hexdigest(), earlier
            earlier += (_signature(part),)
        else:
            prefix.update(canonical(role, part))
