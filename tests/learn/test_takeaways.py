"""Plays each lesson at every setting, and reads its takeaway and figures against the chart as drawn."""

import re
from itertools import pairwise, product

import pytest

from ctxlab.learn.lessons import lessons
from ctxlab.text import money, percent, signed, size
from ctxlab.ui.learn.charts import figure_of


def number(text):
    found = re.search(r"([\d,.]+\d|\d)([kM]?)", text)
    return float(found[1].replace(",", "")) * {"": 1, "k": 1e3, "M": 1e6}[found[2]]


class Screen:
    def __init__(self, lesson, scene):
        self.text = lesson.takeaway.format(**scene.facts)
        self.exhibit = scene.exhibit
        self.value = {figure.label: figure.value for figure in scene.figures}
        self.note = {figure.label: figure.note for figure in scene.figures}
        chart = figure_of(scene.chart)
        self.traces, self.layout = {trace["name"]: trace for trace in chart["data"]}, chart["layout"]

    def says(self, *phrases, when=True):
        for phrase in phrases:
            assert (phrase in self.text) == bool(when), (phrase, self.text)

    def moves(self, subject="bill", figure="Cost"):
        """The change in words is that between the figure and its note, both of which are rounded."""
        said = re.search(rf"{subject} (?:stays the same|(rises|falls) by ([\d.]+)%)", self.text)
        change = float(said[2] or 0) / (-100 if said[1] == "falls" else 100)
        now, was = number(self.value[figure]), number(self.note[figure])
        assert change == pytest.approx(now / was - 1, abs=0.01 + 0.005 * (1 + now / was) / was)

    def counts_misses(self):
        shown = self.value["Values missing"]
        count = "none" if shown == "0" else re.sub("^0 to", "up to", shown)
        self.says(f" {count} of the values used later {'goes' if count == '1' else 'go'} missing")

    def bars(self):
        return [sum(row) for row in zip(*(trace["x"] for trace in self.traces.values()), strict=True)]

    def windows(self):
        stacked = [trace["y"] for trace in self.traces.values() if "line" not in trace]
        return [sum(parts) for parts in zip(*stacked, strict=True)]

    def end(self, name):
        return self.traces[name]["y"][-1]


def prompt(screen, cap):
    (was, now), request = screen.bars(), screen.traces["The request"]["x"][0]
    screen.says(f"is {percent(request / was)} of", f"more than {size(request)} tokens")
    screen.says(f"at {size(cap)} saves {size(was - now) if was > now else 'nothing'} ")
    assert screen.value["One tool result"] == size(screen.traces["One tool result"]["x"][0])


def rot(screen, advertised, usable):
    windows = screen.windows()
    fitting = next((index for index, tokens in enumerate(windows) if tokens > advertised), len(windows))
    overflows, between = fitting < len(windows), sum(tokens > usable for tokens in windows[:fitting])
    screen.says(f"comes on turn {fitting + 1}.", f"for {between} turns before that", when=overflows)
    screen.says(f"stays within {size(advertised)}", f"for {between} turns the agent", when=not overflows)
    assert screen.value["Turns in between"] == str(between)
    assert screen.value["Overflow"] == (f"turn {fitting + 1}" if overflows else "never")


def budget(screen, tool_output):
    (output_was, output), (history_was, history) = (
        screen.traces[name]["x"] for name in ("Tool output", "History")
    )
    screen.says(
        f"cut {size(output_was - output)} of tool output and {size(history_was - history)} of history"
    )
    assert output <= tool_output
    screen.counts_misses()
    screen.moves()


def write(screen, over):
    now, was = max(screen.windows()), max(screen.traces["As logged"]["y"])
    stored = screen.value["Results stored"]
    screen.says(f"With {stored} results stored, the peak is {size(now)} against {size(was)}", when=now < was)
    screen.says(f"No result is over {size(over)}, so the peak stays at {size(was)}", when=now == was)
    screen.says("reads the store", when=screen.value["Values missing"] != "0")
    screen.counts_misses()
    screen.moves()


def select(screen, chunks, tools):
    was, now = screen.bars()
    calls = screen.value["Calls without their tool"]
    screen.says(
        f"from {size(was)} to {size(now)},", "no call would" if calls == "0" else f"{calls} calls would"
    )
    assert int(screen.value["Chunks"]) <= chunks
    assert int(screen.value["Tools"]) == tools
    screen.counts_misses()


def compress(screen, threshold, keep_recent):
    windows = screen.windows()
    has_teeth = any(after < before for before, after in pairwise(windows))
    screen.says(f"The peak is {size(max(windows))},")
    screen.says("Nothing is compacted", when=not has_teeth)
    screen.says(f"With {screen.value['Compactions']} compaction", when=has_teeth)
    if has_teeth:
        screen.counts_misses()
    screen.moves()


def isolate(screen, inlined):
    now, was = max(screen.windows()), max(screen.traces["As logged"]["y"])
    claims = screen.value["Turns with a false claim"]
    screen.says(f"peaks at {size(now)}")
    screen.says(f"against {size(was)}", when=now != was)
    screen.says(f"false claim sits in the main window on {claims} turns", when=claims != "0")
    screen.moves()


def placement(screen, place):
    logged, placed = screen.end("As logged"), screen.end("As placed")
    screen.says(f"ends up {percent(logged)} of", f"sits at {percent(placed)},")
    assert "must be booked to cost centre CC-RECOV-5520" in screen.exhibit
    screen.says("a move disturbs the cache", when=placed != logged)
    screen.moves()


def cache(screen, at_least):
    was, now = screen.end("As logged"), screen.end("Last 10 results")
    assert (screen.value["Cost"], screen.note["Cost"]) == (money(now), f"{money(was)} as logged")
    screen.says(f"the bill {'rises' if now > was else 'falls'} by {percent(abs(now / was - 1))}.")
    screen.says(f"leaves {screen.value['Read from the cache']} read from the cache")
    screen.moves("What is sent", "Prompt tokens")


def measure(screen, tasks):
    change, predicted = (screen.traces[name]["x"][-1] for name in ("Change", "Predicted"))
    low, high, _ = screen.traces["95% interval"]["x"][-3:]
    assert screen.layout["yaxis"]["ticktext"][-1] == f"{tasks} tasks"
    assert (screen.value["Bill when run"], screen.value["Predicted bill"]) == (
        signed(change),
        signed(predicted),
    )
    extra = number(screen.value["Turns a task"]) - number(screen.note["Turns a task"])
    assert number(screen.text) == pytest.approx(extra, abs=0.11)
    assert predicted < 0 < change and 0 < number(screen.value["Break-even"]) < extra
    screen.says("too early to tell", when=low is None or low < 0)
    screen.says(f"from {signed(low)} to {signed(high)}", when=low is not None)


def playbook(screen, tasks):
    screen.says(f"small edits keep {screen.end('Small edits')} and rewrites keep {screen.end('Rewrites')}.")
    assert screen.value["Kept by rewrites"] == str(screen.end("Rewrites"))
    assert screen.layout["xaxis"]["dtick"] == screen.layout["yaxis"]["dtick"] == 1


def adoption(screen, last):
    first, *_, final = screen.bars()
    screen.says(f"peak goes from {size(first)} to {size(final)},")
    assert (number(screen.value["Peak window"]), number(screen.note["Peak window"])) == (
        number(size(final)),
        number(size(first)),
    )
    screen.counts_misses()
    screen.moves()


CHECKS = (
    prompt,
    rot,
    budget,
    write,
    select,
    compress,
    isolate,
    placement,
    cache,
    measure,
    playbook,
    adoption,
)


def test_every_lesson_has_a_check():
    assert [check.__name__ for check in CHECKS] == list(lessons())


@pytest.mark.parametrize("check", CHECKS)
def test_the_text_agrees_with_the_chart_and_each_step_of_a_slider_changes_it(check, samples):
    lesson, charts = lessons()[check.__name__], {}
    for values in product(*(control.options for control in lesson.controls)):
        setting = dict(zip(lesson.defaults, values, strict=True))
        screen = Screen(lesson, lesson.play(samples[lesson.sample], **setting))
        check(screen, **setting)
        assert len(re.findall(r"\.(?: [A-Z]|$)", screen.text)) == 2, screen.text
        charts[values] = screen.traces
    for control in lesson.controls:
        steps = [
            charts[tuple((lesson.defaults | {control.name: option}).values())] for option in control.options
        ]
        assert all(before != after for before, after in pairwise(steps)), control.name
