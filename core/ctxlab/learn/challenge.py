"""The challenge: bring a session under a budget and a price, and miss nothing."""

from typing import NamedTuple

from ctxlab.replay.results import Outcome
from ctxlab.text import money, size

SAMPLE = "sample-coding"
PEAK = 55_000
PRICE = 0.80
HINTS = {
    "Hint": "Edits made as a result enters leave the cache alone. The end of an output often matters as much "
    "as its start.",
    "Second hint": "A cache lasts five minutes, and this agent pauses for longer. One that lasts an hour "
    "costs more to write, but survives the pauses. It is under “Model, cache and logged edits”, at the foot "
    "of the form.",
}


class Goal(NamedTuple):
    name: str
    reached: str
    target: str
    is_met: bool


def score(outcome: Outcome) -> list[Goal]:
    """Checks each goal. Misses are counted as if summaries kept nothing, and cost includes re-fetching."""
    totals, cost = outcome.totals, outcome.totals.full_cost_usd
    lost = (
        "System prompt"
        if totals.cut_system_prompt_turns
        else f"{totals.misses + totals.unloaded_tool_calls:,}"
    )
    return [
        Goal(
            "Peak window",
            size(totals.peak_prompt_tokens),
            f"at most {size(PEAK)}",
            totals.peak_prompt_tokens <= PEAK,
        ),
        Goal("Cost", money(cost), f"at most {money(PRICE)}", cost is not None and round(cost, 2) <= PRICE),
        Goal("Values or tools missing", lost, "none", not (totals.misses or totals.essential_losses)),
        Goal(
            "Model", "changed" if outcome.policy.model else "as logged", "as logged", not outcome.policy.model
        ),
    ]
