"""What an audit gives. Only the fields that say so may quote the log, so that the rest can be shared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ctxlab.assembler.policy import Policy
from ctxlab.model import Component, Gap

Concern = Literal["quality", "cost"]
Status = Literal["pass", "fail", "unknown"]
Basis = Literal["expiry", "stated", "seen", "likely", "none"]


@dataclass(frozen=True)
class Occurrence:
    turn: int
    block: int | None
    note: str
    """May quote the log."""
    tokens: int
    cost_usd: float | None
    cause: str = ""
    text: str = ""
    """What to look at in the block. Quotes the log."""


@dataclass(frozen=True)
class Difference:
    """Where a prompt first differs from the one before."""

    block: int
    component: Component
    offset_tokens: int
    """Tokens before the block."""
    before: str
    """Quotes the log, around the first character that differs. Empty for an inserted block."""
    after: str
    """Likewise. Empty for a removed block."""


@dataclass(frozen=True)
class CacheRewrite:
    """Tokens that were cached, stayed in the prompt, and were paid for again."""

    turn: int
    tokens: int
    cost_usd: float | None
    """What they cost, less what reading them would have."""
    cause: str
    """A key of `causes.CAUSES`."""
    basis: Basis
    """How the cause is known: from the times, from the provider, from a change that the log shows, or only
    from an event that came just before."""
    note: str
    advice: str
    stated_reason: str = ""
    """The provider's own word, even where that names no cause. Quotes the log."""
    difference: Difference | None = None


class CauseTotal(NamedTuple):
    cause: str
    turns: int
    tokens: int
    cost_usd: float | None
    advice: str


@dataclass(frozen=True)
class Fix:
    """A policy, with what replaying the whole session under it showed."""

    label: str
    policy: Policy
    """May quote the log: a tool's name, a text to pin."""
    effect: str
    saving_usd: float | None
    """With re-fetching counted. Negative if the bill rises, and None if a model is unpriced."""
    misses: int
    is_saving: bool
    warnings: tuple[str, ...] = ()
    is_lossless: bool = False
    """It changes only how the prompt is cached, so the model reads what it read before."""


@dataclass(frozen=True)
class Finding:
    rule: str
    title: str
    concern: Concern
    """What is at stake: the agent's answers, or only the bill."""
    message: str
    """`summary`, then the names and values concerned. May quote the log."""
    summary: str
    evidence: str
    thread: str
    turn: int
    """The one to look at first."""
    turns: tuple[int, ...]
    blocks: tuple[int, ...]
    """Ids, the one to look at first leading."""
    tokens: int
    """Prompt tokens at stake, summed over the turns that carried them."""
    cost_usd: float | None
    """What those tokens cost. Findings overlap, so their costs do not add up."""
    stake: str
    """What the two figures measure, as words that follow them: "$4.12 to carry the copies"."""
    occurrences: tuple[Occurrence, ...]
    advice: str
    fix: Fix | None
    tried: tuple[Fix, ...] = ()
    """Every policy that was simulated, whether or not it is offered."""


@dataclass(frozen=True)
class Practice:
    id: str
    name: str
    status: Status
    evidence: str
    turn: int | None = None


@dataclass(frozen=True)
class Audit:
    findings: tuple[Finding, ...]
    """The most at stake first."""
    checklist: tuple[Practice, ...]
    usable_window: int
    bill: str = ""
    """One sentence on what the thread's cost went on."""
    minor: tuple[Finding, ...] = ()
    """Cost findings too small to rank. No fix is simulated for them."""
    cache_rewrites: tuple[CacheRewrite, ...] = ()
    """The occurrences of the `cache-miss` finding, each with its cause."""
    gaps: tuple[Gap, ...] = ()
    """What the session's log lacks."""
    unchecked: tuple[str, ...] = ()
    """The rules that were not run, because they depend on one of the `gaps`."""

    @property
    def not_checked(self) -> str:
        return f"Not checked, as the log lacks what they need: {', '.join(self.unchecked)}."

    @property
    def incomplete(self) -> str:
        """Why some rules were not run, or nothing if all were."""
        return why_incomplete(self.gaps)

    @property
    def lossless_first(self) -> list[Finding]:
        """The findings in the order in which to act on them: those whose fix loses nothing, then the rest."""
        return sorted(self.findings, key=lambda finding: not (finding.fix and finding.fix.is_lossless))


def why_incomplete(gaps: Iterable[Gap]) -> str:
    """Explains the gaps that an audit depends on. Empty if there are none."""
    return " ".join(gap.message for gap in gaps if gap.missing != "other")
