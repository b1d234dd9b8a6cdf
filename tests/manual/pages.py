"""The manual's pages, and the commands that they show."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "sample_sessions" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOR_CONTRIBUTORS = re.compile(r"(\w+=\S+ )*pytest |python -m (tests|sample_sessions)\.")
INSTALLS = re.compile(r"(.*[ /])?(pip install|uv run) ")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def block_commands(page):
    """The lines of the page's shell blocks, in order and without their comments."""
    blocks = re.findall(
        r"```(?:sh|bash|shell|console)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    )
    return [re.sub(r" +# .*", "", line) for block in blocks for line in block.splitlines() if line]


def inline_commands():
    """The commands that stand within a sentence or a table of any page, each once."""
    text = "\n".join(line for page in PAGES for line in prose(page).splitlines() if not line.startswith("#"))
    spans = (" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text))
    start = re.compile(r"ctxlab |python -m |pip install |uv run |pytest (tests/|-m )")
    return list(dict.fromkeys(filter(start.match, spans)))


def every_command():
    return list(dict.fromkeys([*(it for page in PAGES for it in block_commands(page)), *inline_commands()]))


def for_users(commands):
    """Leaves out those that `test_installs.py` and `test_contributing.py` run."""
    return [it for it in commands if not INSTALLS.match(it) and not FOR_CONTRIBUTORS.match(it)]


def copy_checkout(folder):
    ignored = shutil.ignore_patterns(".git", ".venv", ".clients", ".hypothesis", ".*_cache", "dist")
    return shutil.copytree(ROOT, folder, ignore=ignored)
