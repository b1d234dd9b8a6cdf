import re

import pytest

from tests.clients import availability, install
from tests.clients.availability import require
from tests.clients.programs import CLAUDE_CODE, CODEX
from tests.clients.sandbox import run_to_end
from tests.clients.wire import Reply


def test_a_client_has_its_own_home_no_inherited_variable_and_only_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTSIDE_THE_SANDBOX", "1")
    script = {"main": [Reply(calls=[require(CODEX).shell("env; cat /proc/net/dev")])]}
    run = run_to_end(CODEX, tmp_path, script, ["Look around."])
    seen = run.billed()[-1].text("tool_output")
    assert f"HOME={run.home}" in seen.splitlines()
    assert "OUTSIDE_THE_SANDBOX" not in seen
    assert re.findall(r"^ *(\w+): +\d", seen, re.MULTILINE) == ["lo"]


def test_a_client_that_fails_is_reported_with_its_output(tmp_path):
    with pytest.raises(RuntimeError, match="model_auto_compact_token_limit"):
        run_to_end(require(CODEX), tmp_path, {}, ["Hello."], settings={"model_auto_compact_token_limit": "x"})


def test_a_client_on_path_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "claude").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(install, "PREFIXES", [tmp_path])
    assert install.find(CLAUDE_CODE) is None


@pytest.mark.parametrize(("required", "outcome"), [([], pytest.skip), (["codex"], pytest.fail)])
def test_a_missing_client_skips_unless_it_is_required(required, outcome, monkeypatch):
    monkeypatch.setattr(install, "PREFIXES", [])
    monkeypatch.setattr(availability, "REQUIRED", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="--install codex") as raised:
        require(CODEX)
    assert raised.type is outcome.Exception
