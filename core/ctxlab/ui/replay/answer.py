"""What the page opens with: one sentence, four figures and the timeline."""

import streamlit as st

from ctxlab.palette import NAMES, UNLOGGED
from ctxlab.text import counted, money, percent, size
from ctxlab.ui.library import SessionView
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.replay.rewrites import rewrites_of
from ctxlab.ui.text import figures, headline, md, quoted
from ctxlab.ui.timeline import Panel, show_timeline

FRAMING = "Unlogged tokens were billed but are in no request, like the provider's own text about tools."
SHRINK = "At an unexplained shrink the billed prompt fell, and the log does not say what left."

WHOSE_PRICES = {"assumed": "assumed", "log": "the log's", "user": "your", "table": "list"}
"""By the source of the prices, the least certain first."""


def show_answer(view: SessionView) -> None:
    session, turns = view.replayer.session, view.result.turns
    is_main = view.thread is session.main
    totals = view.replayer.baseline.totals if is_main else view.result.totals
    fullest = max(turns, key=lambda turn: turn.assembly.tokens)
    peak, parts = fullest.assembly.tokens, fullest.assembly.components
    largest = max(parts, key=parts.__getitem__)
    is_simulated = session.estimated and not totals.guessed_turns
    dollars = money(totals.cost_usd, totals.cost_is_partial)
    about = "about " * (is_simulated and not totals.cost_is_partial)
    cost = "" if totals.cost_usd is None else f" cost {about}{dollars}"
    if totals.guessed_turns and totals.cost_usd is not None:
        guess = f"{money(totals.guessed_cost_usd)} for {counted(totals.guessed_turns, 'turn')} without usage"
        cost += f" as logged, and about {guess}"
    threads = view.replayer.baseline.threads if is_main else [view.result]
    scope, window = (f" in {len(threads):,} threads", "main window") if len(threads) > 1 else ("", "window")
    headline(
        f"{counted(totals.turns, 'turn')}{scope}{cost}. The {window} peaked at {size(peak)} on turn "
        f"{fullest.number:,}, {percent(parts[largest] / max(1, peak))} of it {NAMES[largest].lower()}."
    )
    own = [turn.usage for result in threads for turn in result.turns if not turn.inherited]
    cached = sum(usage.cache_read for usage in own) / max(1, sum(usage.prompt for usage in own))
    basis = "simulated" if is_simulated else "scripted" if view.replayer.session.scripted else "logged"
    source = f"{basis} usage at {_whose_prices(view)} prices"
    logged = view.thread.turn(fullest.number)
    assumed = "assumed " * bool(view.replayer.prices.limits(logged.model, logged.limit).assumed_from)
    limit = (
        f"{percent(peak / fullest.limit)} of the {assumed}{size(fullest.limit)} limit"
        if fullest.limit
        else "limit unknown"
    )
    kept = f"{totals.user_messages_kept:,} of {totals.user_messages:,}"
    cut = f"after {counted(totals.compactions, 'compaction')}" if totals.compactions else "never compacted"
    if session.lacks("content"):
        kept, cut = "unknown", "the log lacks content"
    figures(
        (
            "Cost",
            dollars,
            "give a price under Prices" if totals.cost_usd is None else source,
        ),
        (f"Peak {window}", size(peak), ("estimated, " if view.thread.estimated else "") + limit),
        (
            "Prompt tokens",
            size(totals.prompt_tokens),
            f"{percent(cached)} read from the cache" + ", simulated" * is_simulated,
        ),
        ("User messages whole at the end", kept, cut),
    )
    with st.container(gap="xsmall"):
        for gap in session.gaps:
            quoted(gap.message, "warning")
        show_price_notes(view.replayer.baseline.price_notes, prices=view.replayer.prices)
        if is_main and view.summary.agent_total:
            quoted(view.summary.agent_total.sentence)
    show_timeline(view.thread, [Panel("Window", turns, rewrites=rewrites_of(view))], "replay-timeline", 270)
    notes = view.caveats[len(session.gaps) :]  # the gaps come first, and are shown above
    notes += [FRAMING if session.proxied else UNLOGGED] * bool(parts["unlogged"])
    notes += [SHRINK] * any(edit.cause == "shrink" for turn in view.thread.turns for edit in turn.edits)
    if notes:
        st.caption(md(" ".join(notes)))


def _whose_prices(view: SessionView) -> str:
    pricings = (view.replayer.prices.pricing(model, None) for model in view.summary.models or [""])
    sources = {pricing.source for pricing in pricings if pricing}
    return next((whose for source, whose in WHOSE_PRICES.items() if source in sources), "list")
