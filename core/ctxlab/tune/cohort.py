"""Sessions packed for workers, each with a fingerprint of all that its scores depend on."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import zstandard

from ctxlab.errors import CtxlabError
from ctxlab.model import Session
from ctxlab.names import agent_name
from ctxlab.prices import Prices
from ctxlab.prices.notes import PriceNote, model_uses, price_notes
from ctxlab.workers import code_version

ENGINE = (
    *("assembler/**/*.py", "assembler/**/*.toml", "assembler/*.txt", "replay/*.py", "prices/*.py"),
    *("ranking/*.py", "tune/replaying.py", "tune/references.py"),
    *("model.py", "names.py", "providers.py", "tool_calls.py"),
)


def engine_version() -> str:
    """Hashes the code that decides a score, so that any change to it invalidates saved scores."""
    return code_version(*ENGINE)


@dataclass(frozen=True)
class PackedSession:
    """All that a worker needs to replay one session. Two are equal if they would score alike."""

    fingerprint: str
    id: str = field(compare=False)
    title: str = field(compare=False)
    project: str = field(compare=False)
    turns: int = field(compare=False)
    models: frozenset[str] = field(compare=False)
    """The main thread's models."""
    is_estimated: bool = field(compare=False)
    packed: bytes = field(compare=False, repr=False)
    prices: Prices = field(compare=False)
    engine: str = field(compare=False)
    price_notes: tuple[PriceNote, ...] = field(compare=False)
    agent: str = field(compare=False)
    format: str = field(compare=False)
    was_edited: bool = field(compare=False)
    """Whether a policy edited it while it was recorded."""

    @classmethod
    def of(cls, session: Session, prices: Prices) -> "PackedSession":
        content = msgspec.msgpack.encode(msgspec.structs.replace(session, labels={}))  # no score uses them
        turns = [turn for thread in session.threads for turn in thread.turns]
        own = prices.for_session(session)
        # The prices that apply, not the overrides: the price table changes too, and so does today's date.
        terms = {
            repr((turn.model, own.pricing_of(turn, call), own.limits(turn.model)))
            for turn in turns
            for call in (None, *turn.side_calls)
        }
        overridden = sorted(
            {turn.model for turn in turns}
            & {name for name, override in prices.overrides.items() if override.window}
        )
        facts = f"{engine_version()} {sorted(terms)} {overridden}"
        return cls(
            fingerprint=hashlib.sha256(content + facts.encode()).hexdigest()[:32],
            id=session.id,
            title=session.title,
            project=session.project,
            turns=len(session.main.turns),
            models=frozenset(turn.model for turn in session.main.turns),
            is_estimated=session.estimated,
            packed=zstandard.compress(content),
            prices=prices,
            engine=engine_version(),
            price_notes=tuple(price_notes(own, model_uses(session.threads))),
            agent=agent_name(session.agent, session.format),
            format=session.format,
            was_edited=session.main.was_edited,
        )

    def unpacked(self) -> Session:
        return msgspec.msgpack.decode(zstandard.decompress(self.packed), type=Session)


@dataclass(frozen=True)
class Cohort:
    """The sessions to tune on."""

    sessions: list[PackedSession]
    left_out: dict[str, str]
    """The reason for each session that cannot be tuned on, by id."""

    @classmethod
    def of(cls, sessions: Iterable[Session], prices: Prices) -> "Cohort":
        packed, left_out = {}, {}
        for session in sessions:
            if reason := _reason_to_leave_out(session, prices):
                left_out[session.id] = reason
            else:
                packed[session.id] = PackedSession.of(session, prices)
        cohort = cls([packed[name] for name in sorted(packed)], left_out)
        if not packed:
            raise CtxlabError(" ".join(["There is no session to tune on.", *cohort.notes]))
        return cohort

    @property
    def agent(self) -> str:
        """The name of the agent that ran the most sessions."""
        return Counter(session.agent for session in self.sessions).most_common(1)[0][0]

    @property
    def notes(self) -> list[str]:
        reasons = dict.fromkeys(self.left_out.values())
        names = {
            reason: [name for name, cause in self.left_out.items() if cause == reason] for reason in reasons
        }
        left_out = [f"Left out {', '.join(ids)}: {reason}." for reason, ids in names.items()]
        partial = ["Costs are at least those shown: unpriced calls are left out."] * self.cost_is_partial
        return [*left_out, *(note.text for note in self.price_notes), *partial]

    @property
    def price_notes(self) -> list[PriceNote]:
        return list(dict.fromkeys(note for session in self.sessions for note in session.price_notes))

    @property
    def cost_is_partial(self) -> bool:
        return any(note.kind in ("unpriced", "unknown_fee") for note in self.price_notes)


def _reason_to_leave_out(session: Session, prices: Prices) -> str:
    owned = [turn for thread in session.threads for turn in thread.turns if not turn.inherited]
    if not owned:
        return "every call is billed in another session"
    # Without the cache counts, the bill that a saving is measured against is too high.
    if gap := next((gap for gap in session.gaps if gap.missing in ("content", "cache")), None):
        return gap.message.removesuffix(".")
    # A sub-agent may be unpriced, but savings on the main thread are what tuning is for.
    own, main = prices.for_session(session), [turn for turn in session.main.turns if not turn.inherited]
    unpriced = sorted(
        {turn.model or "an unnamed model" for turn in main or owned if not own.pricing_of(turn)}
    )
    return f"{' and '.join(unpriced)} is unpriced" if unpriced else ""
