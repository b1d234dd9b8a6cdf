"""Runs a scripted agent through ctxlab's own runtime, against a provider that bills by a simple rule."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from ctxlab.assembler.policy import Policy
from ctxlab.formats.registry import split_file
from ctxlab.formats.report import Report
from ctxlab.model import Session
from ctxlab.providers import traits
from ctxlab.runtime.call import call_of
from ctxlab.runtime.log import Log
from ctxlab.runtime.manager import Manager
from ctxlab.runtime.recorder import Recorder
from ctxlab.tokens.counting import count_tokens
from ctxlab.wire.protocols import ANTHROPIC, read_reply
from ctxlab.wire.types import Json, Request

TOOL_INSTRUCTION_TOKENS = 350
"""What a provider adds to a request that has tools."""
SECONDS_PER_CALL = 7


class Provider:
    """Answers requests as `model` says, and records them as the proxy does, under a `policy` if given.

    `model` takes the request as it was sent, after the policy's edits, and returns the reply's content.
    """

    def __init__(
        self, model: Callable[[Request], list[Json]], log: Log, start: datetime, policy: Policy | None
    ) -> None:
        self.now, self._model = start, model
        self._handler = Manager(policy, log=log) if policy else Recorder(log)
        self._cached: list[str] = []

    def call(self, body: Json) -> list[Json]:
        sent = json.dumps(body).encode()
        request = ANTHROPIC.request(json.loads(sent), "/v1/messages")
        if isinstance(self._handler, Manager):
            pending = self._handler.prepare(request, time=self.now)
            self._handler.commit(pending, response := self._respond(pending.params))
        else:
            reply = read_reply(response := self._respond(body), request)
            self._handler.record(call_of(request, reply, sent, self.now.timestamp()))
        self.now += timedelta(seconds=SECONDS_PER_CALL)
        return list(response["content"])

    def _respond(self, body: Json) -> Json:
        content = self._model(ANTHROPIC.request(body, "/v1/messages"))
        return {
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
            "usage": self._bill(body) | {"output_tokens": count_tokens(json.dumps(content))},
        }

    def _bill(self, body: Json) -> dict[str, int]:
        """Reads the last prompt from the cache if this one starts with it, and writes the rest."""
        parts = [json.dumps(part) for part in (body.get("tools"), body.get("system"), *body["messages"])]
        tokens = _tokens(parts)
        if tokens < traits(body["model"]).cache.minimum:
            return {"input_tokens": tokens}
        cached, self._cached = self._cached, parts
        read = _tokens(cached) if cached and parts[: len(cached)] == cached else 0
        return {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": tokens - read,
        }


def _tokens(parts: list[str]) -> int:
    return TOOL_INSTRUCTION_TOKENS + sum(map(count_tokens, parts))


def recorded(path: Path) -> Session:
    """Reads a recording back, which settles its threads."""
    with path.open("rb") as stream:
        reader, sources = split_file(path.name, stream, report := Report())
    return reader.read(sources[0].session_id, sources, report)
