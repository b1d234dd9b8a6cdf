import pytest

from ctxlab.model import StatedTotal, Usage
from ctxlab.store import Store
from tests.formats.reading import causes, kinds, read, results, session_of, windows
from tests.importer.pieces import totals
from tests.importer.stored import upload


def say(role, content, **fields):
    return {"role": role, "content": content} | fields


def step(command, output):
    return [say("assistant", f"Try.\n```\n{command}\n```", action=command), say("user", output)]


OPENING = [say("system", "rules"), say("user", "task")]
HISTORY = [*OPENING, *step("ls", "a.py"), *step("cat a.py", "pass"), *step("submit", "diff")]


def run(history=HISTORY, steps=(), **stats):
    return {"history": history, "trajectory": list(steps), "info": {"model_stats": stats}}


def test_commands_written_as_text_are_tool_calls():
    main = session_of(run(tokens_sent=900, tokens_received=40)).main
    assert windows(main)[1] == ["rules", "task", "Try.\n", "```\nls\n```", "a.py"]
    assert results(main)[0] == ("a.py", "```\nls\n```", False)
    assert [block.tool for block in main.blocks if block.kind == "tool_call"] == ["ls", "cat", "submit"]
    assert main.total_usage == Usage(input=900, output=40)


def test_function_calls_and_a_replay_without_usage():
    calls = [{"id": "c", "function": {"name": "bash", "arguments": "{}"}}]
    main = session_of(
        run(
            [*OPENING, say("assistant", "", tool_calls=calls), say("tool", "out", tool_call_ids=["c"])],
            tokens_sent=0,
        )
    ).main
    assert (results(main), main.total_usage) == ([("out", "{}", False)], None)


def test_demonstrations_are_no_calls():
    demo = [say("user", "example", is_demo=True), say("assistant", "solved", is_demo=True)]
    main = session_of(run([OPENING[0], *demo, OPENING[1], *step("ls", "a.py")])).main
    assert (len(main.turns), kinds(main)) == (1, ["system", "injected", "injected", "user"])


SHORTENED = [*OPENING, *step("ls", "(1 line omitted)"), *step("cat a.py", "pass")]


@pytest.mark.parametrize(
    "steps", [[{}, {}, {"query": SHORTENED}], [{}, {"messages": SHORTENED}, {"query": [{}]}]]
)
def test_what_was_sent_is_preferred_to_the_history(steps):
    main = session_of(run(steps=steps)).main
    assert [window[4] for window in windows(main)[1:]] == ["a.py", "(1 line omitted)"]
    assert causes(main) == [[], [], ["clearing"]]


def test_the_harnesss_closing_reply_is_no_call():
    assert (
        len(session_of(run([*HISTORY, say("assistant", "Exit due to cost limit")], api_calls=3)).main.turns)
        == 3
    )


def test_runs_of_one_task_differ_but_a_growing_file_keeps_its_id():
    short, grown, other = (
        session_of(run(history, [{"execution_time": seconds}]))
        for history, seconds in ((HISTORY[:4], 0.5), (HISTORY, 0.5), (HISTORY, 0.6))
    )
    assert short.id == grown.id != other.id


def test_each_attempt_is_a_thread():
    threads = session_of({"attempts": [run(tokens_sent=5), run(tokens_sent=7)]}).threads
    assert [thread.total_usage.input for thread in threads] == [5, 7]


@pytest.mark.parametrize("kept", [2, 4, 6])
def test_steps_that_the_history_lacks_are_turns(kept):
    pairs = zip(HISTORY[2::2], HISTORY[3::2], strict=True)
    steps = [
        {"response": reply["content"], "action": reply["action"], "observation": output["content"]}
        for reply, output in pairs
    ]
    whole, cut = (session_of(run(history, steps, api_calls=3)).main for history in (HISTORY, HISTORY[:kept]))
    assert (len(cut.turns), cut.blocks) == (3, whole.blocks)


def test_the_cost_of_all_attempts_is_stated():
    attempts = [run(instance_cost=0.25), run(instance_cost=0.5)]
    assert session_of({"attempts": attempts}).stated == (StatedTotal(cost_usd=0.75),)


def test_an_earlier_save_of_a_run_without_an_id_counts_once():
    upload(store := Store(), run(HISTORY[:4]), run(HISTORY))
    assert totals(store)["turns"] == 3


def test_unreadable_totals_are_named_once():
    (session,), report = read(run(tokens_sent="many"))
    assert len(session.main.turns) == 3
    assert [problem.reason.split(": ")[1] for problem in report.problems] == ["info.model_stats"]
