import subprocess
import sys
from importlib.metadata import version

from typer.testing import CliRunner

from ctxlab.cli import app
from tests.releases.surface import MARKER, PAGE, PINNED, names, reference, written_part

PINNED_NAMES = set(PINNED.read_text(encoding="utf-8").splitlines())
HOW = "run python -m tests.releases.surface"


def test_no_public_name_has_gone():
    assert PINNED_NAMES - names() == set()


def test_every_public_name_is_pinned():
    assert names() - PINNED_NAMES == set(), HOW


def test_the_page_of_commands_is_current():
    assert PAGE.read_text(encoding="utf-8") == written_part() + MARKER + reference(), HOW


def test_the_library_loads_neither_streamlit_nor_duckdb():
    script = "import sys; from ctxlab import *; print({'streamlit', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_command_prints_the_installed_version():
    assert CliRunner().invoke(app, ["--version"]).output == f"ctxlab {version('ctxlab')}\n"
