"""Records the calls of an agent that manages its own context, each as soon as it ends."""

import threading
from collections import defaultdict
from weakref import WeakKeyDictionary

from ctxlab.model import Component
from ctxlab.runtime.call import Call
from ctxlab.runtime.log import Log
from ctxlab.runtime.sizes import estimates
from ctxlab.runtime.threads import track
from ctxlab.runtime.tracker import MAX_LIVE_THREADS, TrackedThread, Tracker


class Recorder:
    """Sorts calls into threads, and writes them to a tracked log. It may be shared between threads."""

    def __init__(self, log: Log) -> None:
        self.log, self.tracker = log, Tracker(MAX_LIVE_THREADS)
        self._sizes: WeakKeyDictionary[TrackedThread, list[float]] = WeakKeyDictionary()
        """The estimated size of each block that has been written, by id."""
        self._lock = threading.Lock()

    def restore(self, thread: TrackedThread) -> None:
        """Takes up a thread whose history the log has already."""
        self._sizes[thread] = estimates(thread.history.blocks, thread.history.turns[-1].model)

    def record(self, call: Call) -> None:
        with self._lock:
            match = track(self.tracker, call)
            history, sizes = match.thread.history, self._sizes.setdefault(match.thread, [])
            turn, new = history.turns[-1], history.blocks[len(sizes) :]
            sizes += estimates(new, call.model)
            components: dict[Component, float] = defaultdict(float)
            for block in history.window():
                components[block.component] += 0 if block.id in turn.output else sizes[block.id]
            self.log.append(match.thread.header, new, turn, components, match.note)
