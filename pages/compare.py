import streamlit as st

from ctxlab.compare import wording
from ctxlab.labels import ARM
from ctxlab.ui.compare.answer import comparison_of, show_answer, show_how_to_start, show_tables
from ctxlab.ui.compare.charts import show_changes, show_costs
from ctxlab.ui.compare.choices import choose, shows_example
from ctxlab.ui.library import library
from ctxlab.ui.prices import show_price_notes
from ctxlab.ui.sessions.arrivals import watch_arrivals
from ctxlab.ui.sessions.auditing import audited, show_coverage
from ctxlab.ui.text import headline

watch_arrivals()
shelf = library()
top = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    choices = choose(shelf)

if isinstance(choices, str):
    with top:
        headline("There is nothing to compare yet.")
    show_how_to_start(choices)
else:
    grouping, label = choices
    audits = audited(shelf, grouping.sessions)
    comparison = comparison_of(shelf, grouping, audits.audits.rereads(grouping.sessions))
    group = next(group for group in comparison.groups if group.label == label)
    with top:
        headline("A scripted example. " * shows_example(shelf) + wording.verdict(group))
    if shows_example(shelf):
        st.markdown(
            "An agent looks through logs for warnings, and does each task twice. In the policy's arm every "
            "tool result is capped at 450 tokens, and the agent goes back for what was cut."
        )
    show_answer(comparison, group)
    changes, costs = st.columns(2)
    with changes:
        show_changes(group)
    with costs:
        show_costs(grouping, [comparison.groups[0], group])
    show_coverage(audits)
    show_tables(comparison, group)
    show_price_notes(note for session in grouping.sessions for note in session.price_notes)
    if shows_example(shelf):
        st.markdown("To run the same tasks under a policy of your choice, without a key:")
        st.code("ctxlab run --demo --set cap_tool_output.tokens=900", "bash")
        show_how_to_start("You can compare sessions of your own in the same way.")
    elif not any(ARM in session.labels for session in shelf.own.values()):
        show_how_to_start("None of your sessions is in a trial of a policy yet.")
