"""The start-up overhead by MCP server, skill and instruction file."""

import streamlit as st

from ctxlab.audit.startup import KIND_NAMES, METHOD, StartupItem, startup_items, startup_summary
from ctxlab.subjects import short_paths
from ctxlab.text import counted
from ctxlab.ui.blocks import show_content
from ctxlab.ui.library import SessionView
from ctxlab.ui.links import landing
from ctxlab.ui.rows import choice_table
from ctxlab.ui.text import md
from ctxlab.ui.widgets import tokens_column, turn_column


def show_startup(view: SessionView) -> None:
    items = _items(view, view.key)
    if not items:
        st.caption("This thread's prompts held nothing but the conversation.")
        return
    st.markdown(md(startup_summary(items)))
    files = short_paths(item.name for item in items if item.kind == "instruction_file")
    listing, detail = st.columns([3, 2], gap="medium")
    with listing:
        rows = [
            {"Kind": KIND_NAMES[item.kind], "Name": files.get(item.name, item.shown_name), "From": item.turn}
            | {"Tokens": item.tokens, "Used": item.use_in_words, "Saving": item.saving_usd}
            for item in items
        ]
        row = choice_table(
            rows,
            "item",
            [f"{item.kind}.{item.turn}.{item.name}" for item in items],
            Kind=st.column_config.TextColumn(width=120),
            Name=st.column_config.TextColumn(width=190),
            From=turn_column(),
            Tokens=tokens_column(),
            Saving=st.column_config.NumberColumn("Saving if left out", format="$%.4f"),
        )
        st.caption(md(METHOD))
    with detail, landing("item", (view.key, row), is_target=False):
        _show_text(view, items[row])


def _show_text(view: SessionView, item: StartupItem) -> None:
    """The blocks that held the item when it first entered."""
    blocks = [block for block in view.thread.window(item.turn) if block.id in item.blocks]
    name = item.shown_name or KIND_NAMES[item.kind]
    st.text(f"{name} · in {counted(len(blocks), 'block')} of turn {item.turn:,}")
    with st.container(height=360, border=False, gap="xsmall"):
        for block in blocks:
            show_content(view.thread, block, highlight=item.name)


@st.cache_resource(max_entries=4, show_spinner="Pricing the start-up overhead")
def _items(_view: SessionView, key: str) -> list[StartupItem]:
    return startup_items(_view.replayer, _view.thread)
