"""A comparison in words, the same on the page and in the terminal. No sentence here quotes a label."""

from ctxlab.compare.intervals import MIN_ROWS
from ctxlab.compare.measures import COST, MEASURES
from ctxlab.compare.results import SAME_WITHIN, Comparison, Group, Reading
from ctxlab.text import counted, money, signed, size

NONE = "–"
SMALL_AMOUNT = 0.1
BASIS = (
    "Turns, peaks and counts are means per session. Each interval is for one "
    "measure on its own, so about one in twenty leaves out zero by chance."
)


def verdict(group: Group) -> str:
    cost = group.cost
    if cost.change is None:
        return "Cost per session cannot be compared: it is unknown or zero in one of the groups."
    change = f"{abs(cost.change):.1%} {'lower' if cost.change < 0 else 'higher'}"
    spread = f" (95% interval: {interval_of(cost)})" * (cost.low is not None)
    if group.verdict == "same":
        return f"Cost per session is within {SAME_WITHIN:.0%} of the baseline's{spread}."
    if group.verdict == "too early":
        return f"Too early to tell. So far, cost per session is {change if cost.change else 'equal'}{spread}."
    return f"Cost per session is {change} than the baseline's{spread}."


def details(group: Group) -> list[str]:
    """Says how much more is needed, what else changed, what was predicted and how sessions were paired."""
    said = [_more_needed(group)]
    clear = [
        f"{MEASURES[name].title.lower()} {change_of(name, reading.change)}"
        for name, reading in group.measures.items()
        if reading.is_clear and name != COST
    ]
    if clear:
        said.append(f"Other changes, though with so many measures one is often chance: {', '.join(clear)}.")
    said.append(_prediction(group.cost))
    if tasks := group.paired_tasks:
        said.append(f"Changes are paired on the {tasks:,} tasks that both groups ran, and rest on no others.")
    return list(filter(None, said))


def _prediction(cost: Reading) -> str:
    if cost.predicted is None:
        return ""
    said = f"Replaying the untouched sessions under the policy predicts {signed(cost.predicted)}"
    if cost.low is None or cost.high is None:
        return f"{said}."
    return f"{said}, {'inside' if cost.low <= cost.predicted <= cost.high else 'outside'} the interval."


def _more_needed(group: Group) -> str:
    if not group.more_needed:
        return ""
    more = counted(group.more_needed, "more task" if group.paired_tasks else "more session")
    if group.cost.low is None:
        return f"An interval takes {MIN_ROWS} priced sessions in each group. A first guess is {more}."
    sought = "this size" if abs(group.cost.change or 0) > SAME_WITHIN else f"{SAME_WITHIN:.0%}"
    where = "run in both groups" if group.paired_tasks else "in the two groups together"
    return f"It would take about {more}, {where}, to show a change of {sought}, if there is one."


def design(comparison: Comparison) -> str:
    if comparison.scripted:
        return "Scripted: no model ran, so this shows the method and says nothing of a real agent."
    if comparison.randomised:
        return (
            "Randomised: each session's arm was drawn, so the groups differ only by the policy and by chance."
        )
    return "Not randomised: the groups may differ in more than your change, such as in their users or dates."


def value_of(name: str, value: float | None) -> str:
    if value is None:
        return NONE
    match MEASURES[name].unit:
        case "dollars":
            return f"${value:.4f}" if 0 < value < SMALL_AMOUNT else money(value)
        case "tokens":
            return size(value)
        case "share":
            return f"{value:.1%}"
        case "turns":
            return f"{value:,.1f}"
    return f"{value:,.2f}"


def change_of(name: str, change: float | None) -> str:
    measure = MEASURES[name]
    if change is None or measure.is_relative:
        return signed(change)
    sign = "" if not change else "+" if change > 0 else "−"
    return f"{sign}{100 * abs(change):.1f} pt" if measure.unit == "share" else f"{sign}{abs(change):,.2f}"


def interval_of(reading: Reading, name: str = COST) -> str:
    if reading.low is None:
        return NONE if reading.change is None else "too few sessions"
    return f"{change_of(name, reading.low).removesuffix(' pt')} to {change_of(name, reading.high)}"


def measures_shown(comparison: Comparison) -> list[str]:
    """Returns the names of the measures, without the score if no session has one."""
    has_score = any(group.measures["score"].sessions for group in comparison.groups)
    return [name for name in MEASURES if name != "score" or has_score]


def table(comparison: Comparison, group: Group) -> list[dict[str, str]]:
    """Returns a row for each measure, with the baseline's value and the group's."""
    rows = []
    for name in measures_shown(comparison):
        baseline, reading = comparison.groups[0].measures[name], group.measures[name]
        row = {
            "Measure": MEASURES[name].title,
            "Baseline": value_of(name, baseline.value),
            "Group": value_of(name, reading.value),
            "Change": change_of(name, reading.change),
            "95% interval": "none in either"
            if baseline.value == reading.value == 0
            else interval_of(reading, name),
        }
        if group.cost.predicted is not None:
            row["Predicted"] = change_of(name, reading.predicted)
        rows.append(row)
    return rows


def sizes(group: Group) -> str:
    return f"{counted(group.sessions, 'session')}, {money(group.cost_usd, group.cost_is_partial)}"
