"""Records the calls of an agent that manages its own context, each as soon as it ends."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import msgspec

from ctxlab.model import Component, Turn
from ctxlab.runtime.call import Call
from ctxlab.runtime.log import Log
from ctxlab.runtime.sizes import estimates
from ctxlab.runtime.threads import track
from ctxlab.runtime.tracker import MAX_LIVE_THREADS, TrackedThread, Tracker
from ctxlab.tokens.sizing import apportion


class Recorder:
    """Writes to a tracked log. It may be shared between threads."""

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
            note = msgspec.to_builtins(match.note)
            self.log.append(
                match.thread.header, new, turn, components=scaled_to_bill(components, turn), **note
            )


def scaled_to_bill(components: Mapping[Component, float], turn: Turn) -> dict[Component, int]:
    """Whole numbers of tokens that add up to the turn's billed prompt, if it has one."""
    sizes = {name: size for name, size in components.items() if size}
    total = (turn.usage and turn.usage.prompt) or round(sum(sizes.values()))
    return dict(zip(sizes, apportion(total, list(sizes.values())), strict=True))
