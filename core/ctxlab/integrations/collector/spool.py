"""Keeps received spans in a file for each trace, so that a late span finds the rest of its trace."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxlab.formats.otel import COLLECTED, COLLECTED_VERSION
from ctxlab.formats.tool_secrets import without_tool_secrets
from ctxlab.formats.traces.bills import has_prompt_count
from ctxlab.formats.traces.naming import LABEL
from ctxlab.formats.traces.spans import MODEL_KINDS, TraceSpan
from ctxlab.integrations.sweeping import DAY, Sweeper
from ctxlab.private_files import private_opener
from ctxlab.proxy_files import ProxyFiles

TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
MAX_TRACE_BYTES = 2**30
"""An import holds a whole trace in memory."""
WAITING_SECONDS = DAY
"""How long spans wait for their trace's first model call. A web server's other requests never make one."""


class Spool:
    """The collector's files. A trace waits in a folder that is not imported until it has a model call."""

    def __init__(self, files: ProxyFiles, labels: Mapping[str, str]) -> None:
        self.files, self.changed = files, threading.Event()
        self.written: set[Path] = set()
        """The traces with a model call that have grown since the start."""
        self._labels = {LABEL + key: value for key, value in labels.items()}
        self._lock, self._sweeper = threading.Lock(), Sweeper(files.waiting, "*.jsonl", WAITING_SECONDS)
        files.create()

    def add(self, spans: Iterable[TraceSpan]) -> int:
        """Writes the spans, so that they outlast this process. Returns how many it had to reject."""
        traces = defaultdict(list)
        for span in spans:
            traces[span.trace].append(span)
        with self._lock:
            self._sweeper.sweep()
            return sum(len(own) for trace, own in traces.items() if not self._append(trace, own))

    def _append(self, trace: str, spans: list[TraceSpan]) -> bool:
        if not TRACE_ID.fullmatch(trace):
            return False
        path, waiting = (folder / f"{trace}.jsonl" for folder in (self.files.traces, self.files.waiting))
        if not path.exists() and not any(map(_is_call, spans)):
            path = waiting
        elif not path.exists() and waiting.exists():
            waiting.rename(path)
        lines = b"".join(map(self._line, spans))
        with open(path, "a+b", opener=private_opener) as file:
            if (size := file.tell()) + len(lines) > MAX_TRACE_BYTES:
                return False
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # by a kill or a full disk
            file.write(b"\n" + lines if is_torn else lines)
        if path != waiting:
            self.written.add(path)
            self.changed.set()
        return True

    def _line(self, span: TraceSpan) -> bytes:
        fields = msgspec.to_builtins(replace(span, attributes=span.attributes | self._labels))
        return without_tool_secrets(msgspec.json.encode({COLLECTED: COLLECTED_VERSION} | fields)) + b"\n"


def _is_call(span: TraceSpan) -> bool:
    return has_prompt_count(span) or (span.kind in MODEL_KINDS and not (span.failed or span.is_event))
