"""A Plotly chart that is redrawn in place, which `st.plotly_chart` is not, and that can carry a scrubber."""

import html
from collections.abc import Callable
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import msgspec
import streamlit as st
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Route

from ctxlab.ui.components import component

PLOTLY_URL = f"/assets/plotly-{version('plotly')}.min.js"
Figure = dict[str, Any]
"""Plotly's `data` and `layout` as plain values, which are far quicker to build than its objects."""


def plotly_route() -> Route:
    """Serves the copy of plotly.js that the plotly package ships."""

    async def script(_: Request) -> FileResponse:
        path = str(files("plotly") / "package_data" / "plotly.min.js")
        return FileResponse(path, media_type="text/javascript", headers={"Cache-Control": "max-age=31536000"})

    return Route(PLOTLY_URL, script)


def label(text: str) -> str:
    """Escapes log text for a chart. Plotly reads tags in labels, and `%{...}` in templates."""
    return html.escape(text, quote=False).replace("%{", "%\u200b{")


def whole_ticks(largest: float) -> dict[str, Any]:
    """Returns settings for an axis of whole numbers. On a short one Plotly would tick halves."""
    return {"tickformat": ",d"} | ({"dtick": 1} if largest < 12 else {})


def show_chart(
    figure: Figure,
    key: str,
    height: int,
    on_pick: Callable[[int], object] | None = None,
    scrubber: dict[str, Any] | None = None,
    turn: int = 0,
    on_turn: Callable[[int], object] | None = None,
) -> None:
    """Draws a figure. `on_pick` gets the whole number that a clicked point has as its `customdata`."""

    def relay(event: str, handler: Callable[[int], object] | None) -> Callable[[], object]:
        return lambda: (
            handler and isinstance(value := st.session_state[key].get(event), int) and handler(value)
        )

    figure = figure | {"layout": figure["layout"] | {"height": height}}
    data = {"plotly": PLOTLY_URL, "height": height, "turn": turn, "figure": _encoded(figure)}
    component("chart", has_style=True)(
        key=key,
        data=data | {"scrubber": scrubber and _encoded(scrubber)},
        on_pick_change=relay("pick", on_pick),
        on_turn_change=relay("turn", on_turn),
    )


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()
