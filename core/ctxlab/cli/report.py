"""`ctxlab report`: writes a session and a what-if as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from ctxlab.cli.options import (
    Db,
    Json,
    Log,
    PresetOrFile,
    Settings,
    UsableWindow,
    open_log,
    option,
    parse_token_option,
    replay_stored,
)
from ctxlab.cli.terminal import print_json, say
from ctxlab.errors import CtxlabError
from ctxlab.paths import expanded
from ctxlab.private_files import write_private


def report(
    log: Log,
    out: Annotated[Path, option("--out", "FILE", "The HTML file to write.")],
    preset_or_file: PresetOrFile = "as-logged",
    settings: Settings = None,
    include_text: Annotated[
        bool, typer.Option("--include-text", help="Include text from the log. Default: figures only.")
    ] = False,
    usable_window: UsableWindow = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML file of a session and a what-if."""
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.report import html_report

    out = expanded(out)
    if out.is_file() and not _is_html(out):
        raise CtxlabError(f"{out} exists and is not an HTML file. Choose another name.")
    policy = load_policy(preset_or_file, settings or ())
    usable = parse_token_option("--usable-window", usable_window)
    store, session, _ = open_log(db, log)
    replayer, outcome, _ = replay_stored(store, session, policy)
    page = html_report(replayer, policy, include_text=include_text, usable_window=usable, outcome=outcome)
    write_private(out, page.encode())
    if as_json:
        print_json({"path": str(out), "includes_text": include_text})
    else:
        say(f"Wrote {out}, {'with' if include_text else 'without any'} text from the log.")


def _is_html(path: Path) -> bool:
    """Whether the file is HTML or empty, so that a typo cannot overwrite a log or the database."""
    return path.suffix.lower() in (".html", ".htm") or not path.stat().st_size
