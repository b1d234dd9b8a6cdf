import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxlab.assembler.lines import FIRST_GAP, GAP, excerpt, lines_of
from ctxlab.assembler.policy_files import PolicyError, load_policy, parse_policy, policy_toml
from ctxlab.assembler.reuse import FEATURES, FITTED
from ctxlab.integrations.context import Context
from ctxlab.model import Block
from ctxlab.replay import Replayer
from ctxlab.runtime.requests import blank_request, write_window
from ctxlab.tokens.counting import count_tokens
from ctxlab.wire.protocols import ANTHROPIC
from tests.benchmarks.reuse import fitted, samples
from tests.replay.scripts import Script, last_window, main_of, replayed, texts

AT_ONCE = ("thin.keep_recent=2", "thin.patience=0", "thin.at_least=0")
CHATTER = "".join(f"step {at} of the build went as expected\n" for at in range(60))


def source(name, count=40):
    return "".join(f"    total += weigh({name!r}, {at}) * factor\n" for at in range(count))


def batches(result):
    return [it.number for it in result.turns if any(edit.rule == "thin" for edit in it.assembly.edits)]


def aged(script, turns=3):
    return script.calls(turns, tool="Bash", result="ran", tokens=5, command="make").say()


def written(script, tool, **arguments):
    script.respond(Block("tool_call", json.dumps(arguments), tokens=900, tool=tool, call_id="w"))
    return script.given(Block("tool_result", "ok", tokens=5, call_id="w"))


def test_a_name_stays_with_its_whole_line_and_the_gaps_are_marked():
    line = "orders_v1 is live. orders_v2 is obsolete\n"
    script = aged(Script().user().call("Bash", CHATTER + line + CHATTER, tokens=1_200, command="make"))
    result = main_of(script.call("Drop", table="orders_v2"), *AT_ONCE, "thin.edit_weight=0")
    assert texts(result.window(5), "tool_result")[0] == f"{FIRST_GAP}\n{line}{GAP}\n"
    assert (result.totals.needs, result.totals.misses) == (1, 0)


def test_a_file_that_was_read_stays_for_edits_until_it_is_old():
    def first_result(turns):
        script = aged(Script().user().call("Read", source("a"), tokens=600, path="a.py"), turns)
        return texts(
            last_window(script.calls(4, tokens=200).say(), *AT_ONCE, "thin.min_uses=6"), "tool_result"
        )[0]

    assert (first_result(1), first_result(200)) == (source("a"), "[result cleared]")


def test_of_lines_shown_twice_the_later_copy_stays():
    script = Script().user().call("Read", source("a") + source("b"), tokens=1_200, path="a.py")
    script = aged(script.call("Bash", source("b"), tokens=600, command="tail -40 a.py"))
    results = texts(last_window(script, *AT_ONCE, "thin.min_uses=0"), "tool_result")
    assert results[:2] == [f"{source('a')}{FIRST_GAP}\n", source("b")]


def test_an_edit_loses_the_text_that_it_replaced_and_stays_json():
    edit = {"path": "a.py", "old_string": source("old"), "new_string": source("new")}
    script = aged(written(Script().user(), "Edit", **edit))
    thinned, whole = (
        json.loads(texts(last_window(script, *AT_ONCE, "thin.min_uses=0", it), "tool_call")[0])
        for it in ("thin.inputs=true", "thin.inputs=false")
    )
    assert thinned == edit | {"old_string": f"{source('old', 1)}{FIRST_GAP}\n"}
    assert whole == edit


def test_a_patch_keeps_its_headers():
    patch = f"*** Begin Patch\n*** Update File: a.py\n{CHATTER}*** Add File: b.py\n{CHATTER}*** End Patch"
    call = Block("tool_call", patch, tokens=900)
    text, _ = excerpt(call, sorted(lines_of(call).fixed))
    assert [it for it in text.split("\n") if it not in (FIRST_GAP, GAP)] == patch.replace(CHATTER, "").split(
        "\n"
    )


TEXTS = st.lists(st.sampled_from(["\n", "\\", "n", '"', "word ", "é", "\\n", "😀", "*** "])).map("".join)


@settings(max_examples=150)
@given(st.dictionaries(TEXTS, TEXTS | st.lists(TEXTS)), st.sampled_from([None, 2]), st.data())
def test_any_excerpt_of_a_call_is_json_with_the_same_arguments(arguments, indent, data):
    arguments = {key.replace("\n", ""): value for key, value in arguments.items()}
    call = Block("tool_call", json.dumps(arguments, indent=indent), tokens=100)
    lines = lines_of(call)
    assert "".join(line.text for line in lines.all) == call.text
    kept = lines.fixed | data.draw(st.sets(st.sampled_from(range(len(lines.all)))))
    assert json.loads(excerpt(call, sorted(kept))[0]).keys() == arguments.keys()


def test_an_excerpt_is_sized_close_to_its_tokens_however_unevenly_dense_the_block():
    hashes = "".join(f"{at * 0x9E3779B97F4A7C15:x} src/x{at}/y_{at}.go\n" for at in range(1, 31))
    result = Block("tool_result", hashes + CHATTER, tokens=count_tokens(hashes + CHATTER, "o200k_base"))
    for kept in (range(30), range(0, 90, 3), range(30, 90)):
        text, tokens = excerpt(result, kept)
        assert 0.95 <= tokens / count_tokens(text, "o200k_base") <= 1.35


def test_instructions_stay_and_old_thinking_goes():
    script = Script().user().call("Skill", CHATTER, tokens=600, thinking=500)
    script.given(*(Block("injected", f"{it}\n{CHATTER}", tokens=600, source=it) for it in ("rules", "todo")))
    script.calls(4, thinking=500).say()
    window = last_window(script, *AT_ONCE, "thin.min_uses=1000", "thin.exempt=Skill", "thin.notices=todo")
    assert texts(window, "tool_result")[0] == CHATTER
    assert texts(window, "injected") == [f"rules\n{CHATTER}", f"{FIRST_GAP}\n"]
    assert len(texts(window, "thinking")) == 2


def test_it_waits_until_a_batch_pays_but_not_when_the_cache_is_cold():
    def script(pause):
        return Script().user().calls(5).wait(pause).calls(1)

    assert batches(main_of(script(10), "thin.at_least=1")) == []
    assert batches(main_of(script(600), "thin.at_least=1")) == [6]


def test_it_waits_longer_where_a_rewrite_costs_more():
    script = Script().user().calls(80).say()
    by_hour = batches(main_of(script, "thin.patience=23", "cache.lifetime=1h"))
    # Over a read, a write costs 1.15 times the input price for five minutes and 1.9 times for an hour.
    assert by_hour == batches(main_of(script, "thin.patience=38", "cache.lifetime=5m"))
    assert by_hour[0] > batches(main_of(script, "thin.patience=23", "cache.lifetime=5m"))[0]


@pytest.mark.parametrize(("model", "reads"), [("claude-sonnet-5-5", 24), ("claude-fable-5-1", 49)])
def test_it_waits_longer_where_reads_are_cheap(model, reads):
    usual, cheap = (Script(name).user().calls(250).say() for name in ("claude-sonnet-5", model))
    patient = batches(main_of(cheap, "thin.patience=23"))
    assert patient[0] == batches(main_of(usual, f"thin.patience={2 * reads}"))[0]
    assert patient[0] > batches(main_of(usual, "thin.patience=23"))[0]


def test_a_human_message_brings_a_batch_forward():
    script = Script().user().calls(12).say().user().calls(60).say()
    hasty, patient = (batches(main_of(script, f"thin.request_percent={it}"))[0] for it in (10, 100))
    assert hasty == 14 < patient


def test_a_later_batch_reads_the_settled_part_from_the_cache():
    script = Script().user()
    for _ in range(60):
        script.call(tokens=3_000).say(tokens=1_000).user()
    settled, plain = (replayed(script.say(), f"thin.settle={it}").result for it in ("true", "false"))

    def reads(outcome):
        return [outcome.threads[0].turns[it - 1].usage.cache_read for it in batches(outcome.threads[0])]

    assert max(reads(settled)) > 20_000 > max(reads(plain))
    assert settled.totals.cost_usd < plain.totals.cost_usd


def test_weights_are_part_of_the_policy():
    assert [*FITTED["quoted"]] == [*FITTED["named"]] == [*FEATURES]
    policy = load_policy(settings=["thin.named.path=2"])
    assert policy.thin.named == FITTED["named"] | {"path": 2}
    assert parse_policy(policy_toml(policy).encode()).thin.named == policy.thin.named
    with pytest.raises(PolicyError, match="colour is not a feature"):
        load_policy(settings=["thin.quoted.colour=1"])


@pytest.mark.parametrize("start, sign", [("# ", 1), ("", -1)])
def test_the_fit_learns_which_lines_get_quoted(start, sign):
    listing = "".join(f"{it}the line that comes at place {at}\n" for at in range(50) for it in ("# ", ""))
    script = Script().user().call("Read", listing, path="a.py").calls(20)
    for at in range(20):
        script.call("Edit", old_string=f"{start}the line that comes at place {at}")
    assert sign * fitted([samples(Replayer(script.say().session()))])["quoted"]["comment"] > 1


def test_a_request_carries_the_settled_breakpoints_that_fit():
    entries = last_window(Script().user().calls(4).say())
    settled = [it.block.id for it in entries if it.block.kind == "tool_result"][:2]

    def marks(*settings):
        policy = load_policy(settings=settings)
        request = write_window(
            blank_request(ANTHROPIC, "claude-sonnet-4-5"), entries, policy=policy, settled=settled
        )
        return json.dumps(request.params).count("cache_control")

    assert marks("cache.breakpoints=last") == 3
    assert marks("cache.breakpoints=system,request,last") == 4
    assert marks("cache.breakpoints=[]") == 0


def test_the_library_thins_a_running_agent_and_marks_the_settled_part():
    context = Context(
        model="claude-sonnet-4-5", policy=load_policy("recommended", [*AT_ONCE, "thin.min_uses=99"])
    )
    context.add_user("Build it.")
    for at in range(5):
        context.request()
        call = {"type": "tool_use", "id": f"call_{at}", "name": "Bash", "input": {"command": "make"}}
        context.add_reply(
            {"type": "message", "role": "assistant", "content": [call], "stop_reason": "tool_use"}
        )
        context.add_result(f"call_{at}", CHATTER)
    sent = json.dumps(context.request()["messages"])
    assert (sent.count("step 0 of"), sent.count("[result cleared]")) == (2, 3)
    assert sent.count("cache_control") >= 2
