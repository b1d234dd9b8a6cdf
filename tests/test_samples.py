"""The samples are what their script writes, and hold what the findings and lessons rely on."""

import json
import re
from collections import Counter
from datetime import timedelta
from difflib import SequenceMatcher
from functools import cache
from itertools import combinations, groupby, pairwise
from urllib.parse import urlsplit

import pytest
from genai_prices import Usage, calc_price

from ctxlab.demo import jobs
from ctxlab.demo.triage import experiment
from ctxlab.formats.native import write_native
from ctxlab.formats.registry import split_file
from ctxlab.formats.report import Report
from ctxlab.tokens.sizing import sized_thread
from sample_sessions.script.__main__ import EXPERIMENT, FOLDER, SAMPLES

IDS = {
    "coding-agent.jsonl": "sample-coding",
    "support-agent.jsonl": "sample-support",
    "research-agent.jsonl": "sample-research",
    "long-chat.jsonl": "sample-chat",
}
unbilled_samples = pytest.mark.parametrize("name", IDS)


@cache
def read(name):
    report = Report()
    with (FOLDER / name).open("rb") as stream:
        reader, sources = split_file(name, stream, report)
    session = reader.read(sources[0].session_id, sources, report)
    assert report == Report()
    return session


@pytest.fixture(scope="module")
def coding():
    return sized_thread(read("coding-agent.jsonl").main)


@pytest.fixture(scope="module")
def support():
    return sized_thread(read("support-agent.jsonl").main)


@pytest.fixture(scope="module")
def research():
    return [sized_thread(thread) for thread in read("research-agent.jsonl").threads]


@pytest.fixture(scope="module")
def chat():
    return sized_thread(read("long-chat.jsonl").main)


def of_kind(blocks, kind):
    return [block for block in blocks if block.kind == kind]


def holding(blocks, value):
    return [block for block in blocks if value in block.text]


def outputs(thread, kind):
    """Each block of this kind that the model wrote, after its turn's number."""
    written = [(turn.number, thread.blocks[block]) for turn in thread.turns for block in turn.output]
    return [(number, block) for number, block in written if block.kind == kind]


def turns_using(thread, value, kind="tool_call"):
    return [number for number, block in outputs(thread, kind) if value in block.text]


def turns_with(thread, cause):
    return [turn.number for turn in thread.turns if any(edit.cause == cause for edit in turn.edits)]


def result_of(thread, call):
    (result,) = (block for block in thread.blocks if block.answers == call.id)
    return result


def test_the_folder_holds_the_samples_and_stays_small():
    files = list(FOLDER.rglob("*.jsonl"))
    assert {file.relative_to(FOLDER).as_posix() for file in files} == {*SAMPLES, EXPERIMENT}
    assert sum(file.stat().st_size for file in files) < 2_500_000


@pytest.mark.parametrize("name", SAMPLES)
def test_committed_file_is_the_scripts_output(name):
    same = (FOLDER / name).read_bytes() == b"".join(write_native(SAMPLES[name]()))
    assert same, "run python -m sample_sessions.script"


@unbilled_samples
def test_reads_back_without_loss(name):
    assert read(name) == SAMPLES[name]()
    assert read(name).id == IDS[name]


@unbilled_samples
def test_is_labelled_scripted_and_invents_no_usage(name):
    session = read(name)
    assert session.scripted and session.title and session.agent and session.project
    for thread in session.threads:
        assert not thread.sized and thread.total_usage is None
        assert not any(block.tokens for block in thread.blocks)
        assert not any(turn.usage for turn in thread.turns)


@unbilled_samples
def test_models_have_prices(name):
    for model in {turn.model for thread in read(name).threads for turn in thread.turns}:
        assert calc_price(Usage(input_tokens=1000), model).total_price > 0


@unbilled_samples
def test_time_moves_on_and_sometimes_outlasts_the_cache(name):
    gaps = [b.time - a.time for thread in read(name).threads for a, b in pairwise(thread.turns)]
    assert min(gaps) > timedelta(0)
    assert 2 <= sum(gap > timedelta(minutes=5) for gap in gaps) <= 5


@unbilled_samples
def test_calls_fit_their_schemas_and_are_answered(name):
    ids = []
    for thread in read(name).threads:
        assert thread.window(1)[0].kind == "system"
        schemas = {
            it.tool: json.loads(it.text)["input_schema"] for it in of_kind(thread.blocks, "tool_schema")
        }
        for _, call in outputs(thread, "tool_call"):
            schema = schemas[call.tool]
            assert set(schema["required"]) <= set(json.loads(call.text)) <= set(schema["properties"])
            assert result_of(thread, call).text
            ids.append(call.call_id)
    assert len(ids) == len(set(ids)) > 0


def test_coding_is_long_and_compacts_once_from_its_peak(coding):
    sizes = coding.prompt_sizes()
    assert len(sizes) == 128
    assert turns_with(coding, "compaction") == [87]
    assert 120_000 < max(sizes) == sizes[85] < 160_000
    assert sizes[86] < sizes[85] / 10
    assert len(of_kind(coding.blocks, "user")) >= 5
    assert len(of_kind(coding.blocks, "thinking")) >= 5


def test_coding_sets_a_short_prompt_beside_a_large_dump(coding):
    dump = max(coding.blocks, key=lambda block: block.tokens)
    assert dump.kind == "tool_result" and dump.id in coding.turn(23).added
    assert dump.tokens == pytest.approx(12_000, rel=0.1)
    assert of_kind(coding.blocks, "user")[0].tokens == pytest.approx(400, rel=0.15)


def test_coding_constraint_survives_only_through_the_summary(coding):
    snapshot = "snap-7c41e9d2"
    assert turns_using(coding, snapshot)[0] == 116
    first_use = holding(of_kind(coding.blocks, "tool_call"), snapshot)[0]
    earlier = holding(coding.blocks[: first_use.id], snapshot)
    assert sorted(block.kind for block in earlier) == ["summary", "user"]
    assert [block.kind for block in holding(coding.window(1), snapshot)] == ["user"]
    assert [block.kind for block in holding(coding.window(116), snapshot)] == ["summary"]


def test_coding_retries_a_failing_command(coding):
    runs = [list(run) for _, run in groupby(outputs(coding, "tool_call"), key=lambda it: it[1].text)]
    loop = max(runs, key=len)
    assert [number for number, _ in loop] == [13, 14, 15, 16]
    assert all(result_of(coding, call).is_error for _, call in loop)


def test_coding_rereads_files_that_are_still_in_the_window(coding):
    for path, turns in {"periods.py": [6, 49], "ingest.py": [7, 61]}.items():
        reads = [call for number, call in outputs(coding, "tool_call") if number in turns]
        assert all(call.tool == "Read" and path in call.text for call in reads)
        first, second = (result_of(coding, call) for call in reads)
        assert first.text == second.text
        assert first in coding.window(turns[1])


def test_coding_reads_only_paths_and_edits_only_lines_that_it_has_seen(coding):
    checked = Counter()
    for number, call in outputs(coding, "tool_call"):
        arguments = json.loads(call.text)
        seen = "\n".join(block.text for block in of_kind(coding.window(number), "tool_result"))
        if call.tool == "Edit":
            assert arguments["old_string"] in re.sub(r"(?m)^ *\d+\t", "", seen), number
        elif call.tool == "Read" and arguments["file_path"].endswith(".py") and number < 87:
            assert arguments["file_path"] in seen, number
        checked[call.tool] += 1
    assert set(checked) == {"Read", "Edit", "Write", "Bash", "Grep", "Glob"}


def test_coding_reads_show_earlier_edits(coding):
    known, compared = {}, 0
    for _, call in outputs(coding, "tool_call"):
        arguments, result = json.loads(call.text), result_of(coding, call)
        path = arguments.get("file_path")
        if call.tool == "Edit" and path in known and not result.is_error:
            known[path] = known[path].replace(arguments["old_string"], arguments["new_string"])
        elif call.tool == "Read" and "offset" not in arguments:
            text = re.sub(r"(?m)^ *\d+\t", "", result.text)
            compared += path in known
            assert known.setdefault(path, text) == text
    assert compared >= 10


def test_support_loads_thirty_tools_and_calls_six(support):
    assert len({block.tool for block in of_kind(support.window(1), "tool_schema")}) == 30
    assert len({call.tool for _, call in outputs(support, "tool_call")}) == 6
    assert of_kind(support.window(1), "note")


def test_support_exchanges_fifty_scored_chunks_for_each_question(support):
    assert turns_with(support, "refresh") == [6, 9, 13, 17, 19]
    assert len(of_kind(support.blocks, "chunk")) == 6 * 50
    for turn in support.turns:
        scores = [chunk.score for chunk in of_kind(support.window(turn.number), "chunk")]
        assert len(scores) == 50
        assert 0.55 <= min(scores) < 0.72 < 0.85 < max(scores) <= 0.92


@pytest.mark.parametrize("turn", [1, 6, 9, 13, 17, 19])
def test_support_chunks_repeat_each_other(support, turn):
    chunks = of_kind(support.window(turn), "chunk")
    assert max(Counter(chunk.source for chunk in chunks).values()) >= 3
    pairs = combinations((chunk.text.split() for chunk in chunks), 2)
    assert sum(SequenceMatcher(None, a, b).ratio() > 0.9 for a, b in pairs) >= 10


@pytest.mark.parametrize(
    ("turn", "code", "rank"),
    [
        (4, "FEE-REV-114", 1),
        (7, "SLA-OUT-207", 2),
        (11, "HUB5-SWAP-R2", 8),
        (15, "MOVE-RMT-031", 1),
        (17, "RTN-QR-058", 4),
        (19, "GDW-SVC-009", 4),
    ],
)
def test_support_calls_need_one_good_chunk(support, turn, code, rank):
    assert turns_using(support, code) == [turn]
    (source,) = holding(support.window(turn), code)
    assert source == of_kind(support.window(turn), "chunk")[rank - 1]
    assert source.score > 0.8


def test_support_uses_a_pinned_instruction_from_mid_window(support):
    assert turns_using(support, "CC-RECOV-5520") == [7, 19]
    window = support.window(19)
    (pinned,) = (block for block in window if block.pinned)
    assert "CC-RECOV-5520" in pinned.text
    before = sum(block.tokens for block in window[: window.index(pinned)])
    assert 0.35 < before / support.prompt_sizes()[18] < 0.65


def test_support_results_are_json_with_many_fields(support):
    for result in of_kind(support.blocks, "tool_result"):
        assert isinstance(json.loads(result.text), dict)
        assert len(re.findall(r'"\w+":', result.text)) >= 15


def test_research_subagents_return_short_conclusions_from_long_trails(research):
    main, *children = research
    tasks = {call.call_id: call for _, call in outputs(main, "tool_call") if call.tool == "Task"}
    assert [child.launched_by for child in children] == list(tasks) and len(tasks) == 3
    for child in children:
        assert (child.role, child.parent) == ("subagent", "main") and child.title
        call = tasks[child.launched_by]
        assert of_kind(child.blocks, "user")[0].text == json.loads(call.text)["prompt"]
        conclusion = result_of(main, call)
        assert conclusion.text == child.blocks[-1].text
        assert len(child.turns) >= 12
        assert max(child.prompt_sizes()) > 20 * conclusion.tokens
        assert main.turn(1).time < child.turn(1).time < child.turns[-1].time < main.turn(2).time


def test_research_wrong_claim_stays_in_its_subagent(research):
    claim = "RAW_TTL_395D"
    (misled,) = (thread for thread in research if holding(thread.blocks, claim))
    assert misled.id == "quillstore"
    assert turns_using(misled, claim) == turns_using(misled, claim, "assistant") == [3]
    assert not holding(research[0].blocks, "395 days")


def test_research_main_thread_has_a_trail_that_could_be_isolated(research):
    browsing = [number for number, call in outputs(research[0], "tool_call") if call.tool.startswith("web_")]
    assert browsing == [*range(3, 13), 14]


def test_research_fetches_fictional_pages_that_it_was_shown(research):
    for thread in research:
        for block in thread.blocks:
            for url in re.findall(r"https?://[^\s\"]+", block.text):
                assert re.search(r"\.example\.(com|org|net)$", urlsplit(url).netloc)
        for number, call in outputs(thread, "tool_call"):
            if call.tool == "web_fetch":
                assert holding(thread.window(number), json.loads(call.text)["url"]), (thread.id, call.text)


def test_chat_repeats_a_wrong_result_after_its_correction(chat):
    wrong, correction = holding(of_kind(chat.blocks, "tool_result"), "SK-1745")
    assert wrong.id in chat.turn(3).added and correction.id in chat.turn(20).added
    assert "withdrawn" in correction.text
    assert holding(chat.blocks, "SK-1420") == [correction]
    for kind in ("tool_call", "assistant"):
        assert sum(number > 20 for number in turns_using(chat, "SK-1745", kind)) >= 3


def test_chat_silently_loses_an_instruction_and_breaks_it(chat):
    rule = "never book anything non-refundable"
    assert len(chat.turns) >= 60
    assert {edit.cause for turn in chat.turns for edit in turn.edits} == {"truncation"}
    assert not any(edit.added for turn in chat.turns for edit in turn.edits)
    assert turns_with(chat, "truncation")[0] == 39
    assert holding(chat.window(38), rule) and not holding(chat.window(39), rule)

    bookings = [(number, call) for number, call in outputs(chat, "tool_call") if call.tool == "book_stay"]
    terms = {number: json.loads(result_of(chat, call).text)["cancel"] for number, call in bookings}
    assert terms == {10: "free until 7 May", 53: "non-refundable"}
    assert {block.kind for block in holding(chat.window(53), "refundable")} == {"tool_result"}


def test_chat_fills_its_small_window_without_overflowing(chat):
    assert {turn.limit for turn in chat.turns} == {8_192}
    assert 0.8 * 8_192 < max(chat.prompt_sizes()) <= 8_192


@pytest.fixture(scope="module")
def arms():
    return list(experiment())


def test_the_committed_arms_are_what_the_runtime_records(arms):
    same = (FOLDER / EXPERIMENT).read_bytes() == b"".join(line for it in arms for line in write_native(it))
    assert same, "run python -m sample_sessions.script"
    assert all(session.scripted and not session.estimated and not session.proxied for session in arms)


def test_both_arms_find_every_held_batch_and_the_capped_one_needs_more_turns(arms):
    for job, control, capped in zip(jobs.JOBS, arms[::2], arms[1::2], strict=True):
        logs = "\n".join(jobs.read(f"logs/{job}/{step}.log") for step in jobs.JOBS[job])
        for session in (control, capped):
            report = outputs(session.main, "assistant")[-1][1].text
            assert re.findall(r"B-\w+", report) == re.findall(r"B-\w+", logs)
        assert "cap_tool_output" in capped.main.policy and not control.main.policy
        assert len(capped.main.turns) >= len(control.main.turns) == len(jobs.JOBS[job]) + 1
    assert [sum(len(it.main.turns) for it in arms[side::2]) for side in (0, 1)] == [39, 59]
