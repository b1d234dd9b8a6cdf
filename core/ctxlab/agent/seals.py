"""Tells which thinking a model that signs its whole prompt would still accept.

The assembler drops the thinking after its own edits. This covers the rest: a policy that leaves its edits
to the server, a message that was added while a call was under way, a repair to the request.
"""

import hashlib
import json
from collections.abc import Iterator

from ctxlab.agent.layout import REDACTED
from ctxlab.wire.types import Json


class Seals:
    def __init__(self) -> None:
        self._seals: dict[str, tuple[str, str]] = {}
        """By signature: a digest of the other blocks before it, and the signature before it."""

    def note(self, params: Json, reply: list[Json]) -> None:
        """Remembers what preceded the thinking in the reply to a request."""
        previous = ""
        for signature, prefix in _thinking(params, reply):
            self._seals.setdefault(signature, (prefix, previous))
            previous = signature

    def intact(self, params: Json) -> set[str]:
        """The signatures that may stay. Thinking may go from the oldest end, but not from the middle."""
        kept, previous = set(), ""
        for signature, prefix in _thinking(params, []):
            sealed_prefix, sealed_previous = self._seals.get(signature, ("", ""))
            if prefix == sealed_prefix and previous in ("", sealed_previous):
                kept.add(previous := signature)
        return kept


def _thinking(params: Json, reply: list[Json]) -> Iterator[tuple[str, str]]:
    digest = hashlib.sha256()
    said = (part for message in params["messages"] for part in message["content"])
    for part in (*params.get("tools", ()), *params.get("system", ()), *said, *reply):
        if part.get("type") in ("thinking", REDACTED):
            yield part.get("signature") or part["data"], digest.hexdigest()
        else:
            digest.update(json.dumps(part | {"cache_control": None}, sort_keys=True).encode())
