from hypothesis import given
from hypothesis import strategies as st

from ctxlab.audit import cache_rewrites
from ctxlab.ui.chart import label
from ctxlab.ui.timeline import MAX_POINTS, Panel, thinned, timeline
from tests.audit.scripting import Script


@given(st.integers(1, 20_000), st.randoms(use_true_random=True))
def test_thinning_keeps_the_peak_the_trough_and_both_ends(length, random):
    values = [1] * length
    peak, trough = random.randrange(length), random.randrange(length)
    values[trough], values[peak] = 0, 9
    shown = thinned(values)
    assert {0, length - 1, peak, trough} <= set(shown)
    assert len(shown) <= MAX_POINTS + 2


def test_a_label_holds_no_tag_or_template():
    escaped = label('<a href="x">%{y}</a>')
    assert "<" not in escaped
    assert "%{" not in escaped


def test_every_rewrite_is_marked_and_of_two_neighbours_the_larger_is_labelled():
    script = Script(billed=True).chat(20, 500).pause(9).user().say(read=8_000).user().say(read=0).chat(20)
    turns, rewrites = script.logged().turns, cache_rewrites(script.replayer())
    figure = timeline([Panel("Window", turns, rewrites=rewrites)])
    (marks,) = (trace for trace in figure["data"] if trace["name"] == "Cache rewrites")
    assert marks["x"] == [21, 22]
    assert "idle past the lifetime" in marks["hovertemplate"][0]
    labels = [note for note in figure["layout"]["annotations"] if "xref" not in note]
    assert [(note["x"], note["text"]) for note in labels] == [(22, "cause unknown")]


def test_an_unpriced_turn_has_no_cost_on_the_chart():
    figure = timeline([Panel("Window", Script(model="home-made").chat(2).logged().turns)])
    (costs,) = (trace for trace in figure["data"] if trace["name"] == "Window cost")
    assert costs["y"] == [None, None]
