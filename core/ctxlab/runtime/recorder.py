"""Sorts the calls of an agent that manages its own context into threads, and logs them as they end."""

import threading
from collections.abc import Iterable
from itertools import groupby

from msgspec.structs import replace

from ctxlab.formats.builder import ThreadBuilder, content
from ctxlab.formats.conversations import Call
from ctxlab.model import Block, Component, LoggedEdit, Thread
from ctxlab.runtime.log import Log
from ctxlab.runtime.sizes import estimates

SPACING = 2**30
"""Between the ids of neighbouring blocks, for those that the agent later puts between them."""
MOST_OPEN_THREADS = 64


class _NoRoom(Exception):
    """Every id between two blocks is taken."""


class Observer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._threads: list[_OpenThread] = []
        """The most recently used comes first."""
        self._lock = threading.Lock()

    def observe(self, call: Call) -> None:
        said = {content(block) for message in call.messages for block in message}
        with self._lock:
            continued = [thread for thread in self._threads if thread.is_continued_by(said)]
            thread = max(continued, key=lambda it: len(it.said & said), default=None) or self._open()
            try:
                thread.take(call, self._log)
            except _NoRoom:
                self._threads.remove(thread)
                (thread := self._open(is_first=False)).take(call, self._log)
            others = (it for it in self._threads if it is not thread)
            self._threads = [thread, *others][:MOST_OPEN_THREADS]

    def _open(self, is_first: bool = True) -> "_OpenThread":
        if is_first and not self._threads:
            return _OpenThread(Thread("main"))
        return _OpenThread(Thread(self._log.thread_id("thread"), role="subagent", parent="main"))


class _OpenThread:
    def __init__(self, thread: Thread) -> None:
        self.thread, self.builder = thread, ThreadBuilder()
        self.said: set[object] = set()
        self._answered: set[object] = set()
        self._ids: dict[int, int] = {}
        """The log's ids, by the builder's."""
        self._taken: set[int] = set()
        self._highest = 0
        self._sizes: dict[int, float] = {}

    def is_continued_by(self, said: Iterable[object]) -> bool:
        """The request holds the last reply, or all of the last request: a retry."""
        return not self._answered.isdisjoint(said) or self.said.issubset(said)

    def take(self, call: Call, log: Log) -> None:
        builder = self.builder
        builder.discard_output(keep={content(block) for block in call.blocks})
        builder.restate([call.head, *call.messages])
        new = self._placed(call.model)
        if call.compacted_to:
            builder.compact(call.compacted_to)
            new += self._placed(call.model)
        if call.earlier_passes:
            builder.add(*call.earlier_passes)
            new += self._placed(call.model)
        components: dict[Component, float] = {}
        for block in builder.window():
            components[block.component] = components.get(block.component, 0) + self._sizes[block.id]
        builder.turn(call.output, **call.facts)
        new += self._placed(call.model)
        turn = builder.turns[-1]
        edits = tuple(
            LoggedEdit(it.cause, self._logged(it.removed), self._logged(it.added)) for it in turn.edits
        )
        turn = replace(turn, added=self._logged(turn.added), output=self._logged(turn.output), edits=edits)
        self.said = {content(block) for message in call.messages for block in message}
        self._answered = set(map(content, call.output))
        log.append(self.thread, new, turn, components)

    def _logged(self, blocks: Iterable[int]) -> tuple[int, ...]:
        return tuple(self._ids[block] for block in blocks)

    def _placed(self, model: str) -> list[Block]:
        """The window's new blocks, each with an id between its neighbours'."""
        runs = [list(run) for _, run in groupby(self.builder.window(), lambda it: it.id in self._ids)]
        new: list[Block] = []
        for at, run in enumerate(runs):
            if run[0].id not in self._ids:
                ceiling = self._ids[runs[at + 1][0].id] if at + 1 < len(runs) else None
                self._number(run, self._ids[runs[at - 1][-1].id] if at else None, ceiling)
                new += run
        self._sizes.update(zip((block.id for block in new), estimates(new, model), strict=True))

        def linked(block: int | None) -> int | None:
            return None if block is None else self._ids[block]

        return [
            replace(
                it, position=(), id=self._ids[it.id], answers=linked(it.answers), replaces=linked(it.replaces)
            )
            for it in new
        ]

    def _number(self, run: list[Block], floor: int | None, ceiling: int | None) -> None:
        if ceiling is None:
            floor, step = self._highest, SPACING
        elif floor is None:
            floor, step = min(self._taken) - SPACING * (len(run) + 1), SPACING
        else:
            step = max(1, (ceiling - floor) // (len(run) + 1))
        for block in run:
            floor += step
            while floor in self._taken:
                floor += 1
            if ceiling is not None and floor >= ceiling:
                raise _NoRoom
            self._ids[block.id] = floor
            self._taken.add(floor)
            self._highest = max(self._highest, floor)
