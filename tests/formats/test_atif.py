from ctxlab.formats.atif import Atif
from ctxlab.model import StatedTotal, Usage
from tests.formats.reading import causes, encoded, kinds, prompts, results, session_of, windows

RUN = "3f2a9c1e-0000-4000-8000-000000000000"
BOUNDARY = {
    "source": "system",
    "message": "compacted",
    "extra": {"context_management": {"boundary": "replace"}},
}


def trajectory(*steps, **fields):
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": RUN,
        "agent": {"name": "a"},
        "steps": list(steps),
    } | fields


def user(text, **fields):
    return {"source": "user", "message": text} | fields


def agent(text, prompt=10, **fields):
    return {"source": "agent", "message": text, "metrics": prompt and {"prompt_tokens": prompt}} | fields


def using(arguments, **result):
    calls = [{"tool_call_id": "c", "function_name": "run", "arguments": arguments}]
    return {"tool_calls": calls, "observation": {"results": [{"source_call_id": "c"} | result]}}


def test_the_window_is_the_earlier_steps():
    extra = {"cache_creation_input_tokens": 20}
    metrics = {"prompt_tokens": 100, "cached_tokens": 70, "completion_tokens": 5, "extra": extra}
    first = agent("A", metrics=metrics, reasoning_content="hm", **using({}, content="out"))
    described = {"name": "a", "model_name": "m", "tool_definitions": [{"name": "run"}]}
    steps = {"source": "system", "message": "rules"}, user("go"), first, agent("B")
    session = session_of(trajectory(*steps, agent=described, final_metrics={"total_prompt_tokens": 9999}))
    assert windows(session.main)[1] == ['{"name":"run"}', "rules", "go", "hm", "A", "{}", "out"]
    assert (session.main.turns[0].usage, session.main.turns[0].model) == (Usage(10, 20, 70, 5), "m")
    assert (session.id, session.main.total_usage) == (f"atif-{RUN}", None)


def test_terminal_output_answers_the_reply():
    step = agent('{"keys": "ls"}', observation={"results": [{"content": "a.py"}]})
    assert results(session_of(trajectory(step)).main) == [("a.py", '{"keys": "ls"}', False)]


def test_a_converted_result_is_read_without_its_display_copy():
    extra = {"tool_result_metadata": {"raw_tool_result": {"content": "no"}}, "tool_result_is_error": True}
    step = agent("", **using({}, content="no\n\n[metadata] {}", extra=extra))
    assert results(session_of(trajectory(step)).main) == [("no", "{}", True)]


def test_steps_that_are_no_calls_are_context():
    steps = (
        agent("copied", is_copied_context=True),
        agent("scripted", llm_call_count=0),
        agent("unbilled", None),
    )
    assert windows(session_of(trajectory(*steps, agent("A"))).main) == [["copied", "scripted", "unbilled"]]


def test_without_any_usage_every_reply_is_a_turn():
    assert prompts(session_of(trajectory(agent("A", None), agent("B", None), schema_version="1.4")).main) == [
        None,
        None,
    ]


def test_a_boundary_replaces_the_context():
    boundary = BOUNDARY | {"observation": {"results": [{"content": "S"}]}}
    main = session_of(
        trajectory(
            {"source": "system", "message": "rules"}, user("a"), agent("A"), boundary, user("b"), agent("B")
        )
    ).main
    assert windows(main)[1] == ["rules", "S", "b"]
    assert (kinds(main), causes(main)[1]) == (["system", "summary", "user"], ["compaction"])


def test_a_continuation_and_its_summariser_join_the_run():
    first = trajectory(user("task"), agent("A", 1), BOUNDARY)
    summary = trajectory(user("summarise"), agent("S", 2), session_id=f"{RUN}-summarization-1-summary")
    copied = user("task", is_copied_context=True), user("handoff", is_copied_context=True)
    second = trajectory(*copied, agent("B", 3), session_id=f"{RUN}-cont-1")
    assert session_of(first).main.late_compactions == 1
    main, summariser = session_of(second, summary, first).threads
    assert (windows(main), kinds(main)) == ([["task"], ["task", "handoff"]], ["user", "summary"])
    assert (causes(main), main.late_compactions) == ([[], ["compaction"]], 0)
    assert (summariser.role, summariser.parent, prompts(summariser)) == ("summariser", "main", [2])


def test_sidechain_steps_are_a_thread():
    side = {"extra": {"is_sidechain": True, "agent_id": "x"}}
    steps = (
        agent("", **using({"prompt": "look"}, content="seen")),
        user("look", **side),
        agent("seen", **side),
        agent("B"),
    )
    main, helper = session_of(trajectory(*steps)).threads
    assert (windows(main)[1], windows(helper)) == (['{"prompt":"look"}', "seen"], [["look"]])
    assert (helper.parent, helper.launched_by) == ("main", "c")


def test_a_referenced_sub_agent_may_be_embedded_or_a_file():
    launch = agent("", **using({}, subagent_trajectory_ref=[{"trajectory_id": "t2"}]))
    child = trajectory(user("look"), agent("seen", 3), trajectory_id="t2")
    embedded = session_of(trajectory(launch, subagent_trajectories=[child]))
    assert embedded == session_of(child, trajectory(launch))
    assert [(it.id, it.launched_by, prompts(it)) for it in embedded.threads] == [
        ("main", "", [10]),
        ("t2", "c", [3]),
    ]


def test_a_constant_id_does_not_join_unrelated_runs():
    one, other = (
        session_of(trajectory(user(it), agent("A"), session_id="NORMALIZED_SESSION_ID")) for it in "ab"
    )
    assert one.id != other.id


def test_companions_are_only_sought_beside_the_file(tmp_path):
    (folder := tmp_path / "run").mkdir()
    for path in folder / "next.json", folder / "other.json", tmp_path / "private.json":
        path.touch()
    step = agent("", **using({}, subagent_trajectory_ref=[{"trajectory_path": "../private.json"}]))
    (folder / "first.json").write_bytes(encoded(trajectory(step, continued_trajectory_ref="next.json")))
    assert Atif().companions(folder / "first.json", "") == [folder / "next.json"]


def test_the_providers_own_usage_in_extra():
    extra = {
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
        "speed": "fast",
        "server_tool_use": {"web_search_requests": 2},
        "reasoning": "high",
    }
    (turn,) = session_of(trajectory(agent("A", metrics={"prompt_tokens": 100, "extra": extra}))).main.turns
    assert (turn.usage, turn.tier) == (Usage(70, 30, cache_write_1h=20), "fast")
    assert turn.server_tools == (("web_search", 2),)


def test_the_window_of_a_call_with_several_passes_is_the_last():
    extra = {
        "iterations": [{"type": "message", "input_tokens": size, "output_tokens": 1} for size in (40, 60)]
    }
    (turn,) = session_of(trajectory(agent("A", metrics={"prompt_tokens": 100, "extra": extra}))).main.turns
    assert (turn.usage.prompt, [call.usage.prompt for call in turn.side_calls]) == (60, [40])


def test_the_final_metrics_are_stated_or_else_the_steps_costs():
    step = agent("A", metrics={"prompt_tokens": 10, "cost_usd": 0.25})
    final = {
        "total_prompt_tokens": 30,
        "total_cost_usd": 0.75,
        "extra": {"total_cache_creation_input_tokens": 5},
    }
    assert session_of(trajectory(step, final_metrics=final)).stated == (StatedTotal("", Usage(25, 5), 0.75),)
    assert session_of(trajectory(step, step)).stated == (StatedTotal(cost_usd=0.5),)
