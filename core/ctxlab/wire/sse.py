"""Server-sent events, as the HTML standard defines them, parsed as their bytes arrive.

HTTP clients' own parsers pull from a response. A relay must be able to push each chunk that it passes on.
"""

import codecs
import io

from ctxlab.json_text import decoded
from ctxlab.wire.types import Json


class EventStream:
    """Parses a stream into the JSON objects that its events hold. Other events are skipped."""

    def __init__(self) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._line: list[str] = []
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[Json]:
        """Returns the events that this chunk completes."""
        return self._take(self._decoder.decode(chunk))

    def close(self) -> list[Json]:
        """Returns a last event that lacks its blank line, as recordings often do."""
        return self._take(self._decoder.decode(b"", final=True) + "\n\n")

    def _take(self, text: str) -> list[Json]:
        *ends, rest = text.split("\n")
        events: list[object] = []
        for end in ends:
            line, self._line = "".join([*self._line, end]), []
            name, _, value = line.partition(":")
            if name == "data":
                self._data.append(value.removeprefix(" "))
            elif not line:
                event = decoded("\n".join(self._data))
                # Recorders that save a stream line by line lose the blank lines between its events.
                events += [event] if isinstance(event, dict) else map(decoded, self._data)
                self._data = []
        self._line.append(rest)
        return [event for event in events if isinstance(event, dict)]


def events_in(stream: bytes) -> list[Json]:
    """Parses a whole stream."""
    parser = EventStream()
    return parser.feed(stream) + parser.close()
