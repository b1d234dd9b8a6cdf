import pytest

from ctxlab.formats.claude_code.windows import CLEARED_RESULT
from ctxlab.importer import import_logs
from ctxlab.model import Usage
from ctxlab.store import Store
from tests.formats.claude_logs import Log, agent, text, use
from tests.formats.reading import causes, encoded, kinds, outputs, prompts, read, results, session_of, windows


def main_of(log):
    return session_of(log.lines).main


def test_the_lines_of_one_response_are_one_call_with_the_last_output_count():
    log = Log()
    log.user("go")
    log.reply(
        100, {"type": "thinking", "thinking": "hm", "signature": "sig"}, "Reading.", use("a"), output=77
    )
    main = main_of(log)
    assert [turn.usage for turn in main.turns] == [Usage(input=100, output=77)]
    assert outputs(main) == [["hm", "Reading.", '{"file_path":"a"}']]


def test_cache_writes_keep_their_lifetimes_apart():
    log = Log().talk(5)
    log.lines[-1]["message"]["usage"] |= {
        "cache_read_input_tokens": 700,
        "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
    }
    assert main_of(log).turns[0].usage == Usage(5, 300, 700, 20, cache_write_1h=200)


@pytest.mark.parametrize("interleaved", [False, True])
def test_parallel_tools_fork_the_chain_but_lose_no_result(interleaved):
    log = Log()
    log.user("go")
    first = log.reply(100, use("a"))
    if interleaved:
        log.result("a", "A")
    second = log.reply(100, use("b"), parentUuid=first)
    if not interleaved:
        log.result("a", "A", parentUuid=first)
    log.result("b", "B", parentUuid=second)
    log.reply(200, "done")
    main = main_of(log)
    assert prompts(main) == [100, 200]
    assert windows(main)[1] == ["go", '{"file_path":"a"}', '{"file_path":"b"}', "A", "B"]
    assert results(main) == [("A", '{"file_path":"a"}', False), ("B", '{"file_path":"b"}', False)]


def test_a_reused_tool_id_is_answered_by_the_nearest_call():
    log = Log()
    log.user("go")
    for prompt, name in ((100, "one"), (200, "two")):
        log.reply(prompt, use("same", path=name))
        log.result("same", name)
    log.reply(300, "done")
    assert results(main_of(log)) == [("one", '{"path":"one"}', False), ("two", '{"path":"two"}', False)]


def test_a_rewind_leaves_the_abandoned_branch_billed_but_unseen():
    log = Log().talk(100)
    fork = log.last
    log.talk(200)
    log.user("instead", parentUuid=fork)
    log.reply(210, "fine")
    main = main_of(log)
    assert (prompts(main), main.abandoned()) == ([100, 200, 210], {2})
    assert windows(main)[2] == ["question 100", "answer 100", "instead"]


def test_a_compaction_replaces_the_history_and_owns_what_is_injected_with_it():
    log = Log().talk(100, 200)
    log.compact("So far: two questions.")
    log.line("attachment", attachment={"type": "file", "content": {"type": "text", "file": "a.py again"}})
    log.talk(90)
    main = main_of(log)
    assert causes(main) == [[], [], ["compaction"]]
    assert windows(main)[2] == ["So far: two questions.", "a.py again", "question 90"]
    assert [main.blocks[it].kind for it in main.turns[2].edits[0].added] == ["summary", "injected"]


def test_a_compaction_that_ends_the_log_is_counted():
    log = Log().talk(100)
    log.compact("S")
    assert (main_of(log).late_compactions, causes(main_of(log))) == (1, [[]])


def test_a_microcompaction_clears_the_named_results_in_place():
    log = Log()
    log.user("go")
    for prompt, name in ((100, "a"), (200, "b")):
        log.reply(prompt, use(name))
        log.result(name, name.upper())
    log.line("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["a"]})
    log.reply(180, "done")
    main = main_of(log)
    assert (windows(main)[1][2], causes(main)[2]) == ("A", ["clearing"])
    assert windows(main)[2][2::2] == [CLEARED_RESULT, "B"]


def test_an_image_is_never_text():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
    log = Log()
    log.user([text("see"), picture])
    log.reply(100, use("a"))
    log.result("a", [text("shot"), picture])
    log.reply(200, "seen")
    images = [block for block in main_of(log).window(2) if block.kind == "image"]
    assert [(it.text, it.media, it.component) for it in images] == [
        ("[image/png]", "data:image/png;base64,QUJD", component) for component in ("history", "tool_output")
    ]


def test_local_messages_progress_and_display_copies_are_not_counted():
    log = Log()
    log.user("go")
    log.reply(0, "API Error", model="<synthetic>", isApiErrorMessage=True)
    log.reply(100, use("a"))
    log.line("progress", data={"type": "agent_progress", "message": agent("x").talk(999).lines[-1]})
    log.result("a", "short", toolUseResult={"stdout": "a long display copy"})
    log.reply(200, "done")
    main = main_of(log)
    assert (prompts(main), windows(main)[1]) == ([100, 200], ["go", '{"file_path":"a"}', "short"])


def test_only_typed_words_are_the_users():
    log = Log()
    log.user("Caveat", isMeta=True)
    log.user([text("<system-reminder>x</system-reminder>"), text("typed")])
    log.line("attachment", attachment={"type": "nested_memory", "content": {"content": "Use tabs."}})
    log.line("attachment", attachment={"type": "hook_success", "content": "not sent"})
    log.reply(100, "ok")
    assert kinds(main_of(log)) == ["injected", "injected", "user", "note"]


def test_a_dangling_first_parent_means_that_the_log_starts_midway():
    log = Log()
    log.last = "lost"
    assert main_of(log.talk(100)).starts_midway
    assert not main_of(Log().talk(100)).starts_midway


def test_a_parent_cycle_falls_back_on_the_order_of_the_lines():
    log = Log().talk(100, 200)
    log.lines[0]["parentUuid"] = log.lines[2]["uuid"]
    log.lines[2]["parentUuid"] = log.lines[2]["uuid"]
    assert windows(main_of(log))[1] == ["question 100", "answer 100", "question 200"]


def test_lines_without_ids_or_times_are_never_taken_for_copies():
    turn = [
        {"type": "user", "message": {"content": "again"}},
        {"type": "assistant", "message": {"content": "ok"}},
    ]
    assert windows(session_of(turn * 2).main) == [["again"], ["again", "ok", "again"]]


def test_a_chosen_title_beats_a_generated_one():
    log = Log().talk(100)
    log.lines += [{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Theirs"}]
    session = session_of(log.lines)
    assert (session.id, session.title, session.project) == ("s1", "Mine", "/repo")


def test_a_new_kind_of_attachment_is_counted():
    log = Log().talk(100)
    log.line("attachment", attachment={"type": "novel"})
    assert read(log.lines)[1].unknown_records == {"attachment/novel": 1}


def launching(result_fields):
    log = Log()
    log.user("go")
    log.reply(100, use("t1", "Task", prompt="question 50", description="Look around"))
    log.result("t1", "found", **result_fields)
    log.reply(200, "done")
    return log


def assert_one_subagent(session):
    main, child = session.threads
    assert (prompts(main), prompts(child), windows(child)[0]) == ([100, 200], [50, 60], ["question 50"])
    assert (child.role, child.parent, child.launched_by, child.title) == (
        "subagent",
        "main",
        "t1",
        "Look around",
    )


def test_inline_sidechain_lines_are_a_thread_linked_by_its_brief():
    log, side = launching({}), Log("side", sessionId="s1", isSidechain=True).talk(50, 60)
    for at, line in enumerate(side.lines):
        line |= {"uuid": f"side-{at}", "parentUuid": f"side-{at - 1}" if at else None}
    assert_one_subagent(session_of(log.lines[:2] + side.lines + log.lines[2:]))


@pytest.mark.parametrize("result_fields", [{}, {"toolUseResult": {"agentId": "x"}}])
def test_a_side_file_is_a_thread_in_either_order(result_fields):
    files = launching(result_fields).lines, agent("x").talk(50, 60).lines
    assert_one_subagent(session_of(*files))
    assert session_of(*files) == session_of(*reversed(files))


def test_a_compaction_side_file_is_a_summariser_and_not_an_agent():
    session = session_of(Log().talk(100).lines, agent("acompact-1").talk(120).lines)
    assert [thread.role for thread in session.threads] == ["main", "summariser"]
    assert session.agents == (session.main,)


def test_a_side_file_that_cannot_be_read_does_not_stop_the_import(tmp_path):
    (tmp_path / "log.jsonl").write_bytes(encoded(Log().talk(100, 200).lines))
    (tmp_path / "agent-torn.jsonl").write_text('{\n"role": "user"\n}\n]}\n')
    store = Store()
    (session_id,) = import_logs(store, [tmp_path / "log.jsonl"]).session_ids
    assert prompts(store.load(session_id).main) == [100, 200]
