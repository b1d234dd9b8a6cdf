"""Simulates the prompt cache as providers document it: entries at breakpoints, found by lookback."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from operator import attrgetter

from ctxlab.assembler.policy import Breakpoint, Cache
from ctxlab.assembler.window import HEAD_KINDS, POSITION, Entry, Window
from ctxlab.model import Thread, Turn, Usage
from ctxlab.providers import HOUR, CacheRules, traits

SECONDS = {"5m": 300, "30m": 1800, "1h": HOUR, "12h": 12 * HOUR, "24h": 24 * HOUR}
RUNS = ("tool_call", "tool_result")
"""The kinds of which adjacent blocks count as one position in a lookback."""
MAX_BREAKPOINTS = 4
USUAL_READS_PER_REWRITE = (1.25 - 0.1) / 0.1
"""How many reads of a token cost as much as writing it again, on most models that charge for writes."""
NEVER = [-math.inf]
"""The expiry of a prefix that was never cached."""
IDENTITY, TOKENS = attrgetter("identity"), attrgetter("tokens")
Prefix = tuple[int, int]
"""The identity and tokens of the start of a window."""


@dataclass(frozen=True)
class CacheSettings:
    breakpoints: tuple[Breakpoint, ...] = ("system", "last")
    lifetime: int | None = None
    """In seconds. None means the provider's default."""
    head_tokens: int | None = None
    """Where the system breakpoint lies within unlogged overhead, if not at its end."""
    shared_tokens: int = 0
    """A prefix that the agent's other sessions keep warm."""
    head_lifetime: int | None = None
    """For the tools and system breakpoints. Never shorter than `lifetime`, as providers require."""
    ttl_overruns: Mapping[datetime, float] = field(default_factory=dict)
    """For each logged hit on an entry that should have expired, by its time: the seconds past expiry."""
    reports_writes: bool = True
    """False behind a gateway that reports cache reads, but counts writes as plain input."""

    @classmethod
    def from_log(cls, thread: Thread, turns: Sequence[Turn]) -> "CacheSettings":
        """Infers the settings from the usage of these turns, which must include the first.

        Logs do not state them. A replay passes every turn, and so looks ahead for the client's configuration
        and for entries that outlived their lifetime. Both sides of a what-if get the same settings.
        """
        usages = [turn.usage for turn in turns if turn.usage]
        if thread.total_usage:
            return cls(breakpoints=())  # such a total is shared out as uncached input
        if not usages:
            return cls()
        rules = traits(turns[0].model).cache
        could_cache = [usage for usage in usages if usage.prompt >= rules.minimum]
        if rules.lookback and could_cache and all(usage.input == usage.prompt for usage in could_cache):
            return cls(breakpoints=())
        opening = [block for block in thread.window(1) if block.kind in HEAD_KINDS]
        head = sum(block.tokens for block in opening)
        is_unlogged = any(block.kind == "overhead" for block in opening)
        within_head = [usage.cache_read for usage in usages if 0 < usage.cache_read <= head]
        hourly = Counter(usage.cache_write_1h > 0 for usage in usages if usage.cache_write)
        lifetime = HOUR if hourly[True] > hourly[False] else None
        return cls(
            lifetime=lifetime,
            ttl_overruns=dict(_ttl_overruns(turns, rules.granted(lifetime), head)),
            head_tokens=max(within_head) if within_head and is_unlogged else None,
            shared_tokens=usages[0].cache_read if usages[0].cache_read <= head else 0,
            reports_writes=not _hides_writes(usages, rules),
        )

    def changed_by(self, cache: Cache) -> "CacheSettings":
        return replace(
            self,
            breakpoints=self.breakpoints if cache.breakpoints is None else cache.breakpoints,
            lifetime=SECONDS[cache.lifetime] if cache.lifetime else self.lifetime,
            head_lifetime=SECONDS[cache.head_lifetime] if cache.head_lifetime else self.head_lifetime,
        )


def _hides_writes(usages: Sequence[Usage], rules: CacheRules) -> bool:
    """Whether the cache was read, yet input that was long enough to cache was never billed as a write."""
    return (
        any(usage.cache_read for usage in usages)
        and any(usage.input >= rules.minimum for usage in usages)
        and not any(usage.cache_write for usage in usages)
    )


def _ttl_overruns(turns: Sequence[Turn], lifetime: int, head: int) -> Iterator[tuple[datetime, float]]:
    for before, turn in pairwise(turns):
        if before.time and turn.time and before.usage and turn.usage:
            late = turn.time.timestamp() - before.time.timestamp() - lifetime
            if late > 0 and turn.usage.cache_read > max(head, before.usage.prompt / 2):
                yield turn.time, late


def _prefixes_ending_at(window: Window, ends: Iterable[Entry]) -> list[Prefix]:
    prefixes, entries = [], window.entries
    for end in ends:
        later = entries[entries.index(end, bisect_left(entries, end.position, key=POSITION)) + 1 :]
        prefixes.append((window.identity - sum(map(IDENTITY, later)), window.total - sum(map(TOKENS, later))))
    return prefixes


class PromptCache:
    """One thread's cache entries. Times are seconds on the log's clock."""

    def __init__(self, settings: CacheSettings) -> None:
        self.settings = settings
        self._expiries: dict[str, dict[int, list[float]]] = {}
        """By model and prefix identity. Prefixes that expire together share one list."""
        self._last_used: dict[str, float] = {}
        self._first_head: tuple[str, int] | None = None
        self._inner = {name for name in settings.breakpoints if name in ("summary", "request", "previous")}
        self._spare_breakpoints = max(0, MAX_BREAKPOINTS - len(settings.breakpoints))
        self._previous: Entry | None = None
        self._carriers: set[int] = set()
        """Blocks that have carried a breakpoint, where the provider counts those."""

    def is_cold(self, model: str, now: float) -> bool:
        lifetime = traits(model).cache.granted(self.settings.lifetime)
        return bool(self._last_used) and now - self._last_used.get(model, -math.inf) > lifetime

    def rewrite_factor(self, model: str) -> float:
        """Returns what a rewrite costs, in reads, on this model and lifetime, against the usual price."""
        rules = traits(model).cache
        read, write, long_write = rules.factors
        if write == 1:
            return 1  # where writes are not charged, the read factor is often unknown
        price = long_write if rules.granted(self.settings.lifetime) >= HOUR else write
        return (price - read) / read / USUAL_READS_PER_REWRITE

    def call(self, window: Window, model: str, now: float, output: int = 0, writes: bool = True) -> Usage:
        """Bills one request on the window, and leaves the entries that it would leave."""
        settings, rules = self.settings, traits(model).cache
        if not settings.breakpoints:
            return Usage(window.total, output=output)
        expiries = self._expiries.setdefault(model, {})
        lifetime = rules.granted(settings.lifetime)
        heads = self._head_prefixes(window)
        hit, marked = self._search(window, rules, expiries, now)
        if hit is None:
            hit = next((head for head in heads if expiries.get(head[0], NEVER)[0] >= now), None)
        read = hit[1] if hit else 0
        # The agent's other sessions keep the head warm, while it is the one that the thread began with.
        self._first_head = self._first_head or (model, heads[0][0] if heads else 0)
        if heads and self._first_head == (model, heads[0][0]):
            read = max(read, min(settings.shared_tokens, heads[0][1]))
        # Where every prefix is cached, a hit renews all that were written with it, through their shared list.
        expiry = expiries[hit[0]] if hit and rules.step else [0.0]
        expiry[0] = now + lifetime
        head_lifetime = (
            max(lifetime, rules.granted(settings.head_lifetime)) if settings.head_lifetime else lifetime
        )
        head_expiry = expiry if head_lifetime == lifetime else [now + head_lifetime]
        if hit:
            expiries[hit[0]] = max(expiry, expiries[hit[0]])
        cached = long_lived = read
        for prefixes, until in ((marked, expiry), (heads, head_expiry)) if writes else ():
            for identity, tokens in prefixes:
                if tokens >= rules.minimum:
                    expiries[identity] = until
                    cached = max(cached, tokens)
                    if (lifetime if until is expiry else head_lifetime) >= HOUR:
                        long_lived = max(long_lived, tokens)
        if writes:
            self._last_used[model] = now
            self._previous = window.entries[-1] if window.entries else None
        if rules.step:
            read -= read % rules.step
        # A longer lifetime is never free, even where the log shows no price for the usual one.
        if rules.step or not (settings.reports_writes or long_lived > read):
            return Usage(window.total - read, 0, read, output)
        return Usage(window.total - cached, cached - read, read, output, long_lived - read)

    def _head_prefixes(self, window: Window) -> list[Prefix]:
        """Returns the system and tools prefixes, longest first. Providers always put the tools first."""
        identity = tokens = tools_identity = tools_tokens = 0
        for entry in window.head():
            # Overhead that changes size does so in its reminders, which come after the breakpoint.
            identity += 1 if entry.block.kind == "overhead" and self.settings.head_tokens else entry.identity
            tokens += entry.tokens
            if entry.component == "tools":
                tools_identity, tools_tokens = tools_identity + entry.identity, tools_tokens + entry.tokens
        prefixes = []
        if tokens and "system" in self.settings.breakpoints:
            size = min(tokens, self.settings.head_tokens or tokens)
            prefixes.append((identity, size))
        if tools_tokens and "tools" in self.settings.breakpoints:
            prefixes.append((tools_identity, tools_tokens))
        return prefixes

    def _search(
        self, window: Window, rules: CacheRules, expiries: dict[int, list[float]], now: float
    ) -> tuple[Prefix | None, list[Prefix]]:
        """Walks back from the end. Returns the longest live prefix within reach, and those to write."""
        pending = self._marked_entries(window)
        if rules.searched:
            self._carriers.update(entry.block.id for entry in pending)
        identity, tokens = window.identity, window.total
        hit, marked = None, []
        reach, later_kind = math.inf if rules.step else 0, ""
        for entry in reversed(window.entries):
            kind = entry.block.kind if entry.block.answers is None else "tool_result"
            if entry in pending:
                pending.discard(entry)
                marked.append((identity, tokens))
                reach = rules.lookback or (reach - 1 if marked[1:] else rules.searched or math.inf)
            elif rules.searched:
                reach -= entry.block.id in self._carriers
            elif later_kind != "residual" and not (kind == later_kind and kind in RUNS):
                reach -= 1
            if hit is None and reach > 0:
                if expiries.get(identity, NEVER)[0] >= now:
                    hit = identity, tokens
                elif rules.step:
                    marked.append((identity, tokens))
            if hit or (not pending and reach <= 0):
                break
            identity, tokens, later_kind = identity - entry.identity, tokens - entry.tokens, kind
        return hit, marked + _prefixes_ending_at(window, pending) if pending else marked

    def _marked_entries(self, window: Window) -> set[Entry]:
        """Returns the entries that carry a breakpoint, other than the head's."""
        marked = set()
        for entry in reversed(window.entries) if "last" in self.settings.breakpoints else ():
            if entry.block.kind != "thinking":  # which cannot carry a breakpoint
                marked.add(entry)
                break
        for name in self._inner:
            if name == "summary":
                inner = window.lanes["memory"][-1] if window.lanes["memory"] else None
            elif name == "request":
                inner = window.current_request()
            else:
                inner = self._previous and window.by_id.get(self._previous.block.id)
            if inner:
                marked.add(inner)
        for block in window.settled[::-1][: self._spare_breakpoints]:
            if settled := window.by_id.get(block):
                marked.add(settled)
        return marked
