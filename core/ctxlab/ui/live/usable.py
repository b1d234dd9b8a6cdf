"""The Usable window tab: plants facts in the session's text, and finds how far a model recalls them."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from ctxlab.assembler.policy_files import Data, PolicyError, with_setting
from ctxlab.live.cost_estimate import CostEstimate
from ctxlab.live.failures import OF_ONE_ANSWER
from ctxlab.live.haystack import Haystack
from ctxlab.live.probes import DESIGNS, MAX_DISTRACTORS, Design, Probe, Probing, ScoredTrial
from ctxlab.live.runs import LiveRun
from ctxlab.live.usable import DEFAULT_ACCURACY, finding, score, usable_window
from ctxlab.text import counted, size
from ctxlab.ui.block_names import one_line
from ctxlab.ui.chart import show_chart
from ctxlab.ui.library import SessionView
from ctxlab.ui.live.heat_map import by_depth, by_distractors, heat_map
from ctxlab.ui.live.sending import request_section, send_button
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.live.status import run_to_show, show_status, watched
from ctxlab.ui.options import recall
from ctxlab.ui.selection import selection
from ctxlab.ui.text import headline, md, quoted
from ctxlab.ui.what_if.trial import trial_of
from ctxlab.ui.widgets import section, select, table, tokens_column

METHODS: dict[Design, str] = {
    "facts": "A code is planted in this session's text, with look-alike codes as distractors.",
    "history": "A fact that takes two steps, and is corrected later, is asked from its own lines alone "
    "(focused) and from within this session's text (full).",
    "words": "The model copies a run of one word with one odd word in it. This tests output, so it sets no "
    "budget.",
}
FIRST_DESIGN: Design = "facts"
TOKENS = (500, *(1_000 * thousands for thousands in (1, 2, 4, 8, 16, 32, 64, 128, 180, 256, 512, 900)))
WORDS = (25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000)
DEPTHS = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
FEW_TRIALS = 20


def show_usable(view: SessionView, setup: Setup, data: Data) -> None:
    design = recall("probe", FIRST_DESIGN, DESIGNS)
    runs = [
        run
        for run in setup.runs_of(Probe)
        if (run.settings.model, run.settings.design) == (setup.model, design)
    ]
    run, top, haystack = run_to_show(runs), st.container(), _haystack(view, view.session_key, setup.model)
    plan, accuracy = _form(haystack, setup, design)
    shown: Probe | None = run.settings if run else plan.settings if plan else None
    results = run.results if run and not run.is_running else []
    with top:
        if shown and results:
            headline(finding(shown, results, accuracy))
        elif plan:
            quote = CostEstimate.of(plan.calls(), setup.pricing)
            price = "are unpriced on this model" if quote.cost is None else f"cost {quote.price}"
            headline(f"The usable window is not measured yet. {counted(quote.calls, 'trial')} {price}.")
        else:
            headline("Choose at least one length, depth and number of distractors.")
    show_status(setup, runs)
    if not shown:
        return
    with st.container():
        watched(setup, run, partial(_show_maps, shown))
    if results and design != "words":
        _offer_as_budget(view, shown, results, accuracy, data)
    st.caption(md(_method(shown, haystack)))
    if results:
        with section("Every trial", "trials"):
            trial_table(results)
    if plan:
        request_section("The first request", "probe", lambda: plan.question(plan.settings.trials[0])[0])


@st.cache_resource(max_entries=2, show_spinner="Measuring the session's text")
def _haystack(_view: SessionView, session: str, model: str) -> Haystack:
    return Haystack.of(_view.replayer.session, model)


def _form(haystack: Haystack, setup: Setup, design: Design) -> tuple[Probing | None, float]:
    saved, is_words = setup.preferences, design == "words"
    first, second, third = st.columns([5, 4, 3])
    usual = [25, 100, 500, 1_000] if is_words else [2_000, 8_000, 32_000, 64_000]
    field = saved.field(f"lengths {is_words}", usual)
    lengths = first.multiselect("Lengths", WORDS if is_words else TOKENS, format_func=size, **field)
    depths = second.multiselect(
        "Depths", DEPTHS, format_func="{:.0%}".format, **saved.field("depths", [0.1, 0.5, 0.9])
    )
    counts = range(MAX_DISTRACTORS + 1)
    distractors = third.multiselect(
        "Distractors", counts, disabled=is_words, **saved.field("distractors", [0, 4])
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        select("Test", "probe", DESIGNS, FIRST_DESIGN, DESIGNS.__getitem__, width=180)
        samples = st.number_input("Samples", 1, 20, width=125, **saved.field("probe samples", 1))
        field = saved.field("accuracy", round(100 * DEFAULT_ACCURACY))
        accuracy = st.number_input("Must reach, %", 1, 100, step=5, width=125, **field)
        probe = Probe(setup.model, design, lengths, depths, distractors, samples, api=setup.api.name)
        plan = Probing(probe, haystack) if probe.trials else None
        send_button("Run the test", setup, Probe, plan)
    return plan, accuracy / 100


def _show_maps(probe: Probe, run: LiveRun | None) -> None:
    results: list[ScoredTrial] = run.results if run else []
    maps = {"Depth": by_depth} | ({} if probe.design == "words" else {"Distractors": by_distractors})
    for column, (title, row_of) in zip(st.columns(len(maps)), maps.items(), strict=True):
        with column:
            show_chart(heat_map(probe, results, row_of, title), f"live-map-{title}", 250)
    failures = [scored.answer.failure for scored in results if scored.answer.failure]
    for kind, failure in {failed.kind: failed for failed in failures}.items():
        if kind in OF_ONE_ANSWER:
            count = counted(sum(failed.kind == kind for failed in failures), "trial")
            quoted(f"{count} could not be scored. {failure.message}", "warning")
    if probe.design == "history" and results:
        focused, full = (
            score(scored for scored in results if scored.trial.is_focused == side) for side in (True, False)
        )
        st.markdown("Focused: **{} of {}** right. Full history: **{} of {}**.".format(*focused, *full))


def _offer_as_budget(
    view: SessionView, probe: Probe, results: Sequence[ScoredTrial], accuracy: float, data: Data
) -> None:
    if not (usable := usable_window(probe, results, accuracy)):
        return
    chosen, budgeted, refusal = selection(), with_setting(data, "budget.total", usable.tokens), ""
    over = 0
    try:
        over = trial_of(view, budgeted).outcome.totals.over_budget_turns
    except PolicyError as error:
        refusal = f"This policy cannot have so small a total. {error}"

    def adopt() -> None:
        chosen.policy, chosen.usable = budgeted, usable.tokens

    with st.container(horizontal=True, vertical_alignment="center"):
        is_off = bool(refusal) or budgeted == data
        st.button(f"Use {size(usable.tokens)} as the budget's total", disabled=is_off, on_click=adopt)
        st.button(
            "Only as the usable window",
            help="Replay's findings then measure the session against it",
            disabled=chosen.usable == usable.tokens,
            on_click=setattr,
            args=(chosen, "usable", usable.tokens),
        )
        note = f"The server counted {usable.tokens:,} tokens at that length."
        st.caption(
            note + f" Only {counted(usable.trials, 'trial')}: a rough guide." * (usable.trials < FEW_TRIALS)
        )
    if refusal:
        quoted(refusal, "warning")
    if over:
        quoted(
            f"On {counted(over, 'turn')} of this session, what may not be cut is already more than that.",
            "warning",
        )


def _method(probe: Probe, haystack: Haystack) -> str:
    said = f"{METHODS[probe.design]} Each cell has right answers over answers, by exact match."
    if probe.design == "words":
        return said
    repeats = max(probe.lengths) > haystack.tokens
    said += f" The session has {size(haystack.tokens)} tokens of text, so longer prompts repeat it." * repeats
    return f"{said} Finding a code is easier than an agent's work, so read the result as an upper bound."


def trial_table(results: Sequence[ScoredTrial]) -> None:
    table(list(map(_trial_row, results)), Length=tokens_column(), Prompt=tokens_column())


def _trial_row(scored: ScoredTrial) -> dict[str, object]:
    answer, mark = scored.answer, "right" if scored.is_correct else "wrong"
    return {
        "Length": scored.trial.length,
        "Depth": by_depth(scored.trial),
        "Distractors": scored.trial.distractors,
        "Prompt": answer.usage.prompt if answer.usage else None,
        "Result": answer.failure.kind if answer.failure else mark,
        "Expected": one_line(scored.expected, 40),
        "Answer": one_line(answer.text),
    }
