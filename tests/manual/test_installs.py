"""Installs ctxlab in each way that the manual shows. Set CTXLAB_TEST_INSTALLS=1 to run these."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, eventually
from tests.collector.spans import CONVERSATION
from tests.manual.agent import SESSIONS
from tests.manual.pages import INSTALLS, ROOT, copy_checkout, every_command
from tests.manual.reader import Reader
from tests.manual.terminal import Terminal

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("CTXLAB_TEST_INSTALLS"), reason="downloads packages: set CTXLAB_TEST_INSTALLS=1"
    ),
    pytest.mark.usefixtures("workspace"),  # first, as its agents cannot run beside the browser's event loop
]
LINES = [line for line in every_command() if INSTALLS.match(line) and "pytest" not in line]
"""`.ci/run` runs the README's line for the tests."""
STARTS = [line for line in LINES if line.endswith("ctxlab")]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
PROOFS = {
    "cluster": "distributed",
    "langchain": "ctxlab.integrations.langchain",
    "openai-agents": "ctxlab.integrations.openai_agents",
    "pydantic-ai": "ctxlab.integrations.pydantic_ai",
    "embeddings": "ctxlab.ranking.local, onnxruntime, tokenizers, huggingface_hub",
    "torch": "ctxlab.ranking.local, sentence_transformers",
}
"""What can be imported once each extra is installed."""


@pytest.fixture
def terminal(tmp_path, private_home):
    """In a new clone. The home folder is shared, for pip's cache."""
    path = os.pathsep.join(
        [str(tmp_path / "venv" / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    with Terminal(copy_checkout(tmp_path / "ctxlab"), PATH=path, BROWSER="true") as terminal:
        yield terminal
    shutil.rmtree(tmp_path)  # an environment takes up to several gigabytes


def check_pages(browser, address):
    with Dashboard(browser, address) as app:
        expect(app.open().headline).to_contain_text("scripted samples")
        expect(app.click("Replay", "link").headline).to_contain_text("turns")


@pytest.mark.parametrize("line", STARTS)
def test_a_start_opens_the_dashboard(line, terminal, browser):
    if line.startswith("uv ") and not shutil.which("uv", path=terminal.variables["PATH"]):
        pytest.skip("needs uv on PATH")
    check_pages(browser, terminal.serve(line))


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"test", "lint"}))
def test_an_extra_installs_cleanly(extra, terminal):
    lines = [line for line in LINES if f"[{extra}]" in line]
    assert lines, "the manual does not say how to install it"
    terminal.run("python3 -m venv ../venv")
    for line in lines:
        assert "WARNING" not in terminal.run(line.replace("CLONE", str(terminal.folder)))
    assert "No broken requirements" in terminal.run("pip check")
    terminal.run(f"cd .. && python -c 'import {PROOFS[extra]}'")


def test_every_line_is_run():
    assert [line for line in LINES if line not in STARTS and not re.search(r"\[[\w-]+]", line)] == []


@pytest.mark.parametrize(
    "line",
    [
        "pip wheel --no-deps -w ../dist . && pip install ../dist/*.whl",
        "git init && git add . && git -c user.name=a -c user.email=a@example.com commit -m a"
        ' && pip install "git+file://$PWD"',
    ],
    ids=["wheel", "git"],
)
def test_away_from_the_checkout_the_dashboard_run_and_collect_work(line, terminal, workspace, browser):
    outside = terminal.folder.parent
    terminal.run(f"python3 -m venv ../venv && {line}")
    shutil.rmtree(terminal.folder)
    with Reader(shutil.copytree(workspace, outside / "home"), programs=outside / "venv" / "bin") as reader:
        assert str(outside / "venv") in reader.types("python -c 'import ctxlab; print(ctxlab.__file__)'")
        check_pages(browser, address := reader.types("ctxlab serve"))
        assert address in reader.types("ctxlab run --policy recommended -- claude")
        assert "Cost per session" in reader.types("ctxlab run --demo --set cap_tool_output.tokens=450")
        assert len(json.loads(reader.types("ctxlab sessions --json"))) == SESSIONS
        reader.types("ctxlab collect")
        reader.types("python my_agent.py")
        eventually(lambda: CONVERSATION in reader.types("ctxlab sessions --json"))
