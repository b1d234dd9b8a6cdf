from ctxlab.builder import main_first
from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block, Thread
from tests.formats.reading import causes, results, windows


def user(text):
    return Block("user", text)


def call(text, call_id="c"):
    return Block("tool_call", text, tool="ls", call_id=call_id)


def result(text, call_id="c"):
    return Block("tool_result", text, call_id=call_id)


def finished(builder):
    builder.turn([])
    return builder.build("main")


def test_a_reused_call_id_is_answered_in_order():
    builder = ThreadBuilder()
    builder.turn([call("first"), call("second")])
    builder.add(result("1"), result("2"))
    builder.turn([call("third")])
    builder.add(result("3"))
    assert [pair[:2] for pair in results(finished(builder))] == [
        ("1", "first"),
        ("2", "second"),
        ("3", "third"),
    ]


def test_restated_calls_with_one_id_are_answered_in_order():
    builder, calls = ThreadBuilder(), [call("first"), call("second")]
    builder.turn(calls)
    for last in ("2", "cleared"):
        builder.restate([calls, [result("1"), result(last)]])
        assert [(block.text, block.answers) for block in builder.window()[2:]] == [("1", 0), (last, 1)]


def test_a_rewind_undoes_a_compaction():
    builder = ThreadBuilder()
    builder.add(Block("system", "rules"), user("a"))
    builder.turn([Block("assistant", "A")])
    mark = builder.mark
    builder.compact([Block("summary", "S")])
    builder.turn([])
    builder.mark = mark
    assert windows(finished(builder))[1:] == [["rules", "S"], ["rules", "a", "A"]]


def test_a_placeholder_takes_the_place_of_its_result():
    builder = ThreadBuilder()
    builder.turn([call("ls")])
    builder.add(result("long"), user("next"))
    builder.clear({"c"}, "[cleared]")
    thread = finished(builder)
    assert windows(thread)[1] == ["ls", "[cleared]", "next"]
    assert thread.blocks[thread.window(2)[1].replaces].text == "long"


def test_restating_explains_each_difference():
    builder = ThreadBuilder()
    builder.restate(
        [[Block("system", "old")], [user("a")], [Block("thinking", "hm"), call("ls")], [result("long")]]
    )
    builder.turn([])
    builder.restate([[Block("system", "new")], [call("ls")], [result("short")], [user("b")]])
    thread = finished(builder)
    assert windows(thread)[1] == ["new", "ls", "short", "b"]
    assert sorted(causes(thread)[1]) == ["clearing", "refresh", "thinking", "truncation"]


def test_a_compaction_that_no_call_follows_is_late():
    builder = ThreadBuilder()
    builder.turn([])
    builder.compact([Block("summary", "S")])
    assert builder.build("main").late_compactions == 1


def test_a_summariser_sees_the_context_without_changing_it():
    builder = ThreadBuilder()
    builder.turn([call("ls")])
    builder.add(result("a.py"))
    builder.summarise(builder.messages(), [Block("assistant", "S")])
    builder.turn([])
    main, summariser = builder.threads("main")
    assert windows(main)[1] == windows(summariser)[0] == ["ls", "a.py"]
    assert results(summariser) == [("a.py", "ls", False)]


def test_threads_with_lost_or_circular_parents_hang_from_the_main_one():
    helpers = [Thread(name, role="subagent", parent=parent) for name, parent in ("ab", "ba", "cz")]
    threads = main_first([*helpers, Thread("main")])
    assert [(it.id, it.parent) for it in threads] == [("main", ""), ("a", "main"), ("b", "a"), ("c", "main")]


def test_a_chunk_that_comes_back_with_another_score_is_a_new_block():
    builder = ThreadBuilder()
    for score in (0.9, 0.9, 0.4):
        builder.restate([[Block("chunk", "tides", score=score)]])
        builder.turn([])
    thread = builder.build("main")
    assert [thread.window(number)[0].score for number in (1, 2, 3)] == [0.9, 0.9, 0.4]
    assert len(thread.blocks) == 2
