"""Tables show log text as it is, and every path may start with `~`."""

from ctxlab.cli.terminal import print_table
from tests.compare.logs import write_session


def test_a_heading_is_neither_markup_nor_a_command_to_the_terminal(capsys):
    print_table(["[beta]", "[/tmp]", "\x1b[2J"], [(1, 2, 3)])  # `compare` heads its columns with labels
    assert capsys.readouterr().out.split() == ["[beta]", "[/tmp]", "\ufffd[2J", "1", "2", "3"]


def test_a_filtered_list_gives_ids_that_other_commands_accept(run, tmp_path):
    for number in "12":
        write_session(tmp_path / "logs", f"a-long-shared-prefix-{number}-end", {"n": number})
    run("import", tmp_path / "logs")
    assert run("sessions", "--label", "n=2")[1].splitlines()[1].split()[0] == "a-long-shared-prefix-2"


def test_a_tilde_stands_for_the_home_folder(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_session(tmp_path / "logs", "a", {})
    assert run("import", "~/logs")[0] == run("export-tables", "~/tables")[0] == 0
    assert run("export", "a", "--out=~/a.jsonl")[0] == 0
    assert (tmp_path / "tables/turns.parquet").exists() and (tmp_path / "a.jsonl").exists()
    assert "would overwrite" in run("export", "~/a.jsonl", "--out", tmp_path / "a.jsonl")[2]
    assert "neither a file nor a stored session" in run("replay", "~no-such-user/a.jsonl")[2]
