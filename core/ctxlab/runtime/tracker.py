"""Sorts model calls into threads, one call at a time, for imported logs and live traffic alike.

A request repeats the history, so the tracker finds the earlier call that it continues by what it repeats.
"""

from collections import deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields
from itertools import accumulate, chain, count
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder, content
from ctxlab.model import Block, Role, Thread, Turn
from ctxlab.runtime.call import Call
from ctxlab.tool_calls import arguments_of

# Shorter texts, such as "Done.", and shorter ids, such as "call_0", recur in unrelated conversations.
MIN_DISTINCT_TEXT = 40
MIN_DISTINCT_ID = 16
MAX_LIVE_THREADS = 256
"""How many conversations of live traffic are followed at once."""
MAX_PENDING_SUMMARIES = 4
"""How many requests for a summary may be waiting for the history that quotes them."""


class MatchNote(Struct, frozen=True, omit_defaults=True):
    """What a log keeps of a match. The first two fields are for `settle`, the rest for `Tracker.restore`."""

    summarises: bool = False
    """This turn's request says that it asks for a summary of its thread."""
    summarised_by: tuple[str, int] | None = None
    """The thread and number of the turn that wrote the summary from which this turn starts."""
    quote: str = ""
    follows: int = 0
    is_increment: bool = False
    scope: tuple[str, str] = ("", "")
    response_id: str = ""
    head_blocks: int = 0
    settings: dict[str, Any] = {}


@dataclass(eq=False)
class TrackedThread:
    header: Thread
    """The thread without its blocks and turns. `threads.settle` may change its id and role later."""
    history: ThreadBuilder = field(default_factory=ThreadBuilder)
    """The windows that the agent sent."""
    keys: list[int] = field(default_factory=list)
    """Its keys in the tracker's index."""


@dataclass(eq=False)
class TrackedCall:
    """What the tracker remembers of a call. It does not keep the request."""

    number: int
    thread: TrackedThread
    turn: int
    parent: "TrackedCall | None"
    summarises: bool
    system: int
    opening: int
    """Hashes of its system prompt and of its first message."""
    size: int
    """Characters of conversation in the request."""
    head: tuple[int, ...]
    output: list[Block]


@dataclass
class Match:
    """The thread and earlier call that a request continues. It is remembered only by `Tracker.add`."""

    call: Call
    """The request, in which blocks that quote an earlier summary have the kind `summary`."""
    thread: TrackedThread
    parent: TrackedCall | None
    is_increment: bool
    """The request holds only what is new since `parent`."""
    summariser: TrackedCall | None = None
    """The call that wrote the summary from which this one starts."""
    quote: str = ""
    """The text that shows this, if the summariser was not known as one."""

    @property
    def parent_turn(self) -> int:
        return self.parent.turn if self.parent else 0

    @property
    def previous_head(self) -> Collection[int] | None:
        """For an increment, hashes of the tools and instructions that its own replace."""
        return self.parent.head if self.parent and self.is_increment else None

    @property
    def note(self) -> MatchNote:
        call = self.call
        source = (self.summariser.thread.header.id, self.summariser.turn) if self.summariser else None
        return MatchNote(
            summarises=call.summarises and self.parent is not None,
            summarised_by=source,
            quote=self.quote,
            follows=self.parent_turn,
            is_increment=self.is_increment,
            scope=_scope(call),
            response_id=call.id,
            head_blocks=len(call.head),
            settings=call.settings,
        )


class Tracker:
    """Finds each call's thread. Call `match` with a request, and `add` once answered. Not thread-safe.

    Beyond `max_threads` the least recently used thread is forgotten, and its next call starts a new one.
    """

    def __init__(self, max_threads: int | None = None) -> None:
        self._max_threads, self._opened = max_threads, 0
        self._threads: dict[TrackedThread, None] = {}
        """The least recently used comes first."""
        self._index: dict[int, list[TrackedCall]] = {}
        self._pending_summaries: deque[tuple[TrackedCall, str]] = deque(maxlen=MAX_PENDING_SUMMARIES)
        self._numbers = count()

    def match(self, call: Call) -> Match:
        """Finds the call that a request continues, or opens a thread for it. The reply is not needed."""
        parent = self._find("id", call.continues)
        if parent and parent.summarises:
            call, parent = replace_fields(call, messages=[parent.output, *call.messages]), None
        call, is_increment, quote = self._with_summaries(call), parent is not None, ""
        summariser = None
        if not is_increment:
            parent = self._continued(call)
            if found := self._quoted_summary(call):
                summariser, parent, quote = found
                call = self._with_summaries(call, quote)
        while parent and parent.summarises and parent.parent:
            summariser, parent = summariser or parent, parent.parent
        thread = parent.thread if parent else self._open(call)
        return Match(call, thread, parent, is_increment, summariser, quote)

    def add(self, match: Match, turn: int) -> TrackedCall:
        """Remembers an answered call, which has become that turn of its thread's history."""
        call, thread, parent = match.call, match.thread, match.parent
        dialogue, written = dialogue_of(call.blocks), dialogue_of(call.written)
        tracked = TrackedCall(
            next(self._numbers),
            thread,
            turn,
            parent,
            call.summarises,
            _system(call),
            parent.opening if parent and match.is_increment else _opening(dialogue),
            _size(dialogue),
            tuple(hash(content(block)) for block in call.head),
            call.output,
        )
        if match.summariser and match.quote:
            match.summariser.summarises, match.summariser.parent = True, parent
            self._index_by(tracked, "summary", match.quote)
        if not match.is_increment:
            self._drop_pending_summaries(match, dialogue)
            self._index_prefixes(tracked, _scope(call), dialogue, written)
        self._index_output(tracked, call, dialogue, written)
        self._threads.pop(thread, None)
        self._threads[thread] = None
        if self._max_threads and len(self._threads) > self._max_threads:
            self._forget(next(iter(self._threads)))
        return tracked

    def restore(self, calls: Iterable[tuple[TrackedThread, Turn, MatchNote]]) -> None:
        """Remembers a log's calls again, in the order in which they were added. Histories must be whole."""
        restored: dict[tuple[str, int] | None, TrackedCall] = {}
        for thread, turn, note in calls:
            name, history = thread.header.id, thread.history
            history.mark = Mark(turn.parent, turn.added, turn.edits)
            window, output = history.window(), [history.blocks[block] for block in turn.output]
            call = Call(window[: note.head_blocks], [window[note.head_blocks :]], output, id=note.response_id)
            call.agent, call.thread_id, call.summarises = *note.scope, note.summarises
            parent, summariser = restored.get((name, note.follows)), restored.get(note.summarised_by)
            match = Match(call, thread, parent, note.is_increment, summariser, note.quote)
            restored[name, turn.number] = self.add(match, turn.number)
            self._opened = max(self._opened, 1 if name == "main" else int(name.removeprefix("thread-")))

    def _open(self, call: Call) -> TrackedThread:
        """Starts a thread. An earlier tool call launched it if it has a user message as an argument."""
        self._opened += 1
        name = "main" if self._opened == 1 else f"thread-{self._opened}"
        role: Role = "main" if name == "main" else "subagent"
        header = Thread(name, role=role, title=call.agent, starts_midway=bool(call.continues))
        for brief in (block.text for block in call.blocks if block.kind == "user"):
            if launcher := self._find("brief", brief):
                call_id = [block.call_id for block in launcher.output if brief in _briefs(block)][-1]
                return TrackedThread(replace(header, parent=launcher.thread.header.id, launched_by=call_id))
        return TrackedThread(header)

    def _with_summaries(self, call: Call, quote: str = "") -> Call:
        """Gives the kind `summary` to the blocks that hold `quote`, or a summary seen before."""

        def marked(block: Block) -> Block:
            is_summary = (quote and block.text == quote) or self._find("summary", block.text)
            return replace(block, kind="summary") if is_summary and block.kind != "tool_result" else block

        return replace_fields(call, messages=[list(map(marked, message)) for message in call.messages])

    def _continued(self, call: Call) -> TrackedCall | None:
        """Finds the call that a whole history continues.

        A short reply, such as "Done.", identifies a call only if that is the latest of the thread or, failing
        any other sign, the latest with this system prompt.
        """
        dialogue = dialogue_of(call.blocks)
        repeated, end = self._repeated(call, dialogue)
        scope = repeated.thread if repeated else (_scope(call), _system(call))
        latest = self._find("latest", scope)
        replies = [block.text for block in dialogue[end:] if block.kind == "assistant"]
        is_latest = latest and replies and any(block.text == replies[-1] for block in latest.output)
        return latest if is_latest else repeated

    def _repeated(self, call: Call, dialogue: Sequence[Block]) -> tuple[TrackedCall | None, int]:
        """Finds the earlier call that this request repeats last, and the index at which the repeat ends."""
        scope, system = _scope(call), _system(call)
        opening, prefixes = _opening(dialogue), _prefixes(dialogue)
        for end in range(len(dialogue), 0, -1):
            if exact := self._find("exchange", scope, prefixes[end]):
                return exact, end
            for anchor in _anchors(dialogue[max(0, end - 2) : end]):
                writer = self._find("output", scope, anchor)
                if writer and (
                    _is_unique(dialogue[end - 1]) or writer.system == system or writer.opening == opening
                ):
                    return writer, end
            if end < len(dialogue) and (unanswered := self._find("request", scope, system, prefixes[end])):
                return unanswered, end
        return None, 0

    def _quoted_summary(self, call: Call) -> tuple[TrackedCall, TrackedCall, str] | None:
        """Recognises a compaction: a request for a summary, then a shorter history that quotes the answer.

        Returns the summariser's call, the call that it summarised, and the text of the quoting block.
        """
        dialogue = dialogue_of(call.blocks)
        for summariser, last_line in self._pending_summaries:
            if quote := _quote(dialogue, last_line):
                summarised = summariser.parent or self._find("system", _system(call))
                is_earlier = summarised and summarised.number < summariser.number
                if summarised and is_earlier and _size(dialogue) < max(summariser.size, summarised.size):
                    return summariser, summarised, quote
        return None

    def _drop_pending_summaries(self, match: Match, dialogue: Sequence[Block]) -> None:
        """Forgets the possible summaries that this request quotes, as only the first quotation counts."""
        for summariser, last_line in list(self._pending_summaries):
            if summariser is match.summariser or _quote(dialogue, last_line):
                self._pending_summaries.remove((summariser, last_line))

    def _index_prefixes(
        self, tracked: TrackedCall, scope: Hashable, dialogue: list[Block], written: list[Block]
    ) -> None:
        """Indexes a call by its request, and by its request and reply together."""
        prefixes = _prefixes(dialogue + written)
        for prefix in reversed(prefixes[: len(dialogue) + 1]):
            if alike := self._index.get(hash(("exchange", scope, prefix))):
                if len(alike) > 1 and tracked.parent in alike:  # identical runs are continued one each
                    alike.remove(tracked.parent)
                break
        self._index_by(tracked, "request", scope, tracked.system, prefixes[len(dialogue)])
        if written:
            self._index_by(tracked, "exchange", scope, prefixes[-1])

    def _index_output(
        self, tracked: TrackedCall, call: Call, dialogue: list[Block], written: list[Block]
    ) -> None:
        """Indexes a call by what it wrote, for later requests that repeat only that."""
        if call.id:
            self._index_by(tracked, "id", call.id)
        for before, block in zip([dialogue[-1:], *([block] for block in written)], written, strict=False):
            for anchor in _anchors([*before, block]):
                self._index_by(tracked, "output", _scope(call), anchor)
        for brief in chain.from_iterable(map(_briefs, call.output)):
            self._index_by(tracked, "brief", brief)
        texts = (block.text for block in written if block.kind == "assistant")
        lines = [line.strip() for text in texts for line in text.splitlines()]
        # Clients keep the end of what was written, and may drop the deliberation before it.
        last_line = next((line for line in reversed(lines) if len(line) >= MIN_DISTINCT_TEXT), "")
        if last_line and dialogue and _asks_for_summary(call, dialogue[-1]):
            self._pending_summaries.append((tracked, last_line))
        else:
            self._index_by(tracked, "system", tracked.system)
            self._index_by(tracked, "latest", (_scope(call), tracked.system))
            self._index_by(tracked, "latest", tracked.thread)

    def _index_by(self, tracked: TrackedCall, *key: Hashable) -> None:
        self._index.setdefault(hash(key), []).append(tracked)
        tracked.thread.keys.append(hash(key))

    def _find(self, *key: Hashable) -> TrackedCall | None:
        """Returns the latest call that was indexed by the key."""
        found = self._index.get(hash(key))
        return found[-1] if found else None

    def _forget(self, thread: TrackedThread) -> None:
        del self._threads[thread]
        for key in set(thread.keys):
            if others := [tracked for tracked in self._index.pop(key, ()) if tracked.thread is not thread]:
                self._index[key] = others
        thread.keys.clear()


def _scope(call: Call) -> tuple[str, str]:
    """Returns what two calls must have in common to share a thread."""
    return call.agent, call.thread_id


def _system(call: Call) -> int:
    return hash(tuple(block.text for block in call.blocks if block.kind == "system"))


def dialogue_of(blocks: Iterable[Block]) -> list[Block]:
    """Returns the blocks without what clients change freely: instructions, tools, thinking and chunks."""
    return [block for block in blocks if block.kind not in ("system", "tool_schema", "thinking", "chunk")]


def _opening(dialogue: Sequence[Block]) -> int:
    return _prefixes(dialogue[:1])[-1]


def _size(dialogue: Sequence[Block]) -> int:
    return sum(len(block.text) for block in dialogue)


def _identity(block: Block) -> Hashable:
    """Returns what identifies a block. For a tool call that is its id, as clients reformat arguments."""
    if block.kind == "tool_call" and block.call_id:
        return block.tool, block.call_id
    return block.kind, block.text, block.signature


def _prefixes(blocks: Sequence[Block]) -> list[int]:
    """Returns a hash of the first n blocks, for each n from 0."""
    return list(accumulate(blocks, lambda before, block: hash((before, _identity(block))), initial=0))


def _anchors(blocks: Sequence[Block]) -> list[Hashable]:
    """Returns keys for the last block as a call's output: with the block before it, and alone."""
    block = blocks[-1]
    if block.kind not in ("assistant", "tool_call", "summary"):
        return []
    is_distinct = block.kind == "summary" or block.call_id or len(block.text) >= MIN_DISTINCT_TEXT
    return [tuple(map(_identity, blocks)), *([_identity(block)] if is_distinct else [])]


def _is_unique(output: Block) -> bool:
    return output.kind == "summary" or len(output.call_id) >= MIN_DISTINCT_ID


def _quote(dialogue: Sequence[Block], line: str) -> str:
    return next((block.text for block in dialogue if block.component == "history" and line in block.text), "")


def _asks_for_summary(call: Call, request: Block) -> bool:
    instructions = (block.text[:300] for block in call.blocks if block.kind == "system")
    texts = (request.text, *instructions) if request.kind in ("user", "injected") else ()
    return any("summar" in text.lower() for text in texts)


def _briefs(block: Block) -> list[str]:
    """Returns the texts with which a tool call may have briefed a sub-agent."""
    arguments = arguments_of(block) if block.kind == "tool_call" else None
    values = arguments.values() if isinstance(arguments, dict) else ()
    return [value for value in values if isinstance(value, str)]
