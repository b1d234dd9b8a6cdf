import pytest

from ctxlab.formats.report import Report, UnreadableError
from ctxlab.importer import import_logs
from ctxlab.model import Usage
from ctxlab.store import Store
from tests.formats.reading import (
    causes,
    encoded,
    kinds,
    outputs,
    prompts,
    read,
    results,
    session_of,
    split,
    windows,
)

HEADER = {"sessionId": "g-1", "projectHash": "abc", "startTime": "2026-03-01T10:00:00Z"}
SNAPSHOT = "<state_snapshot>S</state_snapshot>"


def user(text, **fields):
    return {"id": text, "type": "user", "content": [{"text": text}]} | fields


def gemini(text, prompt=10, **fields):
    return {"id": text, "type": "gemini", "content": text, "tokens": prompt and {"input": prompt}} | fields


def tool(response, status="success"):
    result = [{"functionResponse": {"id": "c", "response": response}}]
    return [
        {"id": "c", "name": "ls", "args": {}, "result": result, "status": status, "resultDisplay": "shown"}
    ]


def test_json_and_json_lines_agree():
    thought = {"thoughts": [{"subject": "Plan", "description": "look"}]}
    tokens = {"input": 100, "cached": 60, "output": 5, "thoughts": 7}
    first = gemini("A", tokens=tokens, toolCalls=tool({"output": "a.py"}), **thought)
    messages = [user("a"), {"id": "i", "type": "info", "content": "update"}, first, gemini("B")]
    session = session_of(HEADER | {"messages": messages, "summary": "T"})
    assert session == session_of([HEADER, *messages, {"$set": {"summary": "T"}}])
    main = session.main
    assert windows(main) == [["a"], ["a", "A", "{}", "a.py"]]
    assert outputs(main)[0] == ["Plan\nlook", "A", "{}"]
    assert (main.turns[0].usage, main.turns[0].extra_usage) == (
        Usage(40, 0, 60, 5),
        Usage(output=7, reasoning=7),
    )
    assert session.title == "T"


def test_a_message_without_tokens_is_context():
    main = session_of(
        [HEADER, user("a"), gemini("A", None, toolCalls=tool({"error": "no"}, "cancelled")), gemini("B")]
    ).main
    assert windows(main) == [["a", "A", "{}", "no"]]
    assert results(main) == [("no", "{}", True)]


def test_a_repeated_id_replaces_the_message_and_a_repeated_result_counts_once():
    echo = user("echo", content=tool({"output": "a.py"})[0]["result"])
    log = [
        HEADER,
        user("a"),
        gemini("A", None),
        gemini("A", 7, toolCalls=tool({"output": "a.py"})),
        echo,
        gemini("B", 9),
    ]
    main = session_of(log).main
    assert (prompts(main), windows(main)[1]) == ([7, 9], ["a", "A", "{}", "a.py"])


def test_an_older_copy_does_not_undo_what_a_message_gained():
    old = HEADER | {"messages": [user("a"), gemini("A", None)]}
    new = HEADER | {"messages": [user("a"), gemini("A", 7), user("b")]}
    assert session_of(old, new) == session_of(new)


def test_a_rewind_removes_the_message_and_all_after_it():
    log = [HEADER, user("a"), gemini("A"), user("b"), gemini("B"), {"$rewindTo": "b"}, user("c"), gemini("C")]
    main = session_of(log).main
    assert (windows(main)[-1], main.abandoned()) == (["a", "A", "c"], {2})


@pytest.mark.parametrize(
    "rewrite",
    [
        [{"$set": {"messages": [user(SNAPSHOT), user("b"), gemini("B")]}}],
        [user(SNAPSHOT), {"$patch": {"removeIds": ["a", "A"], "orderIds": [SNAPSHOT, "b", "B"]}}],
    ],
    ids=["$set", "$patch"],
)
def test_compression(rewrite):
    main = session_of(
        [HEADER, user("a"), gemini("A"), user("b"), gemini("B"), *rewrite, user("c"), gemini("C")]
    ).main
    assert windows(main)[2] == [SNAPSHOT, "b", "B", "c"]
    assert causes(main) == [[], [], ["compaction"]]


def test_a_patched_result_is_a_clearing():
    patch = {"$patch": {"id": "A", "toolCalls": tool({"output": "masked"})}}
    main = session_of(
        [HEADER, gemini("A", toolCalls=tool({"output": "long"})), gemini("B"), patch, gemini("C")]
    ).main
    assert windows(main)[1:] == [["A", "{}", "long"], ["A", "{}", "masked", "B"]]
    assert causes(main)[2] == ["clearing"]


def test_referenced_files_are_not_the_persons_words():
    parts = ["read @a", "\n--- Content from referenced files ---", {"text": "contents"}]
    assert kinds(session_of([HEADER, user("a", content=parts), gemini("A")]).main) == [
        "user",
        "injected",
        "injected",
    ]


def test_a_sub_agent_that_shares_the_session_id_is_a_thread():
    helper = [
        HEADER | {"kind": "subagent", "startTime": "2026-03-01T09:00:00Z"},
        user("task"),
        gemini("T", 3),
    ]
    threads = session_of(helper, [HEADER, user("a"), gemini("A")]).threads
    assert [(it.role, prompts(it)) for it in threads] == [("main", [10]), ("subagent", [3])]


def response(call_id, output):
    return {"functionResponse": {"id": call_id, "name": "ls", "response": {"output": output}}}


def calls(**outputs):
    return [
        {"id": key, "name": "ls", "args": key, "result": [response(key, text)]}
        for key, text in outputs.items()
    ]


def test_results_that_survive_compression_are_the_same_blocks():
    asked = {"functionCall": {"id": "y", "name": "ls", "args": "y"}}
    log = [
        *(
            HEADER,
            user("a"),
            gemini("A", toolCalls=calls(x="old")),
            user("r1", content=[response("x", "old")]),
        ),
        *(gemini("B", toolCalls=calls(y="new")), user("r2", content=[response("y", "new")]), gemini("C")),
        *(
            user(SNAPSHOT),
            gemini("B2", None, content=["B", asked]),
            user("r3", content=[response("y", "new")]),
        ),
        {"$patch": {"removeIds": ["a", "A", "r1", "B", "r2", "C"]}},
        gemini("D"),
    ]
    main = session_of(log).main
    assert (windows(main)[-1], causes(main)[-1]) == ([SNAPSHOT, "B", "y", "new"], ["compaction"])
    assert results(main) == [("old", "x", False), ("new", "y", False)]


def test_the_message_that_sent_a_result_overrules_the_call_but_keeps_its_failure():
    sent = user("r", content=[response("c", "cut")])
    log = [HEADER, gemini("A", toolCalls=tool({"output": "whole"}, "error")), sent, gemini("B")]
    assert results(session_of(log).main) == [("cut", "{}", True)]


@pytest.mark.parametrize("is_sent_apart", [False, True])
def test_masking_one_of_two_parallel_results_repeats_neither(is_sent_apart):
    masked = [response("x", "masked"), response("y", "two")]
    updates = [
        {"id": "A", "toolCalls": [{"id": key, "result": masked} for key in "xy"]},
        {"id": "r", "content": masked},
    ]
    sent = [user("r", content=[response("x", "one"), response("y", "two")])] * is_sent_apart
    first = gemini("A", toolCalls=calls(x="one", y="two"))
    main = session_of([HEADER, first, *sent, gemini("B"), {"$patch": {"updates": updates}}, gemini("C")]).main
    assert (windows(main)[-1], causes(main)[-1]) == (["A", "x", "y", "masked", "two", "B"], ["clearing"])


def test_a_tools_images_are_in_the_window():
    picture = {"inlineData": {"mimeType": "image/png", "data": "AA"}}
    inside = {"functionResponse": response("c", "ok")["functionResponse"] | {"parts": [picture]}}
    log = [
        HEADER,
        user("r", content=[inside]),
        {"id": "i", "type": "info", "content": [picture]},
        gemini("A"),
    ]
    assert kinds(session_of(log).main) == ["tool_result", "image", "image"]


def test_each_instruction_file_is_a_note():
    files = [
        f"--- Context from: {path} ---\nRule.\n--- End of Context from: {path} ---"
        for path in ("a.md", "{b}.md")
    ]
    context = "\n".join(["<session_context>", *files, "</session_context>"])
    window = session_of([HEADER, user(context), gemini("A")]).main.window(1)
    assert [(block.source, block.text) for block in window if block.kind == "note"] == [
        ("a.md", files[0]),
        ("{b}.md", files[1]),
    ]
    assert "\n".join(block.text.strip() for block in window) == context


def launching(agent_id):
    return gemini(
        f"run {agent_id}", toolCalls=[tool({"output": "ok"})[0] | {"id": agent_id, "agentId": agent_id}]
    )


def test_sub_agents_files_come_with_their_parents_and_join_it(tmp_path):
    (folder := tmp_path / "chats" / "g-1").mkdir(parents=True)
    (parent := folder.parent / "session.jsonl").write_bytes(encoded([HEADER, user("a"), launching("s1")]))
    for agent_id, reply in ("s1", launching("s2")), ("s2", gemini("deep")):
        header = HEADER | {"sessionId": agent_id, "kind": "subagent"}
        (folder / f"{agent_id}.jsonl").write_bytes(encoded([header, user("task"), reply]))
    assert import_logs(store := Store(), [parent]).session_ids == ["g-1"]
    assert [(thread.id, thread.parent, thread.launched_by) for thread in store.load("g-1").threads] == [
        ("main", "", ""),
        ("chat-2", "main", "s1"),
        ("chat-3", "chat-2", "s2"),
    ]


@pytest.mark.parametrize(
    ("path", "session_id"),
    [
        ("C:\\tmp\\chats\\g-1\\s1.jsonl", "g-1"),
        ("logs.zip/00000000-0000-4000-8000-00000000000a/s1.jsonl", "00000000-0000-4000-8000-00000000000a"),
        ("downloads/s1.jsonl", "s1"),
    ],
)
def test_a_folder_names_a_sub_agents_parent_only_where_gemini_cli_filed_it(path, session_id):
    _, (source,) = split(encoded([HEADER | {"sessionId": "s1", "kind": "subagent"}]), Report(), path)
    assert source.session_id == session_id


def test_a_fragment_without_the_header_starts_midway():
    main = session_of([user("b"), gemini("B", 50)]).main
    assert (main.starts_midway, prompts(main)) == (True, [50])


@pytest.mark.parametrize("reply", [gemini("A", type="qwen"), gemini("A", tokens={"promptTokenCount": 5})])
def test_a_look_alike_is_refused(reply):
    with pytest.raises(UnreadableError):
        read(HEADER | {"messages": [user("a"), reply]})
