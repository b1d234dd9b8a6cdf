"""Says which prices are assumed or missing, and lets the user give their own or refresh the table."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.prices import Override, Prices
from ctxlab.prices.notes import ModelUse, PriceNote, price_notes
from ctxlab.store import Store
from ctxlab.text import counted
from ctxlab.ui.dialogs import dialog
from ctxlab.ui.library import library
from ctxlab.ui.text import ICONS, quoted

MAX_NOTES = 3
PRICES = {
    "input": "Input",
    "output": "Output",
    "cache_read": "Cache read",
    "cache_write": "Cache write, 5 min",
    "cache_write_1h": "Cache write, 1 hour",
}


def prices_button(models: Iterable[str]) -> None:
    if library().store and st.button(
        "Prices", icon=":material/sell:", help="Your own prices and window sizes"
    ):
        prices = library().prices
        _dialog(sorted(set(models) or {""}, key=lambda model: (not _notes(prices, model), model)))


def show_price_notes(
    notes: Iterable[PriceNote], prices: Prices | None = None, in_sidebar: bool = False
) -> None:
    """A line for each note, with a button that opens its model's prices.

    Give a session's own `prices`, so that the dialog shows those that its log states.
    """
    notes = list(dict.fromkeys(notes))
    if not notes:
        return
    shown = st.container(gap="xxsmall")
    more = (
        st.expander(f"{counted(len(notes) - MAX_NOTES, 'more note')} on prices")
        if notes[MAX_NOTES:]
        else shown
    )
    for index, note in enumerate(notes):
        with (shown if index < MAX_NOTES else more).container(
            horizontal=True, vertical_alignment="center", gap="small"
        ):
            if in_sidebar:  # too narrow for the button to share the line
                quoted(note.text)
            else:
                st.markdown(ICONS["info"], width="content")
                st.text(note.text)
            label = "Give prices" if note.kind == "unpriced" else "Correct"
            can_correct = note.is_correctable and library().store
            if can_correct and st.button(
                label, f"correct-{in_sidebar}-{index}", type="tertiary", icon=":material/edit:"
            ):
                _dialog([note.model], prices)


def _notes(prices: Prices, model: str) -> list[PriceNote]:
    return price_notes(prices, [ModelUse(model, needs_window=True)])


@dialog("Prices and window size")
def _dialog(models: Sequence[str], prices: Prices | None = None) -> None:
    shelf = library()
    model = st.selectbox("Model", models, format_func=lambda model: model or "(the log names no model)")
    own = shelf.prices.overrides.get(model, Override())
    defaults = replace(prices or shelf.prices, overrides={})
    pricing = defaults.pricing(model, None)
    listed = asdict(pricing.rates(0)) if pricing else {}
    if pricing:
        for note in _notes(defaults, model):
            quoted(note.text)
    st.caption(
        "US dollars per million tokens. An empty field takes the figure shown in grey."
        if pricing
        else "This model has no listed price. Give at least input and output, in dollars per million tokens."
    )

    def seeded(name: str) -> dict[str, Any]:
        """A field that is given a value of its own could not be emptied."""
        key = f"price {model} {name} {own}"
        st.session_state.setdefault(key, getattr(own, name))
        return {"key": key, "value": None}

    with st.form(f"prices-{models.index(model)}", border=False):
        with st.grid(2, min_column_width=150):
            figures = {
                name: st.number_input(
                    title,
                    0.0,
                    1e6,
                    format="%g",
                    placeholder=f"{listed[name]:g}" if listed else "",
                    **seeded(name),
                )
                for name, title in PRICES.items()
            }
            limit = defaults.limits(model).window
            window = st.number_input(
                "Window, tokens", 1, 10**12, placeholder=f"{limit:,}" if limit else "", **seeded("window")
            )
        with st.container(horizontal=True):
            saves, resets = (
                st.form_submit_button("Save", type="primary"),
                st.form_submit_button("Forget mine"),
            )
    is_half_priced = not pricing and (figures["input"] is None) != (figures["output"] is None)
    if saves and is_half_priced:
        quoted("Give both an input and an output price.", "error")
    elif (saves or resets) and shelf.store:
        shelf.store.override(model, Override(**figures, window=window) if saves else Override())
        st.rerun()
    if shelf.store:
        _refresh_section(shelf.store, shelf.prices)


def _refresh_section(store: Store, prices: Prices) -> None:
    from ctxlab.prices.refresh import default_source, download_prices  # loads the HTTP client

    with st.expander("Price table"):
        st.text(prices.origin)
        source = st.text_input("Refresh from", default_source())
        with st.container(horizontal=True):
            refreshes = st.button("Refresh prices", icon=":material/refresh:")
            forgets = bool(prices.download) and st.button("Use the installed table")
        if refreshes or forgets:
            try:
                with st.spinner("Downloading"):
                    store.save_price_table(download_prices(source.strip())[0] if refreshes else None)
            except CtxlabError as error:
                quoted(str(error), "error")
            else:
                st.rerun()
