import json
import random

import pytest

from ctxlab.model import Block, Thread
from ctxlab.names import agent_name, tool_name
from ctxlab.subjects import Subject, short_paths, subject_of, subject_of_call


def subject(tool, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return subject_of_call(Block("tool_call", text, tool=tool))


@pytest.mark.parametrize(
    ("line", "name", "file", "command"),
    [
        ("cd /repo && pytest -q 2>&1 | tail -5", "pytest -q 2>&1 | tail -5", "", "pytest"),
        ("cd /repo/src; cat ../docs/a.md", "docs/a.md", "/repo/docs/a.md", "cat"),
        ("/bin/zsh -lc 'cd web && npm run build'", "npm run build", "", "npm run build"),
        (["bash", "-lc", "sed -n '1,90p' src/app.py"], "src/app.py", "src/app.py", "sed"),
        ('sh -c "bash -c \\"git -C x diff\\""', "git -C x diff", "", "git diff"),
        ("env A=1 timeout 60 uv run python -m pytest x", "pytest x", "", "pytest"),
        ("# look\necho '== a; b =='\nrg -n 'a|b' src", "rg -n 'a|b' src", "", "rg"),
        ("nl -ba a.go | sed -n '1,9p'; tail -n 5 a.go", "a.go", "a.go", "nl"),
        ("cat a.go b.go && ls", "a.go + 2 more", "", "cat"),
        ('head "my notes.txt"', "my notes.txt", "my notes.txt", "head"),
        ("cat > x.py <<'EOF'\ncat a.py\nEOF", "cat > x.py <<'EOF'", "", "cat"),
        ("for f in *.json; do\n jq . $f\ndone", "jq . $f done", "", "jq"),
        ("git add -A && git commit -m x", "git commit -m x", "", "git commit"),
        ("echo 1 | bc", "bc", "", "bc"),
        ("cd /repo && pwd", "pwd", "", "pwd"),
        (["powershell.exe", "-Command", "Get-Content a.cs"], "a.cs", "a.cs", "Get-Content"),
    ],
)
def test_a_command_is_named_past_its_wrappers(line, name, file, command):
    assert subject("bash", {"command": line}) == Subject("Bash", name, file, command)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read", {"path": "/a/b/c.py", "limit": 5}, Subject("Read", "b/c.py", "/a/b/c.py")),
        ("Read", {"file_path": "C:\\a\\c.py"}, Subject("Read", "a/c.py", "C:/a/c.py")),
        ("editor", {"command": "view", "path": "/a/c.py"}, Subject("editor", "a/c.py", "/a/c.py")),
        ("Grep", {"pattern": "TODO", "path": "src"}, Subject("Grep", "TODO")),
        ("Grep", {"pattern": "TODO", "path": "src/a.py"}, Subject("Grep", "TODO in a.py", "src/a.py")),
        ("fetch", {"url": "https://a.test/b"}, Subject("fetch", "a.test/b", "https://a.test/b")),
        ("Agent", {"prompt": "Long", "description": "Review\nit"}, Subject("Agent", "Review it")),
        ("get_order", {"order": "A-17", "full": True}, Subject("get_order", "A-17")),
        ("get_order", {"order": 17}, Subject("get_order", "17")),
        ("list_agents", {"timeout_ms": 500}, Subject("list_agents")),
        ("exec", '// Again\nconst diff = load("pr-7");', Subject("exec", 'load("pr-7");')),
        ("shell", "find .", Subject("Shell", "find .", "", "find")),
        (
            "apply_patch",
            "*** Begin Patch\n*** Add File: a.py\n+tools.x()",
            Subject("apply_patch", "a.py", "a.py"),
        ),
        (
            "exec",
            'const r = await tools.exec_command({\n cmd: "cat \\"b/a.go\\"", "workdir":"/r"}); text(r)',
            Subject("exec_command", "b/a.go", "/r/b/a.go", "cat"),
        ),
        (
            "exec",
            "await Promise.all([tools.exec_command({cmd:'cat a.go'}), tools.exec_command({cmd:`ls`})])",
            Subject("exec_command", "a.go + 1 more", "", "cat"),
        ),
        (
            "exec",
            'const p = "*** Begin Patch\\n*** Update File: /r/a.go\\n@@"; await tools.apply_patch(p)',
            Subject("apply_patch", "r/a.go", "/r/a.go"),
        ),
    ],
)
def test_a_call_is_named_by_its_file_or_query(tool, arguments, expected):
    assert subject(tool, arguments) == expected


def test_a_poll_is_named_by_the_command_that_it_waits_for():
    exchanges = [
        ("exec_command", '{"cmd": "go test ./..."}', "Process running with session ID 41"),
        ("exec_command", '{"cmd": "make"}', "Process running with session ID 412, after 41 s"),
        ("write_stdin", '{"session_id": 41, "chars": ""}', "Process running with session ID 41"),
        ("exec", "await tools.write_stdin({session_id: 41})", "Script running with cell ID 7"),
        ("wait", '{"cell_id": "7"}', "ok"),
        ("wait", '{"cell_id": "8"}', "ok"),
    ]
    blocks = []
    for tool, arguments, output in exchanges:
        blocks.append(Block("tool_call", arguments, len(blocks), tool=tool))
        blocks.append(Block("tool_result", output, len(blocks), tool=tool, answers=len(blocks) - 1))
    thread = Thread("main", tuple(blocks))
    assert [subject_of(result, thread)[:2] for result in blocks[5::2]] == [
        ("write_stdin", "go test ./..."),
        ("write_stdin", "go test ./..."),
        ("wait", "go test ./..."),
        ("wait", ""),
    ]


def test_any_text_gives_a_name_of_one_short_line():
    draw = random.Random(1)
    pieces = [*"'\"\\|&;()<>$#`\n /.-", "<<E", "cd ", "bash -c ", "cat ", "tools.x(", "cmd:", "env ", "a.py"]
    for _ in range(1500):
        text = "".join(draw.choices(pieces, k=draw.choice([2, 9, 300])))
        for tool, arguments in (("exec", text), ("bash", {"command": text}), ("read", {"path": text})):
            name = subject(tool, arguments).name
            assert len(name) <= 200
            assert "\n" not in name


def test_paths_are_as_short_as_tells_them_apart():
    names = short_paths(["/r/a/x.py", "/r/b/x.py", "a/x.py", "x.py", "/r/y.py", "r/y.py", "y.py"])
    assert names == {
        **{"/r/a/x.py": "a/x.py", "a/x.py": "a/x.py", "/r/b/x.py": "b/x.py", "x.py": "x.py"},
        **dict.fromkeys(["/r/y.py", "r/y.py", "y.py"], "y.py"),
    }


def test_an_agent_or_a_tool_has_one_name():
    assert {agent_name("claude-code"), agent_name("", "claude-code"), agent_name("Claude Code")} == {
        "Claude Code"
    }
    assert {agent_name("codex", "atif"), agent_name("Codex CLI", "codex")} == {"Codex"}
    assert (agent_name("my-bot", "otel"), agent_name("", "otel")) == ("my-bot", "otel")
    assert [tool_name(tool) for tool in ("read", "Read", "read_file")] == ["Read", "Read", "read_file"]
