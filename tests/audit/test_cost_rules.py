"""Each rule about the bill: a planted fault, and a near miss."""

import pytest

from ctxlab.model import Block
from tests.audit.scripting import INPUT, READ, WRITE, Script

PAGE = " ".join(f"word{a}{b}" for a in "abcde" for b in "fghij")
FILE = "\n".join(f"a line of the file, number {it}" for it in range(20))


def with_tools(called):
    script = Script()
    for name in "abcde":
        script.add("tool_schema", f"Tool {name}", 400, tool=name)
    script.user()
    for name in called:
        script.call(name, {})
    return script.chat(5)


def test_unused_tools():
    script = with_tools("ab")
    finding = script.finding("unused-tools")
    assert finding.tokens == 3 * 400 * 7
    assert finding.fix.is_saving and finding.fix.policy.select_tools.always == ("a", "b")
    assert not with_tools("abc").finding("unused-tools")


def test_duplicate_chunks():
    script = Script().add("chunk", PAGE, 900).add("chunk", f"{PAGE} again", 900).chat(3)
    finding = script.finding("duplicate-chunks")
    assert (finding.blocks, finding.tokens) == ((script.block("again"),), 2_700)
    assert finding.fix.is_saving


def test_chunks_that_differ_or_never_meet_are_not_duplicates():
    assert not Script().add("chunk", PAGE).add("chunk", PAGE[:130]).chat(3).finding("duplicate-chunks")
    script = Script().add("chunk", f"old {PAGE}").chat(1).drop("old", "refresh").add("chunk", PAGE).chat(1)
    assert not script.finding("duplicate-chunks")


def test_oversized_output_is_priced_beyond_the_cap():
    script = Script().user().call("read", {"path": "big.csv"}, FILE, 10_000).chat(10)
    finding = script.finding("oversized-output")
    assert (finding.turn, finding.tokens) == (2, 6_000 * 10)
    assert finding.cost_usd == pytest.approx(6_000 * (WRITE + 9 * READ))
    assert "from Read “big.csv”" in finding.message
    assert not Script().user().call("read", {}, FILE, 4_000).chat(10).finding("oversized-output")


def read_twice(second=FILE, between=lambda script: None, tool="read"):
    script = Script().user().call(tool, {"path": "a.py"}, FILE, 3_000).chat(1)
    between(script)
    return script.call(tool, {"path": "a.py"}, second, 3_000).chat(4)


def test_repeated_reads():
    finding = read_twice(f"{FILE}\nand one more line at its end").finding("repeated-reads")
    assert (finding.turn, finding.tokens, len(finding.blocks)) == (4, 3_000 * 4, 2)


@pytest.mark.parametrize(
    "script",
    [
        read_twice(FILE.replace("number 1", "changed 1")),
        read_twice(between=Script.compact),
        read_twice(tool="write"),
    ],
    ids=["changed", "compacted away", "not a read"],
)
def test_near_misses_of_a_repeated_read(script):
    assert not script.finding("repeated-reads")


@pytest.mark.parametrize(("gap", "turns"), [(10, (16,)), (11, None)])
def test_compaction_thrash(gap, turns):
    finding = Script().chat(5, 900).compact().chat(gap, 900).compact().chat(2).finding("compaction-thrash")
    assert (finding and finding.turns) == turns


def test_startup_overhead():
    finding = Script().add("overhead", "", 19_000).chat(4).finding("startup-overhead")
    assert finding.tokens == 4 * 21_000
    assert "19k not shown in the log and 2k of system prompt" in finding.message
    assert not Script().add("overhead", "", 17_000).chat(4).finding("startup-overhead")
    assert not Script(20_000).chat(4, 150_000).finding("startup-overhead")


def warm():
    return Script(billed=True).user("Opening.", 1_000).say().chat(2, 4_000)


def switched(script):
    script.model = "claude-opus-5"


def chunked(script):
    for number in range(25):
        script.add("chunk", f"Chunk {number}", 10)


def rewound(script):
    script.builder.mark = script.builder.mark._replace(parent=2, added=())


@pytest.mark.parametrize(
    ("cause", "event", "note"),
    [
        ("idle past the lifetime", lambda it: it.pause(6), "6.2 min"),
        ("prefix changed", lambda it: it.drop("Opening."), "after 2k tokens (history)"),
        ("prefix changed", rewound, "rewind to turn 2"),
        ("model switch", switched, "model changed"),
        ("compaction", lambda it: it.compact(keep=4), "compaction"),
        ("beyond the lookback", chunked, "only 20"),
        ("unexplained", lambda it: it.pause(4), "no reason"),
    ],
)
def test_a_cache_miss_has_its_cause(cause, event, note):
    script = warm()
    event(script)
    (miss,) = script.user().say(read=2_000).chat(1).finding("cache-miss").occurrences
    assert (miss.turn, miss.cause) == (4, cause)
    assert note in miss.note


def test_a_cache_miss_costs_the_write_less_the_read():
    finding = warm().pause(6).user().say(read=2_000).finding("cache-miss")
    assert finding.tokens == 9_040
    assert finding.cost_usd == pytest.approx(9_040 * (WRITE - READ))


def test_a_longer_lifetime_is_offered_only_where_it_pays():
    often = warm()
    for _ in range(5):
        often.pause(10).user().say(read=0)
    assert often.finding("cache-miss").fix.policy.cache.lifetime == "1h"
    once = warm().pause(10).user().say(read=0).chat(5, 9_000).finding("cache-miss")
    assert once.fix is None and once.tried[0].saving_usd < 0 and not once.tried[0].is_saving


def test_near_misses_of_a_cache_miss():
    assert not warm().pause(60).chat(1).finding("cache-miss")
    assert not warm().user().say(read=10_200).finding("cache-miss")
    assert not warm().compact().user().say(read=2_000).finding("cache-miss")


def test_uncached_prompt():
    script = Script(5_000, billed=True)
    for _ in range(6):
        script.user().turn(Block("assistant", "Yes.", tokens=20), uncached=True)
    finding = script.finding("uncached-prompt")
    resent = sum(5_050 + 70 * turn for turn in range(5))
    assert finding.cost_usd == pytest.approx(resent * (INPUT - READ))
    assert finding.fix.is_saving
    assert not script.finding("cache-miss")
    assert not Script(5_000, billed=True).chat(6).finding("uncached-prompt")
