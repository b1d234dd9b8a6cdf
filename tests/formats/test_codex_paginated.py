"""Rollouts as Codex writes them since it numbers their lines: tools, bills, reverts and forks."""

import pytest
import zstandard

from ctxlab.formats.codex import Codex
from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import causes, encoded, kinds, prompts, read_file, results, session_of, windows
from tests.formats.test_codex import (
    CHILD,
    FORK,
    ROOT,
    answer,
    billed,
    call,
    event,
    exchange,
    line,
    meta,
    say,
    spawned,
)

REVERT = "01900000-0002-7000-8000-000000000000"
SUMMARY = {"type": "compaction", "encrypted_content": "opaque"}
TOOLS = line(
    "response_item",
    type="additional_tools",
    role="developer",
    tools=[
        {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]},
        {
            "type": "namespace",
            "name": "mcp__tides",
            "description": "Tide tables.",
            "tools": [{"name": "high"}, {"name": "low", "defer_loading": True}],
        },
    ],
)


def numbered(*lines, start=0):
    return [value | {"ordinal": ordinal} for ordinal, value in enumerate(lines, start)]


def record(prompt, thread_id=ROOT, **fields):
    ids = {"response_id": f"resp_{prompt}", "thread_id": thread_id, "session_id": ROOT}
    return line("token_usage_record", usage={"input_tokens": prompt}, **ids, **fields)


def asked(question, prompt, total=None):
    return [say("user", question), say("assistant", question.upper()), record(prompt), billed(prompt, total)]


def labelled(role, **texts):
    message = say(role, *texts.values())
    labels = [label.replace("__", ".") for label in texts]
    message["payload"]["internal_chat_message_metadata_passthrough"] = {"content_item_kinds": labels}
    return message


def compacted(*history, **fields):
    items = [*(item["payload"] for item in history), SUMMARY]
    return line("compacted", message="", replacement_history=items, **fields)


def continuing(base, end, *lines, thread_id=ROOT, **fields):
    header = meta(thread_id, history_base={"thread_id": base, "end_ordinal_exclusive": end}, **fields)
    return numbered(header, *lines, start=end)


def filed(folder, day, name, log, suffix=".jsonl"):
    path = folder / "sessions" / day / f"rollout-{name}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(zstandard.compress(encoded(log)) if suffix.endswith(".zst") else encoded(log))
    return path


def test_a_system_prompt_that_the_history_holds_counts_once():
    main = session_of([meta(), say("developer", "rules"), *asked("a", 10)]).main
    assert windows(main) == [["rules", "a"]]


def test_a_change_of_model_brings_its_system_prompt_and_a_change_back_restores_the_headers():
    newer = labelled("developer", model__base_instructions="newer rules")
    log = [meta(), *asked("a", 10), compacted(newer), *asked("b", 11), compacted(), *asked("c", 12)]
    assert [window[0] for window in windows(session_of(log).main)] == ["rules", "newer rules", "rules"]
    assert kinds(session_of(log).main, 2) == ["system", "summary", "user"]


def test_each_shown_tool_is_a_block_and_mcp_tools_are_named_by_server():
    use = line("response_item", type="function_call", namespace="mcp__tides", name="high", call_id="c")
    log = [meta(dynamic_tools=[{"name": "exec"}]), TOOLS, use, record(5), answer("c", "noon"), *asked("a", 9)]
    window = session_of(log).main.window(2)
    assert [(block.kind, block.tool) for block in window if block.tool] == [
        ("tool_schema", "exec"),
        ("tool_schema", "mcp__tides__high"),
        ("tool_call", "mcp__tides__high"),
        ("tool_result", "mcp__tides__high"),
    ]
    (instructions,) = (block for block in window if block.source == "mcp_instructions_delta")
    assert (instructions.text, instructions.component) == ("## tides\nTide tables.", "tools")


@pytest.mark.parametrize(
    ("folder", "path"), [("/repo", "/repo/AGENTS.md"), ("C:\\repo", "C:\\repo\\AGENTS.md")]
)
def test_instruction_files_skills_and_injected_text_are_told_apart(folder, path):
    notes = f"# AGENTS.md instructions for {folder}\n\nBe brief.\n\n--- project-doc ---\n\nUse tabs."
    skills = say("developer", "<skills_instructions>- knots</skills_instructions>")
    context = labelled("user", agents_md__instructions=notes, clock__time="It is noon.", user__text="go")
    window = session_of([meta(), skills, context, record(5)]).main.window(1)
    assert [(block.kind, block.source) for block in window[1:]] == [
        ("system", "skill_listing"),
        ("note", "~/.codex/AGENTS.md"),
        ("note", path),
        ("injected", "clock.time"),
        ("user", ""),
    ]
    assert window[2].text + window[3].text == notes


def test_an_outputs_parts_share_the_cap_that_its_line_states():
    parts = [{"type": "input_text", "text": text} for text in ("Done", "a" * 20 + "z" * 20, "late")]
    capped = answer("c", parts) | {"metadata": {"fallback_token_limit_override": 3}}
    main = session_of([meta(), call("c", "cat"), capped]).main
    assert results(main)[0][0] == "Done\naaaa…8 tokens truncated…zzzz\n[omitted 1 text items ...]"


def test_a_tool_call_without_output_is_answered_in_later_requests_only():
    interrupted = [meta(), call("c", "sleep"), record(5)]
    assert results(session_of(interrupted).main) == []
    assert windows(session_of([*interrupted, *asked("a", 9)]).main)[1] == ["rules", "sleep", "aborted", "a"]


def test_a_remote_compaction_is_billed_although_codexs_own_total_leaves_it_out():
    compaction = [record(30), compacted(compaction_response_id="resp_30"), billed(0, total=20)]
    session = session_of([meta(), *asked("a", 20), *compaction, *asked("b", 7, total=27)])
    main, summariser = session.threads
    assert (prompts(main), causes(main)) == ([20, 7], [[], ["compaction"]])
    assert (summariser.role, prompts(summariser)) == ("summariser", [30])
    assert windows(summariser) == [["rules", "a", "A"]]
    assert session.stated == (StatedTotal(usage=Usage(input=27)),)


def test_the_previous_model_compacts_after_a_change_of_model():
    old, new = ([event("task_started"), line("turn_context", model=name)] for name in ("old", "new"))
    compaction = [record(30, model="new"), compacted()]
    log = [meta(), *old, *asked("a", 20), new[0], *compaction, new[1], *asked("b", 7)]
    assert [[turn.model for turn in thread.turns] for thread in session_of(log).threads] == [
        ["old", "new"],
        ["old"],
    ]


def test_an_old_log_that_a_new_version_resumes_bills_each_call_once_and_totals_both_runs():
    session = session_of([meta(), *exchange("a", 10), *asked("b", 20), *asked("c", 30, total=50)])
    assert (prompts(session.main), session.stated[0].usage.prompt) == ([10, 20, 30], 60)


def test_tiers_and_billed_searches():
    def tier(name):
        return event("thread_settings_applied", thread_settings={"service_tier": name})

    searches = [
        line("response_item", type="web_search_call", action={"type": kind})
        for kind in ("search", "open_page", "search")
    ]
    log = [meta(), tier("priority"), say("user", "a"), *searches, record(5), tier("default"), *asked("b", 9)]
    turns = session_of(log).main.turns
    assert [(turn.tier, turn.server_tools) for turn in turns] == [
        ("priority", (("web_search", 2),)),
        ("", ()),
    ]


def test_bookkeeping_is_known_and_mail_between_agents_is_injected():
    bookkeeping = [line(name) for name in ("world_state", "retained_context", "security_risk_score")]
    settings = line("response_item", type="configuration_update", reasoning={"effort": "low"})
    mail = line(
        "response_item",
        type="agent_message",
        content=[{"type": "encrypted_content", "encrypted_content": "x"}],
    )
    older = line("inter_agent_communication", content="Count ropes.")
    window = session_of([meta(), *bookkeeping, settings, mail, older, record(5)]).main.window(1)
    assert [(block.kind, block.text, block.signature) for block in window[1:]] == [
        ("injected", "", "x"),
        ("injected", "Count ropes.", ""),
    ]


def test_a_sub_agent_is_tied_to_the_call_that_started_it():
    started = {"type": "SubAgentActivity", "kind": "started", "id": "c", "agent_thread_id": CHILD}
    parent = [meta(), call("c", "help"), record(5), event("item_completed", item=started)]
    guardian = meta(FORK, parent_thread_id=ROOT, source={"subagent": {"other": "guardian"}})
    threads = session_of(parent, [spawned(CHILD, ROOT), *asked("a", 7)], [guardian, *asked("b", 9)]).threads
    assert {(thread.id, thread.title, thread.launched_by) for thread in threads[1:]} == {
        (CHILD, "", "c"),
        (FORK, "guardian", ""),
    }


FIRST = numbered(meta(), *asked("a", 10), *asked("wrong", 20, total=30))
SECOND = continuing(ROOT, 5, billed(10), *asked("b", 21, 31), *asked("no", 30, 61), timestamp="2026-03-09")
THIRD = continuing(REVERT, 11, *asked("c", 31, total=62), timestamp="2026-03-10")


@pytest.mark.parametrize("order", [1, -1])
def test_each_revert_is_a_branch_of_one_thread(order):
    (main,) = session_of(*[FIRST, SECOND, THIRD][::order]).threads
    assert (prompts(main), [turn.parent for turn in main.turns]) == ([10, 20, 21, 30, 31], [0, 1, 1, 3, 3])
    assert windows(main)[-1] == ["rules", "a", "A", "b", "B", "c"]


def test_a_revert_read_alone_starts_midway():
    main = session_of(SECOND).main
    assert (main.starts_midway, prompts(main)) == (True, [21, 30])


def test_a_file_brings_its_reverts_and_sub_agents_from_other_days_compressed_or_not(tmp_path):
    late = event("task_complete") | {"timestamp": "2026-03-05T10:00:00Z"}
    first = filed(tmp_path, "2026/03/01", ROOT, [*FIRST, late], ".jsonl.zst")
    child = filed(tmp_path, "2026/03/05", CHILD, [spawned(CHILD, ROOT)], ".jsonl.zst")
    second = filed(tmp_path, "2026/03/20", f"{ROOT}_{REVERT}", SECOND)
    filed(tmp_path, "2026/03/20", FORK, [meta(FORK, forked_from_id=ROOT)])
    assert sorted(Codex().companions(first, ROOT)) == [child, second]
    assert sorted(Codex().companions(second, ROOT)) == [first, child]


def test_a_fork_inherits_the_history_that_it_points_to_but_none_of_its_calls(tmp_path):
    filed(tmp_path, "2026/03/01", ROOT, FIRST, ".jsonl.zst")
    filed(tmp_path, "2026/03/09", f"{ROOT}_{REVERT}", SECOND)
    log = continuing(REVERT, 11, *asked("f", 40, total=71), thread_id=FORK, forked_from_id=ROOT)
    (session,), _ = read_file(filed(tmp_path, "2026/04/01", FORK, log))
    assert (session.id, prompts(session.main), session.main.starts_midway) == (FORK, [40], False)
    assert windows(session.main) == [["rules", "a", "A", "b", "B", "f"]]
    assert session.stated[0].usage.prompt == 40
    uploaded = session_of(log).main
    assert (windows(uploaded), uploaded.starts_midway) == ([["rules", "f"]], True)


def test_a_parents_compaction_is_not_the_forks(tmp_path):
    filed(tmp_path, "2026/03/01", ROOT, numbered(meta(), *asked("a", 10), record(11), compacted()))
    log = continuing(ROOT, 7, *asked("f", 5), thread_id=FORK, forked_from_id=ROOT)
    (session,), _ = read_file(filed(tmp_path, "2026/03/01", FORK, log))
    (main,) = session.threads
    assert (kinds(main), causes(main), main.late_compactions) == (["system", "summary", "user"], [[]], 0)


@pytest.mark.parametrize("base", [FORK, "../*"], ids=["itself", "a pattern"])
def test_a_fork_that_points_nowhere_sensible_still_loads(tmp_path, base):
    log = continuing(base, 5, *asked("f", 5), thread_id=FORK, forked_from_id=ROOT)
    (session,), _ = read_file(filed(tmp_path, "2026/03/01", FORK, log))
    assert windows(session.main) == [["rules", "f"]]


def test_a_migrated_file_continues_its_earlier_form():
    calls = [event("task_started", turn_id="t"), *exchange("a", 10), *exchange("b", 20)]
    migrated = numbered(meta(history_mode="paginated"), *calls, *asked("c", 30))
    main = session_of(migrated, [meta(), *calls]).main
    assert (prompts(main), windows(main)[-1]) == ([10, 20, 30], ["rules", "a", "A", "b", "B", "c"])


def test_an_image_that_compactions_repeat_is_one_block():
    picture = line("response_item", role="user", content=[{"image_url": "data:image/png;base64,AAAA"}])
    log = [
        meta(),
        picture,
        *asked("a", 10),
        compacted(picture),
        *asked("b", 11),
        compacted(picture),
        record(12),
    ]
    assert [block.kind for block in session_of(log).main.blocks].count("image") == 1
