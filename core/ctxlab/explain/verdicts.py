"""Writes a replay's verdict, warnings and caveats."""

from ctxlab.model import Session
from ctxlab.prices import Prices
from ctxlab.replay.fidelity import output_stubs
from ctxlab.replay.results import Totals
from ctxlab.replay.savings import NOTICEABLE, break_even_turns, cost_change
from ctxlab.text import counted, money, percent, size

ASSUMPTION = "Replay assumes that the agent would have acted as it did in the log."
BASELINE = "The log counts as missing nothing, because its bill already includes any re-reading."
CACHE_SETTINGS = "The cache's settings are inferred from the whole log, unless the policy sets them."
NO_CONTENT = "Cannot tell: the log lacks content, so no policy is replayed on it."
THRASHING = 0.5


def miss_range(totals: Totals) -> str:
    best, worst = totals.misses_at_best, totals.misses
    return f"{worst:,}" if best == worst else f"{best:,} to {worst:,}"


def full_cost(totals: Totals) -> str:
    return money(totals.full_cost_usd, at_least=bool(totals.unpriced_calls))


def break_even_sentence(more_turns: int, turns: int) -> str:
    share = percent(more_turns / turns)
    return f"The saving is gone if the agent takes {counted(more_turns, 'more turn')} ({share})."


def verdict(baseline: Totals, result: Totals) -> str:
    """Sums up cost, peak and missing values. If the agent could not have run, it says that first."""
    if result == baseline and baseline.turns_without_content:
        return NO_CONTENT
    if result == baseline:
        return "No difference from the log."
    peak, was = size(result.peak_prompt_tokens), size(baseline.peak_prompt_tokens)
    window = f"peak still {peak}" if peak == was else f"peak {peak} instead of {was}"
    if result.infeasible_turns > baseline.infeasible_turns:
        turns = counted(result.infeasible_turns, "turn")
        return f"It could not run: {turns} would not fit in the model's window ({window})."
    outcome = f"{_cost(baseline, result)}, {window}; {_missing(result)}."
    if result.essential_losses:
        return f"It would break the agent: {essentials_lost(result)}. {outcome}"
    change = cost_change(baseline, result)
    if change is not None and change <= -NOTICEABLE and (more := break_even_turns(baseline, result)):
        return f"{outcome} {break_even_sentence(more, result.turns)}"
    return outcome


def essentials_lost(totals: Totals) -> str:
    """Describes the system prompt and tool schemas that a policy cut. Empty if it cut neither."""
    turns, calls = totals.cut_system_prompt_turns, totals.unloaded_tool_calls
    clauses = [f"the system prompt is cut on {counted(turns, 'turn')}"] * bool(turns)
    clauses += [f"the tool's schema is missing for {counted(calls, 'call')}"] * bool(calls)
    return ", and ".join(clauses)


def _cost(baseline: Totals, result: Totals) -> str:
    change = cost_change(baseline, result)
    if change is None:
        return "Cost unknown"
    if abs(change) < NOTICEABLE:
        cost = "About the same cost"
    elif change >= 1:
        cost = f"{1 + change:.1f}× the cost"
    else:
        cost = f"{percent(abs(change))} {'more expensive' if change > 0 else 'cheaper'}"
    return cost + " on the priced calls" * result.cost_is_partial


def _missing(totals: Totals) -> str:
    if not totals.needs:
        return "no tool call reuses a value, so the log has no evidence of what is lost"
    bound = "up to " if totals.misses_at_best < totals.misses else ""
    count = f"{totals.misses:,}" if totals.misses else "none"
    return f"{bound}{count} of {totals.needs:,} later-used values would have been missing"


def warnings(baseline: Totals, result: Totals) -> list[str]:
    """Returns what the user should know before acting on a verdict."""
    found = []
    change = cost_change(baseline, result)
    if change is not None and change >= NOTICEABLE and result.prompt_tokens < baseline.prompt_tokens:
        fewer = percent(1 - result.prompt_tokens / baseline.prompt_tokens)
        why = _why_more_expensive(baseline, result)
        found.append(f"Tokens fall by {fewer}, but the bill rises by {percent(change)}. {why}")
    if result.infeasible_turns > baseline.infeasible_turns:
        turns = counted(result.infeasible_turns, "turn")
        found.append(f"Infeasible: {turns} would not fit in the model's window.")
    if result.over_budget_turns:
        found.append(
            f"{counted(result.over_budget_turns, 'turn')} cannot meet the budget: start-up overhead, pinned "
            "blocks and the current request are never cut."
        )
    if min(result.compactions, result.extra_calls) > max(2, THRASHING * result.turns):
        found.append(
            f"The policy compacts on {result.compactions:,} of {result.turns:,} turns: "
            "the turns that it keeps nearly fill its threshold."
        )
    if result.cut_system_prompt_turns:
        found.append(
            "The agent would lack some or all of its system prompt on "
            f"{counted(result.cut_system_prompt_turns, 'turn')}. Raise the system cap or the total budget."
        )
    if result.unloaded_tool_calls:
        found.append(
            f"{counted(result.unloaded_tool_calls, 'call')} went to a tool that would not have been loaded. "
            "Keep more tools, or raise their budget."
        )
    return found


def _why_more_expensive(baseline: Totals, result: Totals) -> str:
    rise = (result.full_cost_usd or 0) - (baseline.full_cost_usd or 0)
    if (result.refetch_cost_usd or 0) > rise:
        return "Fetching removed text again costs more than removing it saves."
    if (result.extra_cost_usd or 0) > rise:
        return "The extra summariser and sub-agent calls cost more than they save."
    return (
        "Less is read from the prompt cache, because everything after an edit is paid for again. Edit less "
        "often: compact at a high threshold, or clear with a large at_least."
    )


def figures(totals: Totals) -> dict[str, str]:
    """Formats the totals as the rows of a comparison, by label."""
    return {
        "Cost with re-fetching": full_cost(totals),
        "  re-fetching": money(totals.refetch_cost_usd),
        "  extra model calls": money(totals.extra_cost_usd),
        **({"  guessed turns": money(totals.guessed_cost_usd)} if totals.guessed_turns else {}),
        "Prompt tokens, all turns": size(totals.prompt_tokens),
        "Peak prompt": size(totals.peak_prompt_tokens),
        "Compactions": f"{totals.compactions:,}",
        "Later-used values missing": f"{miss_range(totals)} of {totals.needs:,}"
        if totals.needs
        else "no evidence",
        "  only the name is left": f"{totals.name_only:,}",
        "  lines that were edited": f"{totals.edited_line_misses:,} of {totals.edited_lines:,}",
        "  readable again, unchanged": f"{totals.refetchable_misses:,}",
        "  calls to fetch them again": f"{totals.refetch_calls:,}",
        "  turns affected": f"{totals.turns_with_misses:,} of {totals.turns_with_needs:,}",
        "Turns with a cut system prompt": f"{totals.cut_system_prompt_turns:,}",
        "Calls without their tool's schema": f"{totals.unloaded_tool_calls:,}",
        "User messages whole at the end": f"{totals.user_messages_kept:,} of {totals.user_messages:,}",
    }


def caveats(session: Session, prices: Prices) -> list[str]:
    """Returns a sentence for each thing that the log itself leaves uncertain."""
    found = [gap.message for gap in session.gaps]
    if session.scripted:
        basis = "tokens are estimated" if session.estimated else "the script wrote its usage,"
        found.append(f"This session is scripted, not recorded: {basis} and cost is simulated.")
    elif guessed := _guessed_sizes(session):
        found.append(
            f"The log lacks usage for {counted(len(guessed), 'turn')}. Our guess of {size(sum(guessed))} "
            "prompt tokens stays out of the logged totals; comparisons count it on both sides."
        )
    elif session.estimated:
        found.append("The log lacks per-turn usage: tokens are estimated and cost is simulated.")
    stubs = output_stubs(session.threads, prices)
    if stubs.are_notable:
        logged, estimated = size(stubs.logged_output_tokens), size(stubs.estimated_output_tokens)
        found.append(
            f"The output count of {counted(stubs.turns, 'turn')} is a stub. "
            f"The log says {logged} output tokens; we estimate {estimated}, "
            f"which would add {money(stubs.missing_cost_usd)} to the total."
        )
    return found


def _guessed_sizes(session: Session) -> list[int]:
    """Returns the prompt sizes of turns without usage, in a session whose other turns have it."""
    owned = [
        (turn, tokens)
        for thread in (session.threads if session.estimated else ())
        for turn, tokens in zip(thread.turns, thread.prompt_sizes(), strict=True)
        if not turn.inherited
    ]
    guessed = [tokens for turn, tokens in owned if not turn.usage]
    return guessed if len(guessed) < len(owned) else []
