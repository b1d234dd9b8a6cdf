"""A probe's accuracy by length, with the counts behind every cell."""

from collections.abc import Callable, Sequence

from ctxlab.live.probes import Probe, ProbeTrial, ScoredTrial
from ctxlab.live.usable import score
from ctxlab.palette import COLOURS
from ctxlab.text import size
from ctxlab.ui.chart import Figure

SCALE = [[0, COLOURS["system"]], [0.5, "#e8dcc8"], [1, COLOURS["history"]]]
UNTRIED = [[0, "#80849522"], [1, "#80849522"]]
FOCUSED = "Focused"
Row = Callable[[ProbeTrial], str | None]
"""Names the row that a trial belongs in, if any."""


def by_depth(trial: ProbeTrial) -> str:
    return FOCUSED if trial.is_focused else f"{trial.depth:.0%}"


def by_distractors(trial: ProbeTrial) -> str | None:
    return None if trial.is_focused else str(trial.distractors)


def heat_map(probe: Probe, results: Sequence[ScoredTrial], row_of: Row, title: str) -> Figure:
    lengths = sorted(set(probe.lengths))
    rows = sorted(dict.fromkeys(filter(None, map(row_of, probe.trials))), key=lambda row: row != FOCUSED)
    shares: list[list[float | None]] = [[None] * len(lengths) for _ in rows]
    notes = []
    for y, row in enumerate(rows):
        for x, length in enumerate(lengths):
            in_cell = [
                scored for scored in results if (row_of(scored.trial), scored.trial.length) == (row, length)
            ]
            right, answered = score(in_cell)
            planned = sum((row_of(trial), trial.length) == (row, length) for trial in probe.trials)
            note = {"x": x, "y": y, "showarrow": False, "text": f"{planned} to run", "opacity": 0.6}
            if answered:
                share = shares[y][x] = right / answered
                ink = "#ffffff" if abs(share - 0.5) > 0.35 else "#1a1a1a"
                text = f"<b>{right}/{answered}</b>"
                if answered < planned:
                    text += f"<br>{planned - answered} unanswered"
                note |= {"text": text, "opacity": 1, "font": {"color": ink}}
            elif in_cell:
                note["text"] = "failed"
            notes.append(note)
    cells = {
        "type": "heatmap",
        "xgap": 3,
        "ygap": 3,
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "hoverinfo": "skip",
    }
    unit = "words to copy" if probe.design == "words" else "tokens of prompt"
    layout = {
        "margin": {"l": 56, "r": 8, "t": 8, "b": 40},
        "xaxis": _axis([size(length) for length in lengths], f"Length, in {unit}"),
        "yaxis": _axis(rows, title) | {"autorange": "reversed"},
        "annotations": notes,
    }
    ground = cells | {"z": [[0] * len(lengths)] * len(rows), "colorscale": UNTRIED}
    return {"data": [ground, cells | {"z": shares, "colorscale": SCALE}], "layout": layout}


def _axis(names: Sequence[str], title: str) -> dict[str, object]:
    return {
        "tickvals": list(range(len(names))),
        "ticktext": names,
        "showgrid": False,
        "title": {"text": title},
    }
