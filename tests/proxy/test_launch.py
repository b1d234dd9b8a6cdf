"""How each client is pointed at the proxy. tests/clients/test_run.py tries the real ones."""

import json
from pathlib import Path

import pytest
from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.integrations.launch import set_up
from ctxlab.integrations.launch.launch import Launch

GATEWAY = "https://gateway.example"


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """Sets a command up. Port n of the proxy leads to `launch.origins[n - 1]`."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def launch(*command, files=None, upstream=None, **env):
        for name, text in (files or {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
            Path(name).chmod(0o700)
        origins = []

        def listen(origin):
            origins.append(str(origin))
            return URL(f"http://127.0.0.1:{len(origins)}")

        result = Launch(list(command), env, tmp_path, listen, upstream and URL(upstream))
        set_up(result)
        result.origins = origins
        return result

    return launch


def test_sdk_programs_get_a_port_for_each_provider_and_keep_their_gateways_path(launched):
    launch = launched(
        "python", "agent.py", OPENAI_BASE_URL=f"{GATEWAY}/team/v1/", HTTPS_PROXY="http://p", NO_PROXY="a"
    )
    assert launch.command == ["python", "agent.py"]
    assert launch.origins == [
        "https://api.anthropic.com",
        GATEWAY,
        "https://generativelanguage.googleapis.com",
    ]
    assert launch.env["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:1"
    assert launch.env["OPENAI_BASE_URL"] == "http://127.0.0.1:2/team/v1"
    assert launch.env["NO_PROXY"] == "a,127.0.0.1"
    assert launched("python", upstream=GATEWAY).origins == [GATEWAY]


def test_claude_code_is_told_that_it_is_direct_only_if_it_was(launched):
    direct = launched("/opt/bin/claude", "-p", "Hi", ENABLE_TOOL_SEARCH="false")
    assert direct.command == ["/opt/bin/claude", "-p", "Hi"]
    assert direct.env["ENABLE_TOOL_SEARCH"] == "false"
    assert launched("claude").env["ENABLE_TOOL_SEARCH"] == "true"
    chained = launched("claude", ANTHROPIC_BASE_URL=f"{GATEWAY}/anthropic")
    assert (chained.origins, chained.env["ANTHROPIC_BASE_URL"]) == ([GATEWAY], "http://127.0.0.1:1/anthropic")
    assert set(chained.env) == {"ANTHROPIC_BASE_URL", "CLAUDE_CODE_GATEWAY_HINT_HEADERS"}


@pytest.mark.parametrize("own", [[], ["--settings", '{"model": "opus"}'], ["--settings=own.json"]])
def test_a_base_url_in_claude_codes_settings_is_chained_to_and_overridden(launched, own):
    files = {
        "home/.claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://other.example"}}),
        ".claude/settings.local.json": "\ufeff" + json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}}),
        "own.json": '{"model": "opus"}',
    }
    launch = launched("claude", *own, "-p", "Hi", files=files, ANTHROPIC_BASE_URL="https://shell.example")
    (path,) = launch.values("--settings")
    assert launch.origins == [GATEWAY]
    expected = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}} | ({"model": "opus"} if own else {})
    assert json.loads(Path(path).read_text()) == expected
    assert {name: Path(name).read_text(encoding="utf-8") for name in files} == files


@pytest.mark.parametrize("own", [["-c", "model=o9"], ["--config=model=o9"], ["-cmodel=o9"]])
def test_codex_keeps_its_provider(launched, own):
    config = f'model_provider = "team"\n[model_providers.team]\nbase_url = "{GATEWAY}/v1"\n'
    launch = launched("codex", "exec", *own, "--", "-c", files={"home/.codex/config.toml": config})
    override = 'model_providers.team.base_url="http://127.0.0.1:1/v1"'
    assert launch.command == ["codex", "exec", *own, "-c", override, "--", "-c"]
    assert launch.origins == [GATEWAY]


@pytest.mark.parametrize(
    ("login", "origin", "path"),
    [("ChatGPT", "https://chatgpt.com", "backend-api/codex"), ("an API key", "https://api.openai.com", "v1")],
)
def test_codex_says_itself_how_it_is_logged_in(launched, login, origin, path):
    launch = launched("./codex", files={"codex": f"#!/bin/sh\necho Logged in using {login} >&2\n"})
    assert launch.command == ["./codex", "-c", f'openai_base_url="http://127.0.0.1:1/{path}"']
    assert launch.origins == [origin]


def test_opencode_and_pi_redirect_their_own_providers_too(launched):
    resolved = json.dumps(
        {"provider": {"team": {"options": {"baseURL": f"{GATEWAY}/v1", "apiKey": "secret"}}}}
    )
    files = {"opencode": f"#!/bin/sh\necho '{resolved}'\n"}
    config = json.loads(launched("./opencode", files=files).env["OPENCODE_CONFIG_CONTENT"])
    assert config["provider"]["team"] == {"options": {"baseURL": "http://127.0.0.1:4/v1"}}
    models = json.dumps({"providers": {"anthropic": {"baseUrl": GATEWAY, "apiKey": "secret"}}})
    launch = launched("pi", "-p", "Hi", files={"home/.pi/agent/models.json": models})
    extension = Path(launch.values("--extension")[0]).read_text()
    assert launch.origins[0] == GATEWAY
    assert '"anthropic": "http://127.0.0.1:1"' in extension
    assert "secret" not in extension


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK is set"),
        ("claude", {"files": {".claude/settings.json": "{oops"}}, "settings.json"),
        ("codex", {"files": {"home/.codex/config.toml": 'model_provider = "x"'}}, "no base_url"),
        ("./opencode", {"files": {"opencode": "#!/bin/sh\nexec /bin/sleep 60\n"}}, "debug config` hangs"),
        ("python", {"OPENAI_BASE_URL": "localhost:1"}, "OPENAI_BASE_URL must be"),
    ],
)
def test_a_client_that_cannot_be_chained_to_is_not_started(launched, monkeypatch, command, options, cause):
    monkeypatch.setattr("ctxlab.integrations.launch.launch.QUERY_SECONDS", 0.01)
    with pytest.raises(CtxlabError, match=cause):
        launched(command, **options)
