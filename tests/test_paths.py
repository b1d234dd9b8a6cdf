import pytest

from ctxlab.paths import agent_folders, agent_logs

# The agent, its variable, the folder for which that stands, a log in the folder and a file that is no log.
LAYOUTS = [
    ("Claude Code", "CLAUDE_CONFIG_DIR", ".claude", "projects/p/s.jsonl", "settings.json"),
    ("Codex", "CODEX_HOME", ".codex", "sessions/2026/s.jsonl", "auth.json"),
    ("archived Codex", "CODEX_HOME", ".codex", "archived_sessions/s.jsonl", "auth.json"),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/p/s.jsonl", "auth.json"),
    ("pi", "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions", "p/s.jsonl", "../auth.json"),
    ("Gemini CLI", "GEMINI_CLI_HOME", "", ".gemini/tmp/p/chats/s.jsonl", ".gemini/tmp/p/logs.json"),
    ("OpenCode", "XDG_DATA_HOME", ".local/share", "opencode/opencode.db", "opencode/auth.json"),
    ("Copilot CLI", "COPILOT_HOME", ".copilot", "session-state/s/events.jsonl", "session-state/s/a.yaml"),
    ("Qwen Code", "QWEN_HOME", ".qwen", "projects/p/chats/s.jsonl", "projects/p/meta.json"),
    ("Qwen Code", "QWEN_RUNTIME_DIR", ".qwen", "projects/p/chats/s.jsonl", "projects/p/meta.json"),
    ("Cursor", "CURSOR_DATA_DIR", ".cursor", "projects/p/agent-transcripts/s.jsonl", "projects/p/auth.json"),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    return tmp_path / "home"


def files_by_agent():
    return {
        agent: [
            file for path in agent_logs(agent, folder) for file in (path, *path.rglob("*")) if file.is_file()
        ]
        for agent, folder in agent_folders().items()
    }


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize(("agent", "variable", "default", "log", "other"), LAYOUTS)
def test_only_an_agents_logs_are_offered(agent, variable, default, log, other, is_moved, home, monkeypatch):
    folder = home / ("elsewhere" if is_moved else default)
    if is_moved:
        monkeypatch.setenv(variable, str(folder))
    touch((folder / other).resolve())
    assert agent_folders() == {}
    touch(folder / log)
    assert files_by_agent() == {agent: [folder / log]}


def test_opencodes_database_is_named_in_full_or_within_its_folder(home, monkeypatch):
    for name, path in ("b.db", home / ".local/share/opencode/b.db"), (home / "a.db", home / "a.db"):
        touch(path)
        monkeypatch.setenv("OPENCODE_DB", str(name))
        assert agent_folders() == {"OpenCode": path}
