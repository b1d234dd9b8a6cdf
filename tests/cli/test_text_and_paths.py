"""Tables show log text as it is, and every path may start with `~`."""

import re
import sys

import pytest

from ctxlab.cli.terminal import print_table, say_wrapped
from tests.compare.logs import write_session


def test_a_heading_is_neither_markup_nor_a_command_to_the_terminal(capsys):
    print_table(["[beta]", "[/tmp]", "\x1b[2J"], [(1, 2, 3)])  # `compare` heads its columns with labels
    assert capsys.readouterr().out.split() == ["[beta]", "[/tmp]", "\ufffd[2J", "1", "2", "3"]


def use_terminal(monkeypatch, width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")


def test_paragraphs_and_cells_of_words_wrap_to_fit_the_terminal(capsys, monkeypatch):
    use_terminal(monkeypatch, 30)
    say_wrapped("word " * 12, "   ")
    print_table(["Cost", "Note"], [("$1,234,567.89", "cuts prompt or tool"), ("$1", "")])
    lines = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out).splitlines()
    assert max(map(len, lines)) <= 30
    assert (
        " ".join(" ".join(lines).split()) == "word " * 12 + "Cost Note $1,234,567.89 cuts prompt or tool $1"
    )


@pytest.mark.parametrize(("width", "kept"), [(120, "ABC"), (60, "AC"), (45, "C"), (20, "C")])
def test_a_narrow_terminal_loses_optional_columns_and_cuts_no_cell(capsys, monkeypatch, width, kept):
    use_terminal(monkeypatch, width)
    title = "one two three four five six seven eight nine ten"
    row = ("x" * 15, "y" * 15, "$1,234,567.89", title)
    print_table(["A", "B", "C", "Title"], [row], words=["Title"], optional=["B", "A"])
    out, errors = capsys.readouterr()
    heading, *lines = re.sub(r"\x1b\[\d+m", "", out).splitlines()
    assert heading.split() == [*kept, "Title"]
    assert " ".join(" ".join(lines).split()).endswith(f"$1,234,567.89 {title}")
    assert max(map(len, lines)) <= max(width, 39) and ("Left out" in errors) == (kept != "ABC")


@pytest.mark.slow
def test_a_long_label_without_spaces_keeps_its_start(run, tmp_path):
    write_session(tmp_path / "logs", "a", {"task": "t" * 60})
    run("import", tmp_path / "logs")
    assert f"task={'t' * 34}…" in run("sessions")[1]


@pytest.mark.slow
def test_a_filtered_list_gives_ids_that_other_commands_accept(run, tmp_path):
    for number in "12":
        write_session(tmp_path / "logs", f"a-long-shared-prefix-{number}-end", {"n": number})
    run("import", tmp_path / "logs")
    assert run("sessions", "--label", "n=2")[1].splitlines()[1].split()[0] == "a-long-shared-prefix-2"


@pytest.mark.slow
def test_a_tilde_stands_for_the_home_folder(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_session(tmp_path / "logs", "a", {})
    assert run("import", "~/logs")[0] == run("export-tables", "~/tables")[0] == 0
    assert run("export", "a", "--out=~/a.jsonl")[0] == 0
    assert (tmp_path / "tables/turns.parquet").exists() and (tmp_path / "a.jsonl").exists()
    assert "would overwrite" in run("export", "~/a.jsonl", "--out", tmp_path / "a.jsonl")[2]
    assert "neither a file nor a stored session" in run("replay", "~no-such-user/a.jsonl")[2]
