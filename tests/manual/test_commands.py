"""Types every command that the manual shows its users into a real shell, page by page."""

import re
import shlex
import shutil

import pytest
import typer

from ctxlab.cli import app
from tests.manual.agent import SESSIONS
from tests.manual.pages import PAGES, block_commands, every_command, for_users, inline_commands, name_of
from tests.manual.reader import Reader

COMMANDS = set(typer.main.get_command(app).commands)


@pytest.fixture(scope="module")
def used_workspace(workspace, tmp_path_factory):
    """That of a reader who has imported logs of two releases, and run two arms."""
    home = shutil.copytree(workspace, tmp_path_factory.mktemp("used") / "home")
    with Reader(home) as reader:
        reader.types("ctxlab import old-logs --label release=1.3 --label arm=control --label branch=main")
        reader.types("ctxlab import new-logs --label release=1.4 --label arm=policy --label branch=main")
    return home


def test_the_readmes_starts_work_from_an_empty_store(workspace, tmp_path):
    with Reader(shutil.copytree(workspace, tmp_path / "home")) as reader:
        printed = {line: reader.types(line) for line in for_users(block_commands(PAGES[0]))}
        assert len(reader.anthropic.bodies) == SESSIONS
    assert all(arm in printed["ctxlab compare --by arm"] for arm in ("control", "policy"))
    assert "silent-truncation" in printed["ctxlab audit sample-chat"]


@pytest.mark.slow
@pytest.mark.parametrize("page", [it for it in PAGES[1:] if for_users(block_commands(it))], ids=name_of)
def test_a_pages_commands_work_in_its_order(page, used_workspace, tmp_path):
    with Reader(shutil.copytree(used_workspace, tmp_path / "home")) as reader:
        for line in for_users(block_commands(page)):
            reader.types(line)


@pytest.mark.slow
def test_the_commands_within_sentences_work(used_workspace, tmp_path):
    with Reader(shutil.copytree(used_workspace, tmp_path / "home")) as reader:
        for line in filter(is_example, for_users(inline_commands())):
            reader.types(line)


def is_example(line):
    """Otherwise it only names a command, as `ctxlab run` does."""
    return line.removeprefix("ctxlab ") not in COMMANDS


def test_every_command_has_an_example_that_is_run():
    examples = [
        *(it for page in PAGES for it in block_commands(page)),
        *filter(is_example, inline_commands()),
    ]
    assert {line.split()[1] for line in examples if re.match(r"ctxlab \w", line)} == COMMANDS


def test_every_flag_in_the_manual_exists():
    """Quick enough for every run, unlike typing all the commands."""
    commands = typer.main.get_command(app).commands
    for line in filter(re.compile(r"ctxlab \w").match, every_command()):
        _, name, *words = shlex.split(re.sub(r"\[(--[^]]*)\]", r"\1", line.partition(" -- ")[0]))
        flags = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags, line
