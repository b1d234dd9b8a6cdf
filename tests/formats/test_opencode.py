import pytest

from ctxlab.formats.report import UnreadableError
from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import causes, kinds, prompts, read, results, session_of, windows

PRUNED = "[Old tool result content cleared]"


def export(*messages, **info):
    return {"info": {"id": "ses_1", "title": "T", "directory": "/repo"} | info, "messages": list(messages)}


def text(words, **fields):
    return {"type": "text", "text": words} | fields


def user(*parts, **info):
    return {"info": {"role": "user"} | info, "parts": list(parts)}


def finish(prompt=10, **tokens):
    return {"type": "step-finish", "tokens": {"input": prompt} | tokens}


def reply(*parts, at=1, **info):
    return {
        "info": {"role": "assistant", "time": {"created": at}} | info,
        "parts": [{"type": "step-start"}, *parts],
    }


def tool(output, **state):
    return {
        "type": "tool",
        "tool": "bash",
        "callID": "c",
        "state": {"status": "completed", "input": {}, "output": output} | state,
    }


def test_each_step_is_a_call():
    first = finish(1, output=9, reasoning=4, total=15, cache={"write": 2, "read": 3})
    session = session_of(
        export(user(text("go")), reply(tool("a.py"), first, text("done"), finish(), modelID="m"))
    )
    assert windows(session.main) == [["go"], ["go", "{}", "a.py"]]
    turn = session.main.turns[0]
    assert (turn.usage, turn.extra_usage, turn.model) == (Usage(1, 2, 3, 9, reasoning=4), None, "m")
    assert (session.id, session.title, session.project) == ("ses_1", "T", "/repo")


def test_reasoning_that_the_output_leaves_out_is_extra():
    (turn,) = session_of(export(reply(finish(10, output=9, reasoning=4, total=23)))).main.turns
    assert (turn.usage.output, turn.extra_usage.output) == (9, 4)


def test_pruned_output_leaves_only_later_windows():
    first = reply(tool("long", time={"compacted": 25}), finish())
    main = session_of(export(first, reply(finish(), at=20), reply(finish(), at=30))).main
    assert windows(main)[1:] == [["{}", "long"], ["{}", PRUNED]]
    assert causes(main) == [[], [], ["clearing"]]


def test_compaction_is_a_billed_call_and_may_keep_a_tail():
    talk = [user(text("a")), reply(text("A"), finish()), user(text("b"), id="m3"), reply(text("B"), finish())]
    for tail, expected in (None, ["S"]), ("m3", ["S", "b", "B"]):
        compaction = [
            user({"type": "compaction", "tail_start_id": tail}),
            reply(text("S"), finish(50), summary=True),
        ]
        main, summariser = session_of(export(*talk, *compaction, reply(finish()))).threads
        assert (windows(main)[-1], causes(main)[-1]) == (expected, ["compaction"])
        assert (summariser.role, prompts(summariser)) == ("summariser", [50])


def test_a_failed_summary_compacts_nothing():
    failed = reply(text("S"), summary=True, error={"name": "APIError"})
    assert windows(
        session_of(export(user(text("a")), user({"type": "compaction"}), failed, reply(finish()))).main
    ) == [["a"]]


def test_failed_replies_are_dropped_but_interrupted_ones_stay():
    failed = reply(text("x"), error={"name": "APIError"})
    interrupted = reply(tool(None, status="running"), error={"name": "MessageAbortedError"})
    main = session_of(export(failed, interrupted, reply(finish()))).main
    assert windows(main) == [["{}", "[Tool execution was interrupted]"]]
    assert results(main)[0][2]


def test_attachments_and_synthetic_text():
    files = [
        {"type": "file", "mime": mime, "url": "data:image/png;base64,AA"}
        for mime in ("text/plain", "image/png")
    ]
    asked = user(text("see"), text("contents", synthetic=True), text("hidden", ignored=True), *files)
    assert kinds(session_of(export(asked, reply(finish()))).main) == ["user", "injected", "image"]


def test_an_exported_child_joins_its_parent():
    parent = export(reply(tool("report", metadata={"sessionId": "ses_2"}), finish()))
    _, child = session_of(export(reply(finish(3)), id="ses_2", parentID="ses_1"), parent).threads
    assert (child.id, child.role, child.parent, child.launched_by) == ("ses_2", "subagent", "main", "c")


def test_a_bad_part_is_named():
    (session,), report = read(export(reply(text("A"), finish(-1)), reply(finish())))
    assert windows(session.main) == [["A"]]
    assert report.problems[0].reason.startswith("line 1: messages[0].parts[2]")


def test_a_reply_without_usage_is_context_where_others_have_it():
    main = session_of(export(reply(text("A"), finish(0)), reply(finish()))).main
    assert (windows(main), main.estimated) == ([["A"]], False)


def test_an_interrupted_tool_is_sent_with_its_output_so_far():
    stopped = tool(None, status="error", error="aborted", metadata={"interrupted": True, "output": "half"})
    assert results(session_of(export(reply(stopped, finish()))).main) == [("half", "{}", True)]


def pair(words, at):
    """A prompt and its reply. The reply's prompt has `at` tokens."""
    asked = user(text(words), id=f"u{at}", time={"created": at})
    return [asked, reply(text(words.upper()), finish(at), id=f"a{at}", at=at + 1)]


@pytest.mark.parametrize("kept", [0, 2])
def test_calls_that_only_an_earlier_export_holds_were_reverted(kept):
    talk = [*pair("a", 10), *pair("b", 20)]
    before, after = export(*talk), export(*talk[:kept], *pair("c", 30))
    main = session_of(before, after).main
    assert session_of(after, before).main == main
    assert (prompts(main), windows(main)[-1]) == ([10, 20, 30], [*["a", "A"][:kept], "c"])


def test_a_revert_does_not_bring_pruned_output_back():
    first = reply(tool("long", time={"compacted": 15}), finish(), id="first")
    main = session_of(export(first, *pair("b", 20)), export(first, *pair("c", 30))).main
    assert windows(main)[-1] == ["{}", PRUNED, "c"]


def test_no_part_of_a_session_changes_the_whole():
    running = reply(tool(None, status="running", metadata={"output": "x" * 99}), id="m", at=15)
    talk = [*pair("a", 10), reply(tool("done"), finish(), id="m", at=15), *pair("b", 20)]
    redacted = export(
        user(text("[redacted:text:1]"), id="u10", time={"created": 10}), title="[redacted:title]"
    )
    whole = session_of(export(*talk))
    for part in export(*talk[:2], running), export(*talk[3:]), export(talk[0], talk[4]), redacted:
        assert session_of(part, export(*talk)) == session_of(export(*talk), part) == whole


def test_a_fork_marks_the_calls_that_it_copied():
    turns = session_of(export(*pair("a", 10), *pair("b", 20), time={"created": 15})).main.turns
    assert [turn.copied for turn in turns] == [True, False]


def test_its_own_costs_are_stated_by_model_unless_its_counters_know_of_more_calls():
    talk = [
        reply(finish(10) | {"cost": cost}, modelID=model)
        for model, cost in zip("mmn", (1, 2, 4), strict=True)
    ]
    assert session_of(export(*talk, cost=7, tokens={"input": 30})).stated == (
        StatedTotal("m", Usage(20), 3),
        StatedTotal("n", Usage(10), 4),
    )
    assert session_of(export(*talk, cost=8, tokens={"input": 35})).stated == (StatedTotal("", Usage(35), 8),)


def test_an_export_with_other_messages_is_refused():
    with pytest.raises(UnreadableError):
        read(export({"author": "model", "body": "A"}))


def flat(kind, at, **fields):
    return {"id": f"msg_{at}", "type": kind, "time": {"created": at}} | fields


def flat_reply(at, *content, **fields):
    facts = {"model": {"id": "m"}, "tokens": {"input": at}, "content": list(content)}
    return flat("assistant", at, **facts | fields)


def flat_tool(output, **state):
    result = {"status": "completed", "input": {}, "content": [text(output)]}
    return {"type": "tool", "id": "c", "name": "shell", "state": result | state}


def test_version_2():
    thinking = {"type": "reasoning", "text": "hm", "native": {"signature": "sig"}}
    tokens = {"input": 1, "output": 9, "reasoning": 4, "cache": {"write": 2, "read": 3}}
    failed = flat_tool("so far", status="error", error={"message": "killed"})
    messages = [flat("user", 1, text="go"), flat_reply(2, thinking, failed, tokens=tokens), flat_reply(3)]
    session = session_of(export(*messages, directory="", location={"directory": "/p"}))
    turn = session.main.turns[0]
    assert (turn.usage, turn.extra_usage, turn.model) == (
        Usage(1, 2, 3, 9),
        Usage(output=4, reasoning=4),
        "m",
    )
    assert windows(session.main) == [["go"], ["go", "hm", "{}", "killed\nso far"]]
    assert (session.project, session.main.blocks[1].signature, results(session.main)[0][2]) == (
        "/p",
        "sig",
        True,
    )


def test_what_each_flat_message_adds():
    files = [{"mime": "text/plain", "data": "bm90ZXM="}, {"mime": "image/png", "data": "AAAA"}]
    messages = [
        flat("user", 1, text="see", files=files, skills=[{"text": "knots"}]),
        *(flat(kind, at, text=kind) for at, kind in enumerate(("synthetic", "system", "skill"), 2)),
        flat("shell", 5, command="make", output={"output": "ok"}),
        flat("shell", 6, command="serve", metadata={"background": True}),
        flat("location-switched", 7, location={"directory": "/q"}),
        *(flat(kind, at) for at, kind in enumerate(("agent-switched", "model-switched", "idle"), 8)),
        flat_reply(20),
    ]
    assert windows(session_of(export(*messages)).main) == [
        ["knots", "see", "notes", "[image/png]", "synthetic", "system", "skill", "make", "ok", "/q"]
    ]


@pytest.mark.parametrize(("status", "window"), [("completed", ["S", "lately"]), ("failed", ["a", "A"])])
def test_a_flat_compaction_is_billed_whether_or_not_it_succeeds(status, window):
    compaction = flat(
        "compaction", 3, status=status, summary="S", metadata={"recent": "lately"}, tokens={"input": 50}
    )
    talk = [flat("user", 1, text="a"), flat_reply(2, text("A")), compaction, flat_reply(4)]
    main, summariser = session_of(export(*talk)).threads
    assert (windows(main)[-1], prompts(summariser)) == (window, [50])


def test_a_session_that_version_2_migrated_counts_once_and_keeps_its_summariser_call():
    summarised = [
        user({"type": "compaction"}, id="msg_20", time={"created": 20}),
        reply(text("S"), finish(50), summary=True, id="s", at=21),
    ]
    migrated = [
        flat("user", 10, text="a", id="u10"),
        flat_reply(11, text("A"), id="a10"),
        flat("compaction", 20, status="completed", summary="S"),
    ]
    later = [flat("user", 30, text="b"), flat_reply(31)]
    main, summariser = session_of(export(*pair("a", 10), *summarised), export(*migrated, *later)).threads
    assert (windows(main), prompts(main), prompts(summariser)) == ([["a"], ["S", "b"]], [10, 31], [50])
