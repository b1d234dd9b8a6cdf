"""Rebuilds each call's window from one thread's chain of lines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.formats.claude_code.calls import LoggedCall
from ctxlab.formats.claude_code.chain import Chain
from ctxlab.formats.claude_code.lines import ClaudeLine
from ctxlab.formats.claude_code.own_calls import OwnCall
from ctxlab.formats.claude_code.requests import Head, is_head
from ctxlab.model import Block, Role, Thread
from ctxlab.wire.anthropic.usage import split_at_last_pass

CLEARED_RESULT = "[Old tool result content cleared]"
LONG_WINDOW = 1_000_000
"""Of a model that is asked for with the suffix [1m]."""
REINJECTED = ("summary", "injected", "note", "tool_schema")
Messages = list[list[Block]]


class ClaudeWindows:
    def __init__(self, chain: Chain, summaries: dict[ClaudeLine, list[OwnCall]], inherited: Messages) -> None:
        """`summaries` are the calls billed for each boundary. A forked sub-agent has `inherited` history."""
        self.chain, self.summaries, self.inherited = chain, summaries, inherited
        self.builder = ThreadBuilder()
        self.after: dict[LoggedCall, Mark] = {}
        self.roots: dict[Head, Mark] = {}
        self.head: Head = ()

    def threads(self, thread_id: str, role: Role) -> list[Thread]:
        """Builds the thread, then one for each call that summarised it."""
        lines = self.chain.lines
        for call in self.chain.calls:
            self._turn(call)
        self._advance(*self.chain.up_to(len(lines) - 1, len(lines)), self.head, {})
        for line in lines:  # a compaction that was rewound before any call followed it
            if line in self.summaries:
                self._summarise(line, [], [])
        return self.builder.threads(thread_id, role=role, starts_midway=self.chain.starts_midway)

    def history_at(self, uuid: str) -> Messages:
        """Returns the window up to a line, without its head. To be asked only after `threads`."""
        index = self.chain.index_of[uuid]
        self._advance(*self.chain.up_to(index, index + 1), self.head, {})
        return self._history()

    def _turn(self, call: LoggedCall) -> None:
        first = call.lines[0]
        parent, news = self.chain.up_to(self.chain.parents[call.start], call.start)
        self._advance(parent, news, first.head, first.shortened or {})
        read, written = split_at_last_pass(call.blocks(), call.billing)
        if read:
            self.builder.add(*read)
        self.builder.turn(
            written,
            time=_request_time(news, first),
            limit=LONG_WINDOW if (first.requested_model or "").lower().endswith("[1m]") else None,
            call_key=call.key(),
            reply_id=first.message_id,
            copied=first.is_copy,
            cache_miss_reason=next(
                (line.cache_miss_reason for line in call.lines if line.cache_miss_reason), ""
            ),
            events=[line.event for line in news if line.event and parent],
            settings=_settings([*news, first]),
            **call.billing._asdict(),
        )
        self.after[call] = self.builder.mark

    def _advance(
        self, parent: LoggedCall | None, news: Sequence[ClaudeLine], head: Head, sent: Mapping[str, str]
    ) -> None:
        """Makes the builder's context that of `parent` and the `news`, under the given head."""
        self.head = parent.lines[0].head if parent else head
        self.builder.mark = self.after[parent] if parent else self._root()
        for at, lines in enumerate(_split_at_compactions(news, follows_call=bool(self.builder.turns))):
            for line in self._compact(lines) if at else lines:
                self._add(line, sent)
        if head != self.head:
            self.head = head
            self.builder.restate([head, *self._history()])
        self._clear(sent)

    def _root(self) -> Mark:
        """Returns the start of a call without a parent. Calls with one head share its blocks."""
        if self.head not in self.roots:
            self.builder.mark = Mark()
            for message in filter(None, (self.head, *self.inherited)):
                self.builder.add(*message)
            self.roots[self.head] = self.builder.mark
        return self.roots[self.head]

    def _history(self) -> Messages:
        return [message for message in self.builder.messages() if not is_head(message[0])]

    def _add(self, line: ClaudeLine, sent: Mapping[str, str]) -> None:
        if line.microcompact_metadata:
            self.builder.clear(set(line.microcompact_metadata.compacted_tool_ids), CLEARED_RESULT)
        elif line.blocks:
            self.builder.add(*(_as_sent(block, sent) for block in line.blocks))

    def _compact(self, lines: Sequence[ClaudeLine]) -> list[ClaudeLine]:
        """Applies the compaction that the lines begin with, and returns those that are no part of it."""
        boundary, builder = lines[0], self.builder
        own = [line for line in lines if _is_reinjected(line)]
        kept = self.chain.preserved(boundary)
        self._summarise(
            boundary, kept, [block for line in own for block in line.blocks if block.kind == "summary"]
        )
        anchor = boundary.preserved.anchor_uuid
        cut = next((at for at, line in enumerate(own, 1) if kept and line.uuid == anchor), len(own))
        before, after = ([block for line in part for block in line.blocks] for part in (own[:cut], own[cut:]))
        builder.restate([self.head, before, *(line.blocks for line in kept)], "compaction")
        # Added apart, or they would be matched with their old copies at the expense of the kept lines.
        mark, first_id = builder.mark, builder.next_id
        builder.add(*after)
        edit = replace(mark.edits[-1], added=(*mark.edits[-1].added, *range(first_id, builder.next_id)))
        builder.mark = mark._replace(edits=(*mark.edits[:-1], edit))
        return [line for line in lines if not _is_reinjected(line)]

    def _summarise(self, boundary: ClaudeLine, kept: Sequence[ClaudeLine], summary: Sequence[Block]) -> None:
        for call in self.summaries.pop(boundary, ()):
            is_shown = any(line.uuid == call.last_shown for line in kept)
            unseen = 0 if is_shown else sum(len(line.blocks) for line in kept)
            shown = _without_last(self.builder.messages(), unseen) if summary else []
            self.builder.summarise(
                [*shown, call.prompt], summary, time=call.time, call_key=call.key, **call.billing._asdict()
            )

    def _clear(self, sent: Mapping[str, str]) -> None:
        """Replaces the results that earlier calls saw whole."""
        by_text: dict[str, set[str]] = defaultdict(set)
        for block in self.builder.window() if sent else ():
            if _as_sent(block, sent) != block:
                by_text[sent[block.call_id]].add(block.call_id)
        for text, call_ids in by_text.items():
            self.builder.clear(call_ids, text)


def _split_at_compactions(lines: Sequence[ClaudeLine], follows_call: bool) -> list[list[ClaudeLine]]:
    """Splits the lines before each compaction. Early logs mark one by its summary alone."""
    runs: list[list[ClaudeLine]] = [[]]
    for line in lines:
        if line.is_boundary or (line.is_compact_summary and follows_call and len(runs) == 1):
            runs.append([])
        runs[-1].append(line)
    return runs


def _is_reinjected(line: ClaudeLine) -> bool:
    """Whether Claude Code injected this line as part of a compaction."""
    return not line.microcompact_metadata and all(block.kind in REINJECTED for block in line.blocks)


def _as_sent(block: Block, sent: Mapping[str, str]) -> Block:
    is_shortened = block.kind == "tool_result" and block.call_id in sent
    return replace(block, text=sent[block.call_id]) if is_shortened else block


def _without_last(messages: Messages, blocks: int) -> Messages:
    while messages and len(messages[-1]) <= blocks:
        blocks -= len(messages.pop())
    return messages


def _settings(lines: Sequence[ClaudeLine]) -> dict[str, object]:
    """Returns the last value that these lines state of each setting that may break the cache."""
    settings: dict[str, object] = {}
    for line in lines:
        stated = {
            "version": line.version,
            "effort": line.effort,
            "mode": line.permission_mode,
            "thinking": line.thinking_metadata,
        }
        settings |= {name: value for name, value in stated.items() if value}
        if line.event == "mode":  # the next user line will name it, but it changed here
            settings["mode"] = None
    return settings


def _request_time(news: Sequence[ClaudeLine], first: ClaudeLine) -> datetime | None:
    """Returns when the request began, from which cache lifetimes run: the time of the line before."""
    return next((line.timestamp for line in reversed(news) if line.timestamp), first.timestamp)
