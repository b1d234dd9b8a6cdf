"""A file that is saved again neither doubles, erases nor bloats what is stored."""

import json
from itertools import permutations

import pytest

from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.summaries import StoredSummary, save_summaries, written_summaries
from tests.formats.reading import encoded
from tests.importer import long_logs
from tests.importer.pieces import piece, totals
from tests.importer.stored import FIXTURES, prompt_totals, reasons, upload


def history(exchanges):
    """A request with its cache marker on the last question."""
    messages = long_logs.messages()[: 2 * exchanges]
    marked = {"type": "text", "text": messages[-2]["content"], "cache_control": {"type": "ephemeral"}}
    messages[-2] = {"role": "user", "content": [marked]}
    return {"model": "claude-sonnet-4-5", "messages": messages}


def import_over(store, path, *logs):
    for log in logs:
        path.write_bytes(encoded(log))
        imported = import_logs(store, [path])
    return imported


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])), ids=str)
def test_a_history_whose_marker_moves_stays_one_session(order, store, tmp_path):
    imported = import_over(store, tmp_path / "chat.json", *map(history, order))
    assert (totals(store)["sessions"], totals(store)["turns"]) == (1, 3)
    assert store.source_paths(*imported.session_ids) == [tmp_path / "chat.json"]


@pytest.mark.parametrize(
    "log", [long_logs.messages, long_logs.api_capture, long_logs.codex, long_logs.native]
)
def test_keys_in_another_order_change_nothing(log, store):
    ids, before = upload(store, log()).session_ids, totals(store)
    again = upload(store, json.loads(json.dumps(log(), sort_keys=True)), name="sorted")
    assert (again.session_ids, totals(store)) == (ids, before)


def test_conversations_that_only_share_messages_stay_apart(store):
    whole = long_logs.messages()
    upload(store, [*whole[:3], whole[-1]], *({"model": model, "messages": whole} for model in "ab"))
    assert totals(store)["sessions"] == 3


def test_summaries_pass_to_the_log_that_a_session_grew_into(store):
    save_summaries(
        store, *upload(store, history(1)).session_ids, [summary := StoredSummary("m", "p", "i", "paid for")]
    )
    assert written_summaries(store, *upload(store, history(2)).session_ids) == (summary,)


def test_a_fragment_that_runs_past_the_stored_log_takes_none_of_its_calls(store):
    lines = long_logs.codex()
    upload(store, lines[:-7])
    before = prompt_totals(store)
    upload(store, lines[1:], name="tail")
    assert prompt_totals(store)["thread-1"] == before["thread-1"]
    assert totals(store)["turns"] == 12


NAMED = [{"ctxlab": 1, "type": "session", "id": "run-1"}, *long_logs.native()[1:]]


@pytest.mark.parametrize(
    "left",
    [b"", b"\0" * 99, NAMED[:2], NAMED[:3], encoded(NAMED)[:-9], [NAMED[0] | {"title": "Next"}]],
    ids=["empty", "zeroed", "no turn", "one turn", "torn", "a new header"],
)
def test_a_truncated_file_erases_nothing(left, store, tmp_path):
    import_over(store, tmp_path / "run.jsonl", NAMED, left)
    assert prompt_totals(store) == {"run-1": 2100}


def test_an_edited_native_log_replaces_itself(store, tmp_path):
    imported = import_over(store, tmp_path / "run.jsonl", NAMED, [NAMED[0] | {"title": "Next"}, *NAMED[1:3]])
    assert (reasons(imported), prompt_totals(store)) == ([], {"run-1": 100})


@pytest.mark.parametrize("name", [name for name, path in FIXTURES.items() if path.suffix == ".json"])
def test_only_the_last_version_of_a_rewritten_file_is_kept(name, store, tmp_path):
    saves = [piece(FIXTURES[name].read_bytes(), 0, share) for share in (0.5, 0.7, 0.85, 1)]
    imported = import_over(store, tmp_path / "run.json", *saves)
    upload(fresh := Store(), saves[-1])
    for session_id in imported.session_ids:
        stored, needed = (
            {source.digest for source in one.sources_of([session_id])[session_id].sources}
            for one in (store, fresh)
        )
        assert stored == needed
    assert totals(store) == totals(fresh)
