"""Limits on a session, for a CI job to enforce."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ctxlab.audit.checklist import PRACTICES
from ctxlab.audit.findings import Audit, why_incomplete
from ctxlab.audit.results import SavedAudit
from ctxlab.audit.rules import RULES
from ctxlab.errors import CtxlabError
from ctxlab.replay import Totals
from ctxlab.store.queries import Summary
from ctxlab.text import money

ANY = "any"


@dataclass(frozen=True)
class Breach:
    threshold: str
    message: str


@dataclass(frozen=True)
class Thresholds:
    max_cost: float | None = None
    max_peak: int | None = None
    """`max_cost` and `max_peak` apply to the whole session, and the rest to the audited thread."""
    max_finding_cost: float | None = None
    rules: Collection[str] = ()
    practices: Collection[str] = ()

    def __post_init__(self) -> None:
        """Rejects unknown names and invalid limits, which would let every session pass."""
        known = {"rule": [rule.id for rule in RULES], "practice": list(PRACTICES)}
        for noun, names in (("rule", self.rules), ("practice", self.practices)):
            if unknown := [name for name in names if name not in (ANY, *known[noun])]:
                raise CtxlabError(f"{unknown[0]} is not a {noun}. Valid: {', '.join([ANY, *known[noun]])}.")
        if any(limit is not None and not limit >= 0 for limit in (self.max_cost, self.max_finding_cost)):
            raise CtxlabError("A limit on cost must be a number of dollars, 0 or more.")

    def __bool__(self) -> bool:
        limits = self.max_cost, self.max_peak, self.max_finding_cost
        return bool(self.rules or self.practices) or any(limit is not None for limit in limits)

    def breaches(self, audit: Audit | SavedAudit, totals: Totals | Summary) -> Iterator[Breach]:
        """Yields each limit that is exceeded. A cost that is even partly unknown exceeds any limit."""
        if _exceeds(None if totals.cost_is_partial else totals.cost_usd, self.max_cost):
            cost = money(totals.cost_usd, at_least=totals.cost_is_partial)
            yield Breach("max-cost", f"Cost: {cost}; the limit is {money(self.max_cost)}.")
        if _exceeds(totals.peak_prompt_tokens, self.max_peak):
            peak = f"{totals.peak_prompt_tokens:,}"
            yield Breach("max-peak", f"The prompt peaked at {peak} tokens; the limit is {self.max_peak:,}.")
        yield from self._unproven(audit)
        for finding in audit.findings:
            if {ANY, finding.rule} & set(self.rules):
                yield Breach("fail-on", f"{finding.rule}: {finding.summary}")
            if _exceeds(finding.cost_usd, self.max_finding_cost):
                amounts = f"{money(finding.cost_usd)} at stake; the limit is {money(self.max_finding_cost)}"
                yield Breach("max-finding-cost", f"{finding.rule}: {amounts}.")
        for practice in audit.checklist:
            if practice.status == "fail" and {ANY, practice.id} & set(self.practices):
                yield Breach("fail-on-practice", f"{practice.id}: {practice.evidence}")

    def _unproven(self, audit: Audit | SavedAudit) -> Iterator[Breach]:
        """Yields each limit that cannot pass, because it depends on something that the log lacks."""
        missing = {gap.missing for gap in audit.gaps}
        unproven = {
            "max-cost": self.max_cost is not None and "usage" in missing,
            "max-peak": self.max_peak is not None and "usage" in missing,
            "fail-on": audit.unchecked and {ANY, *audit.unchecked} & set(self.rules),
            "max-finding-cost": self.max_finding_cost is not None and audit.unchecked,
            "fail-on-practice": self.practices and missing & {"content", "usage"},
        }
        for threshold in filter(unproven.get, unproven):
            yield Breach(threshold, f"It cannot be checked on this log. {why_incomplete(audit.gaps)}")


def _exceeds(amount: float | None, limit: float | None) -> bool:
    return limit is not None and (amount is None or amount > limit)
