"""Each input in the shared folder of hard cases gives the values that its `expected.json` states."""

import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.replay import Replayer
from ctxlab.store import Store
from tests.conftest import SHARED, shared_folder

CASES = sorted(
    f"{kind}/{path.name}" for kind in ("logs", "frameworks") for path in (SHARED / "cases" / kind).glob("*")
) or ["absent"]
OPTIONS = {"frameworks/langchain-messages": ["--model", "gpt-5.1"]}
"""This dump names no model, although its case says that it does."""


class Library:
    """The figures of whatever has been imported, under the names that the cases use."""

    def __init__(self, database):
        self.database = database

    def run(self, *arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--db", str(self.database)])

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.exit_code == 0, (result.stderr, result.exception)
        return json.loads(result.stdout)

    def sessions(self):
        return self.json("sessions")

    def session(self):
        (row,) = self.sessions()
        return Store(self.database).load(row["id"])

    def blocks(self, kind):
        return [block for block in self.session().main.blocks if block.kind == kind]

    def findings(self):
        return [finding["rule"] for finding in self.json("audit", self.session().id)["findings"]]

    def warnings(self):
        return self.run("audit", self.session().id).stderr

    def figure(self, name):
        rows = self.sessions()
        match name:
            case "sessions":
                return len(rows)
            case "priced":
                return all(row["cost_usd"] for row in rows)
            case "estimated":
                return any(row["estimated"] for row in rows)
            case "logged_edits":
                return sum(len(turn.edits) for thread in self.session().threads for turn in thread.turns)
            case "window":
                return Replayer(self.session()).baseline.threads[0].turns[-1].limit
            case "last_turn_history" | "last_turn_tool_output":
                main, sizes = self.session().main, Counter()
                for block in main.window(len(main.turns)):
                    sizes[block.component] += block.tokens
                return sizes[name.removeprefix("last_turn_")]
        return sum(row[name] for row in rows)


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "db")


def check(library, key, value, log_text):
    match key, value:
        case "finding", rule:
            assert rule in library.findings()
        case "no_finding", rule:
            assert rule not in library.findings()
        case "warning", "content was not recorded, and how to record it":
            assert "content was not recorded" in library.warnings()
            assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in library.warnings()
        case "warning_names", setting:
            assert setting in library.warnings()
            assert library.run("audit", library.session().id, "--max-cost", 100).exit_code == 3
        case "tune", "runs":
            assert library.json("tune", "--trials", 4, library.session().id)
        case "schemas_are", "tools":
            assert library.blocks("tool_schema")
            assert not any('"parameters"' in block.text for block in library.blocks("tool_result"))
        case "call_arguments", "kept":
            assert {bool(block.text.strip("{}")) for block in library.blocks("tool_call")} == {True}
        case "reasoning_is", "thinking":
            assert any(block.text and block.text in log_text for block in library.blocks("thinking"))
        case "document", "kept":
            assert any("the gate opens" in block.text for block in library.session().main.blocks)
        case "content", "read":
            assert any(block.text and block.text in log_text for block in library.blocks("user"))
        case _, [low, high]:
            assert low <= library.figure(key.removesuffix("_between")) <= high
        case _ if key.endswith("_at_least"):
            assert library.figure(key.removesuffix("_at_least")) >= value
        case _:
            assert library.figure(key) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_a_log(name, library):
    folder = shared_folder("cases") / name
    logs = [path for path in folder.iterdir() if path.name != "expected.json"]
    imported = library.json("import", *logs, *OPTIONS.get(name, ()))
    assert (imported["skipped"], imported["unknown_records"]) == ([], {})
    log_text = "".join(path.read_text(encoding="utf-8", errors="replace") for path in logs)
    for key, value in json.loads((folder / "expected.json").read_text())["expected"].items():
        check(library, key, value, log_text)


def test_no_price_is_made_up_for_the_dump_that_names_no_model(library):
    (log,) = (shared_folder("cases") / "frameworks/langchain-messages").glob("langchain-*.json")
    assert "model" not in log.read_text()
    assert "--model M" in library.run("import", log).stderr
    assert [(row["cost_usd"], row["estimated"]) for row in library.sessions()] == [(None, False)]


def import_in_turn(library, folder, names, path):
    for name in names:
        path.write_bytes((shared_folder("cases") / "store" / folder / name).read_bytes())
        library.run("import", path)


def test_a_history_that_is_saved_again_is_one_session(library, tmp_path):
    saves = [f"history-save-{number}.json" for number in (1, 2, 3)]
    import_in_turn(library, "history-saved-again", saves, tmp_path / "history.json")
    assert (library.figure("sessions"), library.figure("turns")) == (1, 3)


def test_a_truncated_log_does_not_erase_its_session(library, tmp_path):
    saves = ["native-full.jsonl", "native-truncated.jsonl"]
    import_in_turn(library, "native-log-truncated", saves, tmp_path / "log.jsonl")
    assert (library.figure("turns"), library.figure("prompt_tokens")) == (1, 900)


def test_a_remote_tools_credentials_are_not_stored(library, tmp_path):
    import_in_turn(library, "secret-in-mcp-tool", ["messages-mcp-secret.json"], tmp_path / "log.json")
    session = library.session()
    (stored,) = Store(library.database).sources_of([session.id]).values()
    records = b"".join(record for source in stored.sources for _, record in source.lines())
    assert b"mcp.example" in records
    assert b"SEKRET" not in records + library.database.read_bytes()
