"""Runs the commands that the manual shows contributors, in a copy of the checkout.

Those that run tests only collect them, as this run has the same tests. The copy has no third-party data and
no npm, so the commands that need either must say so.
"""

import os
import re
import shutil
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.browser.driving import browser_path
from tests.manual.pages import FOR_CONTRIBUTORS, ROOT, copy_checkout, every_command
from tests.manual.terminal import Terminal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contributing")
    checkout = copy_checkout(folder / "checkout")
    shutil.rmtree(checkout / "tests" / "releases" / "stored" / version("ctxlab"))
    # The page is the list of benchmarks. These two end at once here, and all of them would take an hour.
    outputs = (f"<!-- output of {name} -->\n<!-- end -->\n" for name in ("clients", "fidelity"))
    (checkout / "docs" / "benchmarks.md").write_text("".join(outputs))
    (folder / "bin").mkdir()
    (folder / "bin" / "npm").symlink_to(shutil.which("false"))
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    with Terminal(checkout, PATH=path, PYTEST_ADDOPTS="--collect-only -q") as terminal:
        yield terminal


@pytest.mark.parametrize("line", list(filter(FOR_CONTRIBUTORS.match, every_command())))
def test_a_contributors_command_runs(line, terminal):
    if "screenshots" in line and not browser_path():
        pytest.skip("needs Chromium or Chrome on PATH")
    if line.startswith("python -m tests.clients"):
        assert "npm could not install" in terminal.run(line, exits=[1])
    elif line.startswith("python -m tests.benchmarks"):
        assert re.search("needs third-party data|tests.clients --install", terminal.run(line, exits=[1]))
    elif "pytest" in line:
        assert re.search(r"\d+ tests? collected", terminal.run(line))
    else:
        before = written(terminal.folder)
        terminal.run(line)
        assert written(terminal.folder) != before


def written(folder):
    return {it: it.stat().st_mtime_ns for it in folder.rglob("*.*") if "__pycache__" not in it.parts}


@pytest.mark.parametrize(
    "name", re.findall(r"output of (\w+)", (ROOT / "docs/benchmarks.md").read_text("utf-8"))
)
def test_a_benchmark_can_be_imported(name):
    assert import_module(f"tests.benchmarks.{name}").__doc__
