import json
import sqlite3
import zipfile
from contextlib import closing

import pytest

from ctxlab.formats.report import Report
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.store import Store
from tests.formats.reading import causes, encoded, prompts, read, session_of, split, windows
from tests.formats.test_opencode import export, finish, flat, flat_reply, pair, reply, text, tool, user

SECRET = "sk-not-a-real-key"
SESSION = "id, project_id, parent_id, directory, title, time_created, share_url"
TABLES = {
    "session": SESSION,
    "message": "id, session_id, time_created, data",
    "part": "id, message_id, session_id, data",
    "event": "id, aggregate_id, seq, type, data",
    "account": "access_token",
    "session_v2": SESSION,
    "session_message": "id, session_id, type, seq, data",
    "session_part": "message_id, session_id, ordinal, data",
    "instruction_state": "session_id, initial_values",
    "instruction_blob": "hash, value",
}


class Client:
    """Writes a database as OpenCode does, and keeps it open. Changes stay in the write-ahead log."""

    def __init__(self, path):
        self.path, self.connection = path, sqlite3.connect(path, isolation_level=None)
        self.connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        self.insert("account", SECRET)

    def insert(self, table, *values):
        self.connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({TABLES[table]})")
        row = [json.dumps(value) if isinstance(value, dict | list) else value for value in values]
        self.connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def session(self, key, *messages, parent=None, table="session"):
        self.insert(table, key, "p", parent, "/repo", "T", 0, f"https://example.test/{SECRET}")
        self.say(key, *messages)

    def say(self, key, *messages):
        for message in messages:
            if "type" in message:
                data = {name: value for name, value in message.items() if name not in ("id", "type")}
                self.insert(
                    "session_message", message["id"], key, message["type"], data["time"]["created"], data
                )
                continue
            info = message["info"]
            self.insert("message", info["id"], key, info["time"]["created"], info | {"id": None})
            self.event(key, "message.updated.1", info=info)
            for at, part in reversed(list(enumerate(message["parts"]))):
                self.insert("part", f"{info['id']}-{at}", info["id"], key, part)
            for at, part in enumerate(message["parts"]):
                self.event(
                    key, "message.part.updated.1", part=part | {"id": str(at), "messageID": info["id"]}
                )

    def event(self, key, kind, **data):
        self.insert("event", "evt", key, self.connection.total_changes, kind, data)

    def revert(self, key, *message_ids):
        for message_id in message_ids:
            self.connection.execute("DELETE FROM message WHERE id = ?", [message_id])
            self.connection.execute("DELETE FROM part WHERE message_id = ?", [message_id])
            self.event(key, "message.removed.1", messageID=message_id)

    def saved(self):
        self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return self.path.read_bytes()


@pytest.fixture
def client(tmp_path):
    (tmp_path / "opencode").mkdir()
    with closing((client := Client(tmp_path / "opencode" / "opencode.db")).connection):
        yield client


def test_a_session_is_the_same_from_the_database_from_its_export_and_from_both(client):
    compaction = [
        user({"type": "compaction", "tail_start_id": "a20"}, id="c", time={"created": 30}),
        reply(text("S"), finish(50), summary=True, id="s", at=31),
    ]
    talk = [*pair("a", 10), *pair("b", 20), *compaction, *pair("c", 40)]
    client.session("ses_1", *talk)
    session = session_of(client.saved())
    assert session == session_of(export(*talk)) == session_of(export(*talk), client.saved())
    assert (windows(session.main)[-1], causes(session.main)[-1]) == (["S", "B", "c"], ["compaction"])


def test_children_at_any_depth_join_the_topmost_session(client):
    def launch(child, at):
        return reply(
            tool("ok", metadata={"sessionId": child}) | {"callID": f"to {child}"}, finish(at), id=child, at=at
        )

    client.session("ses_3", *pair("deep", 30), parent="ses_2")
    client.session("ses_2", launch("ses_3", 20), parent="ses_1")
    client.session("ses_1", launch("ses_2", 10))
    client.session("ses_4", *pair("other", 40))
    client.session("ses_unused")
    (family, other), report = read(client.saved())
    assert [(thread.id, thread.parent, thread.launched_by) for thread in family.threads] == [
        ("main", "", ""),
        ("ses_2", "main", "to ses_2"),
        ("ses_3", "ses_2", "to ses_3"),
    ]
    assert (family.id, other.id, report) == ("ses_1", "ses_4", Report())


def test_a_cycle_of_parents_is_one_session(client):
    client.session("ses_2", *pair("a", 10), parent="ses_1")
    client.session("ses_1", *pair("b", 20), parent="ses_2")
    session = session_of(client.saved())
    assert (session.id, [prompts(thread) for thread in session.threads]) == ("ses_1", [[20], [10]])


def test_reverted_calls_come_from_the_event_log(client):
    client.session("ses_1", *pair("a", 10), *pair("b", 20), *pair("c", 30))
    client.revert("ses_1", "u30", "a30")
    client.say("ses_1", *pair("d", 40))
    client.revert("ses_1", "u20", "a20", "u40", "a40")
    client.say("ses_1", *pair("e", 50))
    main = session_of(client.saved()).main
    assert ["".join(window) for window in windows(main)] == ["a", "aAb", "aAbBc", "aAbBd", "aAe"]
    assert main.abandoned() == {2, 3, 4}


def test_version_2_has_its_instructions_and_the_reply_that_is_streaming(client):
    compaction = flat("compaction", 3, status="completed", summary="S")
    client.session(
        "ses_1", flat("user", 1, text="a"), flat_reply(2), compaction, flat_reply(4), table="session_v2"
    )
    client.insert("session_part", "msg_4", "ses_1", 0, text("so far"))
    instructions = {
        "core/instructions": [{"path": "/repo/AGENTS.md", "content": "Rule."}],
        "core/skill-guidance": [{"id": "knots", "description": "Ties."}],
        "core/mcp-guidance": [{"server": "tide", "instructions": "Ask."}],
    }
    client.insert("instruction_state", "ses_1", {name: name for name in instructions})
    for name, value in instructions.items():
        client.insert("instruction_blob", name, value)
    main = session_of(client.saved()).main
    first, second = main.window(1), main.window(2)
    assert [block.source for block in first] == [
        "skill_listing",
        "mcp_instructions_delta",
        "/repo/AGENTS.md",
        "",
    ]
    assert (second[:3], second[3].text, main.blocks[-1].text) == (first[:3], "S", "so far")


def test_a_damaged_row_is_named_and_the_rest_is_read(client):
    client.session("ses_1", *pair("a", 10))
    client.insert("part", "prt_9", "u10", "ses_1", '{"type": "te')
    client.insert("part", "u10-9", "u10", "ses_1", finish(-1))
    (session,), report = read(client.saved())
    assert windows(session.main) == [["a"]]
    torn, wrong = (problem.reason for problem in report.problems)
    assert torn == "part prt_9: its data is not a JSON object"
    assert wrong.startswith("session ses_1: messages[0].parts[1]")


def test_no_credential_is_kept(client):
    error = {"name": "APIError", "data": {"responseHeaders": {"authorization": SECRET}}}
    client.session("ses_1", reply(id="m", error=error), *pair("a", 10))
    _, (source,) = split(client.saved(), Report())
    assert not any(SECRET.encode() in line for _, line in source.lines())


def test_a_live_database_is_followed_and_neither_changed_nor_waited_for(client):
    client.session("ses_1", *pair("a", 10))
    main_file, store = client.saved(), Store()
    import_logs(store, [client.path])
    client.say("ses_1", *pair("b", 20))
    client.connection.execute("BEGIN EXCLUSIVE")
    client.say("ses_1", *pair("uncommitted", 30))
    before = {path: path.read_bytes() for path in client.path.parent.iterdir()}
    imported = import_logs(store, [client.path.parent])
    assert (imported.changed, imported.report, prompts(store.load("ses_1").main)) == (
        ["ses_1"],
        Report(),
        [10, 20],
    )
    assert before == {path: path.read_bytes() for path in client.path.parent.iterdir()}
    assert before[client.path] == main_file
    assert len(store.sources_of(["ses_1"])["ses_1"].sources) == 1


def test_a_live_database_can_be_uploaded_or_zipped_with_an_export(client, tmp_path):
    client.session("ses_1", *pair("a", 10), *pair("b", 20))
    files = {path.name: path.read_bytes() for path in client.path.parent.iterdir()}
    files["export.json"] = encoded(export(*pair("a", 10)))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    for logs in [tmp_path / "all.zip"], [LogFile.uploaded(*file) for file in files.items()]:
        imported = import_logs(store := Store(), logs)
        assert (imported.session_ids, imported.report) == (["ses_1"], Report())
        assert prompts(store.load("ses_1").main) == [10, 20]


def test_the_exports_of_a_whole_family_add_no_call_to_the_database(client):
    exports = []
    for depth in 1, 2, 3:
        talk, parent = pair("a", 10 * depth), f"ses_{depth - 1}" if depth > 1 else None
        client.session(f"ses_{depth}", *talk, parent=parent)
        exports.append(
            LogFile.uploaded(str(depth), encoded(export(*talk, id=f"ses_{depth}", parentID=parent)))
        )
    imported = import_logs(store := Store(), [*exports, client.path])
    counted = [
        (key, turn.usage.prompt)
        for key in imported.session_ids
        for thread in store.load(key).threads
        for turn in thread.turns
        if not turn.inherited
    ]
    assert counted == [("ses_1", 10), ("ses_1", 20), ("ses_1", 30)]
