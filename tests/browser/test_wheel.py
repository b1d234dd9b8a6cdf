import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, serving
from tests.manual.pages import ROOT, copy_checkout

STRAYS = (
    ".streamlit/secrets.toml",
    "sample_sessions/mine.jsonl",
    "pages/draft.txt",
    "core/ctxlab/mine.duckdb",
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy of the checkout in which a user has left files of their own."""
    copy = copy_checkout(tmp_path_factory.mktemp("build") / "checkout")
    for stray in STRAYS:
        (copy / stray).write_text("private")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=copy, check=True)
    with zipfile.ZipFile(next((copy / "dist").glob("*.whl"))) as built:
        yield built


def test_the_wheel_holds_one_package_and_no_stray_file(wheel):
    names = [name for name in wheel.namelist() if ".dist-info/" not in name]
    assert {name.partition("/")[0] for name in names} == {"ctxlab"}
    assert not [
        name for name in names if Path(name).name in {Path(it).name for it in STRAYS} or "__pycache__" in name
    ]
    app = [
        ROOT / "app.py",
        ROOT / ".streamlit/config.toml",
        *ROOT.glob("pages/*.py"),
        *ROOT.glob("sample_sessions/**/*.jsonl"),
    ]
    shipped = {name.removeprefix("ctxlab/_app/") for name in names if name.startswith("ctxlab/_app/")}
    assert shipped == {it.relative_to(ROOT).as_posix() for it in app}


def test_the_wheel_serves_every_page_away_from_the_checkout(wheel, browser, tmp_path):
    wheel.extractall(tmp_path / "site")
    (tmp_path / "site/ctxlab/_app/sample_sessions/long-chat.jsonl").unlink()  # shows which copy is served
    with serving(tmp_path, PYTHONPATH=str(tmp_path / "site")) as address:
        app = Dashboard(browser, address).open()
        expect(app.headline).to_contain_text("4 scripted samples")
        expect(app.click("Replay", "link").headline).to_contain_text("128 turns")
        expect(app.click("What-if", "link").headline).to_contain_text("instead of 133k")
        assert app.traces()
        expect(app.click("Compare", "link").headline).to_contain_text("A scripted example")
        app.page.close()
