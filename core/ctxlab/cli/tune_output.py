"""Prints the result of `ctxlab tune`, as text or as JSON."""

import math
import sys
import textwrap
from dataclasses import asdict
from typing import Any

from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.explain.verdicts import ASSUMPTION
from ctxlab.text import money, percent, signed, size
from ctxlab.tune import wording
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.describing import described
from ctxlab.tune.exports import adapter_lines
from ctxlab.tune.figures import Figures
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.results import SearchResult
from ctxlab.tune.search import is_near_limit
from ctxlab.tune.sweep import Sweep
from ctxlab.tune.targets import CTXLAB

FRONTIER_ROWS = 12
COLUMNS = [
    "Cost",
    "Change",
    "Median",
    "Worst",
    "Without largest",
    "Missed",
    "Edited lines",
    "Peak",
    "Infeasible",
]
OPTIONAL = ("Without largest", "Median", "Peak", "Edited lines")
"""The columns that a narrow terminal loses, in that order."""
LEGEND = (
    "Median, Worst and Without largest give the change in cost of the median session, the worst one, and all "
    "but the most expensive. Infeasible counts the turns that would not fit in the model's window. An "
    "agent's preset redoes that agent's compactions by rule, so it can differ from the agent's own logs."
)
MEASURING = "To measure the saving, add --control 50%, and later run `ctxlab compare --by arm`."


def print_search(result: SearchResult, policy_file: str, as_json: bool) -> None:
    """Prints the answer, its warnings, how to apply it, and the detail. `policy_file` is any `--out`."""
    if as_json:
        print_json(_json(result, policy_file))
    else:
        _print_answer(result)
    sys.stdout.flush()  # so that the warnings follow the answer in a pipe too
    for caution in wording.cautions(result):
        tell(caution)
    if not as_json:
        _print_how_to_apply(result, policy_file)
        _print_comparison(result)
        _print_frontier(result)
        say("\n" + " ".join([*wording.notes(result), wording.MEASURE, ASSUMPTION]))


def _print_answer(result: SearchResult) -> None:
    say(wording.verdict(result))
    if result.recommended:
        say(f"What it does: {described(result.recommended.data)}.")
    for sentence in filter(None, (wording.break_even(result), wording.check(result))):
        say(sentence)


def _print_how_to_apply(result: SearchResult, policy_file: str) -> None:
    target = result.plan.target
    adapters = wording.adapter_offer(result, policy_file or target.file_name)
    offer = None if adapters and wording.frameworks(result) else wording.proxy_offer(result, policy_file)
    if not policy_file and (export := result.export()):
        if target is CTXLAB:
            say(f"\nTo save it, add --out {target.file_name}.")
        else:
            say(f"\n{target.advice}\n{textwrap.indent(export.strip(), '  ')}")
    if offer:
        say(f"\nRun it in your agent:\n  {offer.command}")
        say(" ".join([offer.verdict, *offer.notes, MEASURING]))
    if adapters:
        opening = f"\n{'Or add' if offer else 'Add'} one line to your own agent."
        say(" ".join([opening, wording.ADAPTERS, *adapters.notes]))
        for line in adapters.lines:
            say(f"{line.title}:\n{textwrap.indent(line.code, '  ')}")


def _print_comparison(result: SearchResult) -> None:
    """Prints the export beside its references, the held-out check, and the presets that change anything."""
    chosen, rows = result.recommended, {}
    if chosen:
        rows["the export"] = result.figures(chosen)
        for trial in result.references:
            if trial.policy == chosen.policy:
                rows[f"  {trial.reference}, at its budget"] = result.figures(trial)
    if result.held_out:
        rows[f"check on held-out {wording.held_out_unit(result)}"] = result.held_out.figures
    rows["as logged"] = result.figures(AS_LOGGED)
    idle = []
    for name, trial in result.presets.items():
        if result.scores[trial] != result.scores[AS_LOGGED]:
            rows[f"preset {name}"] = result.figures(trial)
        elif trial != AS_LOGGED:
            idle.append(name)
    say()
    print_table(
        ["", *COLUMNS],
        [(name, *_cells(figures, result.cohort)) for name, figures in rows.items()],
        words=[""],
        optional=OPTIONAL,
    )
    if idle:
        say(f"Presets that change nothing here: {', '.join(idle)}.")
    say(f"{LEGEND} {wording.REFERENCES}" if chosen else LEGEND)


def _print_frontier(result: SearchResult) -> None:
    frontier = [trial for trial in result.frontier if is_near_limit(result, trial)]
    shown = frontier[:: math.ceil(len(frontier) / FRONTIER_ROWS) or 1]
    points = [(result.figures(trial), described(trial.data)) for trial in shown]
    say()
    print_table(
        ["Change", "Missed", "Edited lines", "Along the frontier"],
        [(signed(figures.cost_change), *_miss_cells(figures), line) for figures, line in points],
        words=["Along the frontier"],
    )


def _cells(figures: Figures, cohort: Cohort) -> list[str]:
    changes = (figures.cost_change, figures.median_cost_change, figures.worst_cost_change)
    return [
        money(figures.cost_usd, cohort.cost_is_partial),
        *map(signed, (*changes, figures.cost_change_without_largest)),
        *_miss_cells(figures),
        size(figures.peak_prompt_tokens),
        f"{figures.infeasible_turns:,}"
        if figures.infeasible_turns
        else "cuts prompt or tool" * bool(figures.essential_losses),
    ]


def _miss_cells(figures: Figures) -> list[str]:
    return [
        percent(figures.miss_rate) if figures.needs else "no evidence",
        percent(figures.edited_line_miss_rate) if figures.edited_lines else "–",
    ]


def _json(result: SearchResult, policy_file: str) -> dict[str, Any]:
    def point(trial: Trial) -> dict[str, Any]:
        return {"policy": trial.data, **asdict(result.figures(trial))}

    unseen, own = result.held_out, result.own_alternative
    offer, applied = wording.proxy_offer(result, policy_file), result.through_proxy
    file_name = policy_file or result.plan.target.file_name
    adapters = wording.adapter_offer(result, file_name)
    return {
        "status": result.status,
        "verdict": wording.verdict(result),
        "warnings": [*wording.cautions(result), *wording.notes(result)],
        "target": result.plan.target.name,
        "sessions": [session.id for session in result.cohort.sessions],
        "left_out": result.cohort.left_out,
        **_pricing(result.cohort),
        "tried": len(result.candidates),
        "recommended": None
        if result.status == "limits unmet"
        else point(result.recommended or result.baseline),
        "baseline": point(result.baseline),
        "own_policy": own and {"policy": own.data, **asdict(result.against_log(own))},
        "held_out": unseen
        and asdict(unseen.figures)
        | {
            "unit": wording.held_out_unit(result),
            "cost_change_interval": unseen.cost_change_interval,
            "miss_rate_interval": unseen.miss_rate_interval,
        },
        "export": result.export(),
        "proxy": offer
        and applied
        and {"command": offer.command, "notes": offer.notes, "policy": offer.policy}
        | asdict(result.against_log(applied)),
        "adapters": adapters
        and {line.extra: line.code for line in adapter_lines(file_name)} | {"notes": adapters.notes},
        "frontier": [point(trial) for trial in result.frontier],
        "presets": {name: point(trial) for name, trial in result.presets.items()},
        "references": [
            {"reference": trial.reference, "budget_of": trial.data, **asdict(result.figures(trial))}
            for trial in result.references
        ],
    }


def _pricing(cohort: Cohort) -> dict[str, Any]:
    return {"cost_is_partial": cohort.cost_is_partial, "price_notes": list(map(asdict, cohort.price_notes))}


def print_sweep(result: Sweep, cohort: Cohort, as_json: bool) -> None:
    keys = [axis.key for axis in result.axes]
    if as_json:
        cells = [
            {
                "settings": dict(zip(keys, cell.values, strict=True)),
                "policy": cell.policy,
                **asdict(cell.figures),
            }
            for cell in result.cells
        ]
        print_json({"logged": asdict(result.logged), "sweep": cells, **_pricing(cohort)})
        return
    logged = ("as logged", *[""] * (len(keys) - 1), *_cells(result.logged, cohort))
    print_table(
        [*keys, *COLUMNS],
        [logged, *((*cell.values, *_cells(cell.figures, cohort)) for cell in result.cells)],
        words=keys,
        optional=OPTIONAL,
    )
