"""Cache rewrites on the timeline: a dot on each, and the cause beside the largest."""

from collections.abc import Sequence
from typing import Any

from ctxlab.audit import CacheRewrite
from ctxlab.palette import SERIES
from ctxlab.replay.results import TurnResult
from ctxlab.text import size

COLOUR = SERIES[0]
REWRITE_KEY = (COLOUR, "●", "Cache rewrite")
LABEL_WIDTH = 0.13
"""The share of the chart's width that a label needs."""


def cause_in_words(rewrite: CacheRewrite) -> str:
    if rewrite.basis == "none":
        return "cause unknown"
    return f"{rewrite.cause} (likely)" if rewrite.basis == "likely" else rewrite.cause


def rewrite_marks(rewrites: Sequence[CacheRewrite], turns: Sequence[TurnResult]) -> list[dict[str, Any]]:
    trace = {
        "name": "Cache rewrites",
        "mode": "markers",
        "x": [rewrite.turn for rewrite in rewrites],
        "y": [turns[rewrite.turn - 1].assembly.tokens for rewrite in rewrites],
        "hovertemplate": [
            f"{size(rewrite.tokens)} tokens written again: {cause_in_words(rewrite)}<extra></extra>"
            for rewrite in rewrites
        ],
        "marker": {
            "color": COLOUR,
            "size": 9 if len(rewrites) < 40 else 5,
            "line": {"color": "white", "width": 1},
        },
        "cliponaxis": False,
    }
    return [trace] if rewrites else []


def rewrite_labels(
    rewrites: Sequence[CacheRewrite], turns: Sequence[TurnResult], axis: str
) -> list[dict[str, Any]]:
    """Labels for as many as fit, the largest first. Each stands to the left, where the window is lower."""
    room = LABEL_WIDTH * len(turns)
    labelled: list[CacheRewrite] = []
    for rewrite in sorted(rewrites, key=lambda rewrite: -rewrite.tokens):
        if all(abs(max(room, rewrite.turn) - max(room, other.turn)) >= room for other in labelled):
            labelled.append(rewrite)
    return [
        {
            "text": cause_in_words(rewrite),
            "x": rewrite.turn,
            "y": turns[rewrite.turn - 1].assembly.tokens,
            "yref": axis,
            "xanchor": "right" if rewrite.turn >= room else "left",
            "yanchor": "bottom",
            "yshift": 4,
            "bgcolor": COLOUR,
            "showarrow": False,
            "font": {"size": 11, "color": "white"},
        }
        for rewrite in labelled
    ]
