"""A limit on the rise in cost, for a CI job to enforce."""

from collections.abc import Iterator

from ctxlab.audit.thresholds import Breach
from ctxlab.compare.results import Comparison
from ctxlab.compare.wording import interval_of
from ctxlab.text import signed


def breaches(comparison: Comparison, max_increase: float) -> Iterator[Breach]:
    """Yields each group that is past the limit, by its estimate. A cost that is partly unknown always is."""
    baseline = comparison.groups[0]
    for group in comparison.groups:
        name, cost = f"{comparison.by}={group.label}", group.cost
        if group.cost_is_partial:
            yield Breach("max-increase", f"The cost of {name} is not known in full.")
        elif cost.change is not None and cost.change > max_increase:
            change = f"{signed(cost.change)} (95% interval: {interval_of(cost)})"
            limit = f"the limit is {signed(max_increase)}"
            yield Breach("max-increase", f"Cost per session of {name}: {change}; {limit}.")
        elif baseline.cost.value == 0 and cost.value:
            yield Breach("max-increase", f"The baseline cost nothing, and {name} did.")


def may_exceed(comparison: Comparison, max_increase: float) -> bool:
    """Whether any group's interval reaches past the limit, or it has none."""
    return any(group.cost.high is None or group.cost.high > max_increase for group in comparison.groups[1:])
