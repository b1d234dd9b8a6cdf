"""Real summaries in place of the stand-ins: recalled from the store, or written by a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import Data, policy_data, validated
from ctxlab.assembler.summaries import SUMMARY_PROMPT
from ctxlab.assembler.window import Entry
from ctxlab.errors import CtxlabError
from ctxlab.live.client import ModelClient
from ctxlab.live.cost_estimate import max_usage
from ctxlab.model import Block, Usage
from ctxlab.replay import Replayer
from ctxlab.replay.results import Outcome
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import SummaryCache, SummaryRequest
from ctxlab.store import Store
from ctxlab.store.summaries import StoredSummary, save_summaries, written_summaries
from ctxlab.tokens.counting import count_tokens
from ctxlab.wire.protocols import ANTHROPIC, api_named
from ctxlab.wire.types import Api, Json

Write = Callable[[SummaryRequest], StoredSummary | None]


@dataclass(frozen=True)
class SummaryFold:
    """A summary in a replay, and where it was made."""

    thread: str
    turn: int
    entry: Entry

    @property
    def is_written(self) -> bool:
        return self.entry.state != "stand-in"


def folds(outcome: Outcome) -> Iterator[SummaryFold]:
    seen: set[Entry] = set()  # a summary that is set aside for a sub-agent's errand is added again
    for turn in (turn for result in outcome.threads for turn in result.turns):
        for change in turn.assembly.changes:
            if not change.before and (entry := change.entry).covers and entry not in seen:
                seen.add(entry)
                yield SummaryFold(turn.thread, turn.number, entry)


def replay_with(
    replayer: Replayer, policy: Policy, summaries: Iterable[StoredSummary], write: Write | None = None
) -> tuple[Outcome, list[StoredSummary]]:
    """Replays with whichever of the summaries fit. Returns the outcome, and the summaries that it used.

    Of two for one input, the later is used. Without `write`, a stand-in stays wherever none fits.
    """
    by_input, used = {summary.input: summary for summary in summaries}, []
    if not by_input and not write:
        return replayer.replay(policy).result, []
    cache = SummaryCache(Block("summary", summary.text, source=key) for key, summary in by_input.items())

    def summarise(entries: Sequence[Entry], tokens: int, model: str) -> Block | None:
        if any(entry.state == "stand-in" for entry in entries):
            return None  # none is ever written from a stand-in, so there is no need to look
        if not tokens or not _has_text(entries):
            return Block("summary", tokens=tokens)  # the log has no text to make one from
        request = SummaryRequest.of(entries, tokens)
        if request.key not in cache and write and (written := write(request)):
            by_input[request.key] = written
            cache.add(request.key, written.text)
        if not (block := cache.get(request, Sizer(model))):
            return None
        used.append(by_input[request.key])
        return replace(block, source="")  # a source would change the key of the summary that quotes this one

    return replayer.replay(policy, summarise).result, used


def in_use(summaries: Sequence[StoredSummary]) -> list[str]:
    """Returns a note if a replay used stored summaries."""
    said = f"Stored summaries that a model wrote take the place of stand-ins: {len(summaries):,}."
    return [said] if summaries else []


class SummarySettings(Struct, frozen=True, tag="summaries"):
    policy: Data
    model: str
    prompt: str
    until: tuple[str, int] | None
    api: str = ANTHROPIC.name

    @property
    def title(self) -> str:
        return "Summaries" + ", own prompt" * (self.prompt != SUMMARY_PROMPT)

    def plan(self, replayer: Replayer, store: Store) -> "Summarising":
        policy, api = validated(self.policy), api_named(self.api)
        return Summarising(replayer, policy, store, self.model, self.prompt, self.until, api)


class WrittenSummary(Struct, frozen=True, tag="summary"):
    """A run's record of a summary. Replays read the summary cache, and never this."""

    key: str
    text: str


@dataclass(frozen=True)
class Summarising:
    """Writes what a policy lacks, in order: each summary is part of the next one's input."""

    replayer: Replayer
    policy: Policy
    store: Store
    model: str
    prompt: str = SUMMARY_PROMPT
    until: tuple[str, int] | None = None
    """A thread and a turn. Only the summaries made there by then are written."""
    api: Api = ANTHROPIC

    @property
    def settings(self) -> SummarySettings:
        return SummarySettings(policy_data(self.policy), self.model, self.prompt, self.until, self.api.name)

    def cached(self) -> list[StoredSummary]:
        stored = written_summaries(self.store, self.replayer.session.id)
        return [summary for summary in stored if (summary.model, summary.prompt) == (self.model, self.prompt)]

    def params(self, request: SummaryRequest) -> Json:
        return request.params(self.model, self.prompt, self.api)

    def wanted(self) -> Iterator[Json]:
        """Yields the requests still to be sent. Later ones hold a stand-in where a real summary will be."""
        return map(self.params, self._missing())

    def _missing(self) -> Iterator[SummaryRequest]:
        outcome, _ = replay_with(self.replayer, self.policy, self.cached(), lambda *_: None)
        for fold in folds(outcome):
            is_due = not self.until or (fold.thread == self.until[0] and fold.turn <= self.until[1])
            if is_due and not fold.is_written and fold.entry.tokens and _has_text(fold.entry.covers):
                yield SummaryRequest.of(fold.entry.covers, fold.entry.tokens)

    def calls(self) -> list[Usage]:
        return [max_usage(params, self.api) for params in self.wanted()]

    def carry_out(self, client: ModelClient, keep: Callable[[WrittenSummary], object]) -> None:
        session = self.replayer.session.id

        def write(request: SummaryRequest) -> StoredSummary | None:
            if self.until and request not in self._missing():
                return None
            answer = client.send(self.params(request))
            text, failure = answer.text.strip(), answer.failure
            # One that is too long already would have lost its end anyway.
            if failure and not (failure.kind == "cut off" and count_tokens(text) >= request.tokens):
                raise failure.as_error()
            if not text:
                raise CtxlabError("The model wrote an empty summary.")
            written = StoredSummary(self.model, self.prompt, request.key, text)
            save_summaries(self.store, session, [written])
            keep(WrittenSummary(request.key, text))
            return written

        _, used = replay_with(self.replayer, self.policy, self.cached(), write)
        save_summaries(self.store, session, used)  # so that the cached ones, too, are preferred from now on


def _has_text(entries: Sequence[Entry]) -> bool:
    return any(entry.block.kind != "thinking" and entry.block.component != "unlogged" for entry in entries)
