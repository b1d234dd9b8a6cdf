"""The rules by which the scripted model refuses a request, as its provider would."""

import hashlib
from collections import defaultdict

from tests.clients.apis import anthropic, chat, openai
from tests.live.request_rules import (
    BINDS_THINKING,
    as_parts,
    check_breakpoints,
    check_pairing,
    merged,
    require,
)


class Rules:
    def __init__(self):
        self._signed = defaultdict(set)
        """By thinking's text, digests of the prompts that it was written for."""

    def check(self, api, request):
        """Raises `Invalid`."""
        if api is anthropic:
            self._check_messages(request)
        elif api is openai:
            _check_items(openai.items(request.body))
        elif api is chat:
            _check_chat(request.body["messages"])

    def sign(self, request):
        if request.reply.thinking:
            self._signed[request.reply.thinking].add(list(self._prefixes(request.parts))[-1][1])

    def _check_messages(self, request):
        messages = [message for message in request.body["messages"] if message["role"] != "system"]
        parts = [part for message in messages for part in as_parts(message["content"])]
        require(all(message["content"] for message in messages), "a message is empty")
        require(all(part["text"].strip() for part in parts if part["type"] == "text"), "a text is empty")
        require(messages[0]["role"] == messages[-1]["role"] == "user", "a user must open and close")
        check_pairing(merged(messages))
        check_breakpoints(request.body)
        if BINDS_THINKING.search(request.model):
            for text, prefix in self._prefixes(request.parts):
                require(not text or prefix in self._signed[text], "thinking follows an edit")

    def _prefixes(self, parts):
        """Each thinking text with a digest of the other parts before it, and last that of them all."""
        digest = hashlib.sha256()
        for part in parts:
            if part.text in self._signed:
                yield part.text, digest.digest()
            else:
                digest.update(part.text.encode())
        yield "", digest.digest()


def _check_items(items):
    kinds = [item.get("type", "message") for item in items]
    calls, outputs = (
        sorted(item["call_id"] for item, kind in zip(items, kinds, strict=True) if kind.endswith(ending))
        for ending in ("_call", "_call_output")
    )
    require(calls == outputs, "calls and outputs do not pair")
    for kind, following in zip(kinds, [*items[1:], {}], strict=True):
        is_written = following.get("role") == "assistant" or following.get("type", "").endswith("_call")
        require(kind != "reasoning" or is_written, "reasoning lacks the item that followed it")


def _check_chat(messages):
    waiting = []
    for message in [*messages, {"role": "assistant"}]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "a tool message answers no call before it")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "tool calls are not followed by their results")
            waiting = [call["id"] for call in message.get("tool_calls") or []]
