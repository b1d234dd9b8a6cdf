import pytest

from ctxlab.errors import CtxlabError
from ctxlab.tune.axes import Axis, sizes_between


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("compaction.threshold=80k, 112,500", "80k 112500"),
        ("compaction.threshold=80k,112,500", "80k 112500"),
        ("compaction.threshold=112,500", "112500"),
        ("compaction.threshold=150,000,100,000", "100000 150000"),
        ("compaction.threshold=1,200,000; off; 0.5M", "0.5M 1200000 off"),
        ("compaction.threshold=80k,120k,80000,", "80k 120k"),
        ("compaction.threshold=90%,50%,60k", "60k 50% 90%"),
        ("clear_tool_results.trigger=100,200,300", "100 200 300"),
        ("cap_tool_output.tokens=2,500, 1k", "1k 2500"),
        ("cap_tool_output.tokens=300,100,200", "100 200 300"),
        ("compaction.keep_recent=12,0,3", "0 3 12"),
        ("cache.lifetime=1h,5m", "5m 1h"),
    ],
)
def test_values_are_read_as_typed_and_sorted(text, values):
    assert Axis.parse(text).values == tuple(values.split())


def test_a_comma_that_could_mean_either_is_refused():
    with pytest.raises(CtxlabError, match="commas separate the values"):
        Axis.parse("cap_tool_output.tokens=2,050")


def test_suggested_sizes_span_the_range():
    assert sizes_between(10_000, 640_000) == [10_000, 20_000, 40_000, 80_000, 160_000, 320_000, 640_000]
    assert sizes_between(0, 0) == [100]
