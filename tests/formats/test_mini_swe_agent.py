from ctxlab.model import StatedTotal, Usage
from ctxlab.store import Store
from tests.formats.reading import kinds, outputs, prompts, results, session_of, windows
from tests.importer.pieces import totals
from tests.importer.stored import upload

OPENING = [{"role": "system", "content": "rules"}, {"role": "user", "content": "task"}]


def run(*messages):
    return {"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": [*OPENING, *messages]}


def response(prompt, said="copy", **usage):
    body = {"id": f"r{prompt}", "model": "m", "choices": [{"message": {"content": said}}]}
    return {"response": body | {"usage": {"prompt_tokens": prompt} | usage}}


def test_extra_and_the_exit_message_are_not_sent():
    calls = [{"id": "c", "function": {"name": "bash", "arguments": "{}"}}]
    log = run(
        {"role": "assistant", "tool_calls": calls, "extra": response(10, prompt_cache_hit_tokens=4)},
        {
            "role": "tool",
            "tool_call_id": "c",
            "content": "no",
            "extra": {"raw_output": "copy", "returncode": 1},
        },
        {"role": "assistant", "content": "done", "extra": response(20)},
        {"role": "exit", "content": "diff"},
    )
    main = session_of(log).main
    assert [block.text for block in main.blocks] == ["rules", "task", "{}", "no", "done"]
    assert (main.turns[0].usage, results(main)) == (Usage(6, 0, 4), [("no", "{}", True)])


def test_an_old_bare_list():
    log = [
        *OPENING,
        {"role": "assistant", "content": "Look.\n```bash\nls\n```"},
        {"role": "user", "content": "<returncode>0</returncode>a.py"},
        {"role": "assistant", "content": "I forgot the command."},
        {"role": "user", "content": "Give exactly one command."},
        {"role": "assistant", "content": "Sorry."},
    ]
    main = session_of(log).main
    assert kinds(main) == ["system", "user", "assistant", "tool_call", "tool_result", "assistant", "injected"]
    assert (prompts(main), results(main)[0][1:]) == ([None] * 3, ("```bash\nls\n```", False))


def test_an_unparsed_reply_is_billed_but_not_kept():
    complaint = {"role": "user", "content": "Bad format.", "extra": response(10, "garbled")}
    main = session_of(run(complaint, {"role": "assistant", "content": "ok", "extra": response(12)})).main
    assert (outputs(main), windows(main)[1]) == ([["garbled"], ["ok"]], ["rules", "task", "Bad format."])


def test_the_responses_api():
    call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"}
    reply = {"object": "response", "id": "r", "output": [call], "usage": {"input_tokens": 7}}
    main = session_of(run(reply, {"type": "function_call_output", "call_id": "c", "output": "out"})).main
    assert (prompts(main), results(main)) == ([7], [("out", "{}", False)])


def test_the_service_tier_and_the_runs_own_cost():
    extra = response(10)
    extra["response"]["service_tier"] = "flex"
    log = run({"role": "assistant", "content": "done", "extra": extra})
    session = session_of(log | {"info": {"model_stats": {"instance_cost": 0.5}}})
    assert (session.main.turns[0].tier, session.stated) == ("flex", (StatedTotal(cost_usd=0.5),))


def test_an_earlier_save_of_a_run_without_an_id_counts_once():
    replies = [{"role": "assistant", "content": text} for text in "AB"]
    upload(store := Store(), run(replies[0]), run(*replies))
    assert totals(store)["turns"] == 2
