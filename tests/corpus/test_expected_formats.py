"""Each public log gives, through the importer and `ctxlab sessions`, its independent totals."""

import json
from functools import partial

import pytest
from typer.testing import CliRunner

from ctxlab.audit.spending import spending
from ctxlab.cli import app
from ctxlab.cli import sessions as sessions_command
from ctxlab.formats.native import write_native
from ctxlab.formats.opencode.history import PRUNED
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.model import Usage
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.conftest import SHARED

LISTING = SHARED / "corpus" / "expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {"absent": {}}
TOTALS = ("input_tokens", "cache_write_tokens", "cache_read_tokens", "output_tokens", "prompt_tokens")
# Facts of the file that are no part of a session, or whose effect `model_calls` and the totals show.
NOT_KEPT = {
    *("version", "files", "api_calls_stated", "final_metrics_prompt_tokens"),
    *("calls_without_usage", "copied_parent_calls"),
}
LAUNCHERS = ("Task", "Agent", "task", "spawn_agent")


def figures(logs, monkeypatch):
    imported = import_logs(store := Store(), logs)
    assert not imported.report.unknown_records
    monkeypatch.setattr(sessions_command, "existing_store", lambda _: store)
    rows = json.loads(CliRunner().invoke(app, ["sessions", "--json"]).stdout)
    assert not imported.report.problems or not rows
    threads = [thread for row in rows for thread in store.load(row["id"]).threads]
    turns = [turn for thread in threads for turn in thread.turns]
    blocks = [block for thread in threads if thread.role != "summariser" for block in thread.blocks]
    extra = sum((turn.extra_usage for turn in turns if turn.extra_usage), Usage())
    compacting = [call for turn in turns for call in turn.side_calls if call.purpose == "compaction"]
    clearings = [edit for turn in turns for edit in turn.edits if edit.cause == "clearing"]
    return {key: sum(row[key] for row in rows) for key in (*TOTALS, "compactions")} | {
        "runs": len(rows),
        "model_calls": sum(row["turns"] for row in rows),
        "peak_prompt_tokens": max((row["peak_prompt_tokens"] for row in rows), default=0),
        "subagent_threads": sum(row["threads"] - 1 for row in rows),
        "subagent_launches": sum(it.kind == "tool_call" and it.tool in LAUNCHERS for it in blocks),
        "sidechain_calls": sum(len(thread.turns) for thread in threads if thread.role == "subagent"),
        "microcompactions": len(clearings),
        "pruned_tool_outputs": len(
            {it.call_id for thread in threads for it in thread.blocks if it.text == PRUNED}
        ),
        "reasoning_tokens": extra.output,
        "compaction_iteration_prompt_tokens": sum(call.usage.prompt for call in compacting),
    }


def assert_match(found, entry):
    stated = {key: value for key, value in entry.items() if value is not None and key not in NOT_KEPT}
    assert {key: found[key] for key in stated} == stated


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_totals(name, corpus, monkeypatch):
    entry, path, read = dict(EXPECTED[name]), corpus / name, partial(figures, monkeypatch=monkeypatch)
    subagents, together = entry.pop("subagent_threads", None), entry.pop("with_subagent_files", None)
    assert_match(read([LogFile.at(path)]), entry)
    if together and not entry["model_calls"]:
        # An empty log names no session, so its side files are given. One stands in for the main thread.
        sides = [it for it in path.parent.glob("agent-*") if path.stem in it.read_text(encoding="utf-8")]
        assert_match(read(sides), together | {"subagent_threads": subagents - 1})
    elif together:
        assert_match(read([path]), together | {"subagent_threads": subagents})


@pytest.mark.slow
def test_a_quantity_has_one_value_everywhere_and_export_loses_nothing(corpus):
    import_logs(store := Store(), [corpus])
    found, prices = summaries(store, store.prices()), store.prices()
    sessions = {it.id: store.load(it.id) for it in found}
    assert len({it.format for it in found}) == 13
    for summary in found:
        session = sessions[summary.id]
        replayer = Replayer(session, prices)
        totals = replayer.baseline.totals
        spent = sum(part.tokens for part in spending(replayer, ()) if part.dimension == "component")
        on_the_side = summary.side_prompt_tokens + summary.side_output_tokens
        assert spent == summary.prompt_tokens + summary.output_tokens + on_the_side
        for figure in ("turns", "prompt_tokens", "peak_prompt_tokens", "compactions", "cost_usd"):
            stored = getattr(summary, figure)
            assert stored == pytest.approx(getattr(totals, figure), abs=1e-7), (summary.id, figure)
        for thread in session.threads:
            for turn, size in zip(thread.turns, thread.prompt_sizes(), strict=True):
                assert not turn.usage or size == turn.usage.prompt

    import_logs(
        other := Store(), [LogFile.uploaded(it.id, b"".join(write_native(it))) for it in sessions.values()]
    )
    assert [name for name, session in sessions.items() if other.load(name) != session] == []
