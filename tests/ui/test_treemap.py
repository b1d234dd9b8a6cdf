import pytest

from ctxlab.replay import Replayer
from ctxlab.ui.treemap import GROUPINGS, MAX_BLOCKS, MAX_GROUPS, default_grouping, treemap
from tests.audit.scripting import PRICES, Script
from tests.ui.scripted import scripted_session


def last_window(replayer):
    result = replayer.baseline.threads[0]
    return result.thread, result.window(len(result.turns))


def children(figure, parent):
    """The names and sizes of the tiles inside the first one of that name."""
    trace, labels = figure["data"][0], figure["tileLabels"]
    inside = next(tile for tile in trace["ids"] if labels[tile]["name"] == parent)
    tiles = zip(trace["ids"], trace["parents"], trace["values"], strict=True)
    return [(labels[tile]["name"], tokens) for tile, outer, tokens in tiles if outer == inside]


@pytest.mark.parametrize(
    ("grouping", "groups"),
    [
        ("Tool", {"exec_command": 22_000}),
        ("Command", {"cat": 8000, "git status": 3000, "pytest": 9000, "sed": 2000}),
        ("File", {"parser.py": 5000, "<b>lexer.py": 5000, "No single file": 12_000}),
    ],
)
def test_results_are_grouped_by_what_the_script_did(grouping, groups):
    thread, entries = last_window(Replayer(scripted_session(), PRICES))
    assert dict(children(treemap(thread, entries, None, grouping), "Tool output")) == groups
    assert default_grouping(thread) == "Command"


def test_a_file_lists_what_read_it_and_an_mcp_tool_loses_its_prefix():
    thread, entries = last_window(Replayer(scripted_session(), PRICES))
    assert children(treemap(thread, entries, None, "File"), "parser.py") == [("cat", 3000), ("sed", 2000)]
    thread, entries = last_window(Script().user().call("mcp__shop__find", {"q": "tea"}).say().replayer())
    assert children(treemap(thread, entries, None), "find") == [("tea", 50)]


def test_two_spellings_of_a_tool_share_a_box_whose_tiles_name_their_files():
    script = Script().user().call("read", {"path": "/r/src/a.py"}).call("Read", {"path": "b.py"}, tokens=70)
    thread, entries = last_window(script.say().replayer())
    figure = treemap(thread, entries, None, default_grouping(thread))
    assert children(figure, "Tool output") == [("Read", 120)]
    assert children(figure, "Read") == [("src/a.py", 50), ("b.py", 70)]


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_a_crowded_window_adds_up_and_gives_the_open_block_a_tile(grouping):
    script = Script().user()
    for number in range(MAX_BLOCKS + 30):
        script.call("Bash", {"command": f"cat file_{number % 60}.py"}, tokens=100 + number)
    thread, entries = last_window(script.say().replayer())
    smallest = min(entries, key=lambda entry: entry.tokens)
    (trace,) = treemap(thread, entries, smallest, grouping)["data"]
    sizes, sums = dict(zip(trace["ids"], trace["values"], strict=True)), {}
    for parent, tokens in zip(trace["parents"], trace["values"], strict=True):
        sums[parent] = sums.get(parent, 0) + tokens
    assert sums.pop("") == sum(entry.tokens for entry in entries)
    assert sums == {tile: sizes[tile] for tile in sums}
    assert len(sizes) == len(trace["ids"])
    assert sizes[str(smallest.block.id)] == smallest.tokens
    assert trace["parents"].count("tool_output") <= MAX_GROUPS + 1
