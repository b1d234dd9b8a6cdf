"""The example agent records a session, and replaying it gives exactly the windows that were sent."""

import json
import random
import re
import runpy
from itertools import count
from pathlib import Path

import pytest
from msgspec.structs import replace

import ctxlab
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml
from ctxlab.assembler.summaries import text_of
from ctxlab.replay import Replayer
from ctxlab.runtime.requests import blank_request, write_window
from ctxlab.tokens.sizing import sized_thread
from ctxlab.wire.protocols import ANTHROPIC
from tests.formats.reading import read_file
from tests.integrations.test_context import MODEL
from tests.live.request_rules import merged
from tests.live.server import API_KEY, text, thinking, tool_use

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
WORDS = [
    "tide",
    "gate",
    "berth",
    "pilot",
    "crane",
    "cargo",
    "depth",
    "signal",
    "anchor",
    "customs",
    "ferry",
    "buoy",
]
QUESTIONS = ["When does the gate open?", "Which berth has a crane?", "Who clears customs?"]
# Settings, and a text that shows in some request only if the rule acted.
POLICIES = {
    "compaction": (["compaction.threshold=4000", "compaction.keep_recent=2"], "Notes, part"),
    "rolling summary": (["rolling_summary.at=4", "rolling_summary.keep_recent=2"], "Notes, part"),
    "summary cut by the budget": (
        ["compaction.threshold=4000", "compaction.keep_recent=1", "budget.memory=30"],
        "cut to fit",
    ),
    "clearing": (["clear_tool_results.trigger=4000", "clear_tool_results.keep=1"], "result cleared"),
    "server-side clearing": (["clear_tool_results.keep=1", "server_side=true"], "result cleared"),
    "budget": (["budget.total=2200", "budget.reserve_for_output=500"], "cut to fit"),
    "scratch": (["scratch.over=800"], "next offset"),
    "retrieval": (["retrieval.max_chunks=2", "placement.best_chunk=last"], "[Source: "),
    "tools and pins": (
        ["select_tools.keep=1", "placement.pin=berth has", "placement.pinned=last"],
        "berth has",
    ),
    "history": (
        ["select_history.trigger=4000", "select_history.tokens=900", "select_history.keep_recent=1"],
        "",
    ),
    "the example's own": (None, "Notes, part"),
}


class Actor:
    """Searches, reads, follows any pointer, and answers. Asked without tools, it summarises."""

    def __init__(self):
        self.turns, self.summaries = count(), count(1)

    def __call__(self, body):
        if "tools" not in body:
            return f"Notes, part {next(self.summaries)}: " + "the gate opens at high tide. " * 12
        turn = next(self.turns)
        thought = thinking(f"Step {turn}: what now?")
        keys = re.findall(r"under the key (\w+)", json.dumps(body["messages"]))
        return [
            [thought, tool_use("search", words=WORDS[turn % 12])],
            [
                thought,
                text("Reading."),
                tool_use("read", name=f"{turn % 3}.md"),
                tool_use("read", name="none"),
            ],
            [tool_use("read_scratch", key=keys[-1]) if keys else tool_use("read", name="0.md")],
            [thought, text(f"Answer {turn}.")],
        ][turn % 4]


@pytest.fixture
def folder(tmp_path):
    chance = random.Random(0)
    for name in range(3):
        paragraphs = [
            " ".join(f"{word}{chance.randint(1, 99)} and" for word in chance.choices(WORDS[at::8], k=45))
            for at in range(8)
        ]
        (tmp_path / f"{name}.md").write_text("\n\n".join(paragraphs))
    return tmp_path


def without_thinking(body):
    """The request as the API reads it, with neighbouring messages of one role joined."""
    turns = merged(body["messages"])
    return body | {
        "messages": [(role, [part for part in parts if part["type"] != "thinking"]) for role, parts in turns]
    }


@pytest.mark.parametrize("name", POLICIES)
def test_replay_gives_the_windows_that_were_sent(server, folder, monkeypatch, caplog, name):
    settings, sign = POLICIES[name]
    policy = (
        ctxlab.load_policy(EXAMPLES / "policy.toml")
        if settings is None
        else ctxlab.load_policy("as-logged", settings)
    )
    (folder / "policy.toml").write_text(policy_toml(policy))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    server.answer, log = Actor(), folder / "run.jsonl"
    main = runpy.run_path(str(EXAMPLES / "agent.py"))["main"]
    main([str(folder), *QUESTIONS, "--policy", str(folder / "policy.toml"), "--log", str(log)])
    calls = [request for request in server.requests if "tools" in request.body]
    sent = [request.body for request in calls]
    assert len(sent) == 12 and sign in json.dumps(sent) and not caplog.records

    def requests(windows):
        # A model that does not bind its thinking is sent all that the window holds.
        blank = blank_request(ANTHROPIC, MODEL, policy)
        blank.model = "claude-sonnet-4-6"
        return [write_window(blank, window, policy=policy).params for window in windows]

    replayed = ctxlab.replay_recording(log, folder / "policy.toml")
    if name in ("server-side clearing", "tools and pins"):  # these keep thinking that cannot be sent
        assert list(map(without_thinking, requests(replayed))) == list(map(without_thinking, sent))
    else:
        assert requests(replayed) == sent
    assert requests(ctxlab.replay_recording(log)) == requests(replayed)
    assert requests(ctxlab.replay_recording(log, Policy())) != requests(replayed)

    # Imported like any other log, it shows those windows too, and they add up to the bills.
    (session,), report = read_file(log)
    assert not report.problems and not report.unknown_records
    for number, window in enumerate(replayed, 1):
        texts = [text_of(entry) for entry in window if entry.component != "unlogged"]
        assert [block.text for block in session.main.window(number)] == texts
    session = replace(session, threads=tuple(map(sized_thread, session.threads)))
    assert session.main.prompt_sizes() == [server.count(body) for body in sent]
    assert not [edit for turn in session.main.turns for edit in turn.edits if edit.cause == "shrink"]
    replay = Replayer(session).replay(policy)
    assert replay.baseline.totals.prompt_tokens == sum(map(server.count, server.bodies))
    assert replay.result.totals == replay.baseline.totals
