"""Starts the dashboard, on the loopback address only."""

import os
import socket
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer

from ctxlab.cli.options import Db, Demo, database_path, open_store, run_import
from ctxlab.cli.terminal import say, tell
from ctxlab.errors import CtxlabError
from ctxlab.hosts import HOST
from ctxlab.interpreter import collect_garbage_less_often, switch_threads_sooner
from ctxlab.paths import app_folder
from ctxlab.private_files import write_private

if TYPE_CHECKING:
    from ctxlab.store import Store

USUAL_PORTS = range(8501, 8601)
CHANGE_THE_STORE = ("import", "label", "delete", "rebuild")
Port = Annotated[
    int | None, typer.Option(min=1, max=65535, help="The port. Default: the first free from 8501.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Print the address without opening a browser.")]


def root(
    context: typer.Context,
    db: Db = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    demo: Demo = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """See what filled an agent's context window, and what another policy would have done.

    Without a command, opens the dashboard.
    """
    if version:
        from importlib import metadata

        say(f"ctxlab {metadata.version('ctxlab')}")
        raise typer.Exit
    if not (command := context.invoked_subcommand):
        serve(None, db, port, no_browser, demo)
    elif demo and command in CHANGE_THE_STORE:
        raise CtxlabError(f"`{command}` changes your own database, so it takes no --demo.")
    else:  # the options that came before the command hold for it too
        for_serve = {"port": port, "no_browser": no_browser} if command == "serve" else {}
        context.default_map = {command: {"db": db, "demo": demo} | for_serve}


def serve(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Logs to import first.")
    ] = None,
    db: Db = None,
    port: Port = None,
    no_browser: NoBrowser = False,
    demo: Demo = False,
) -> None:
    """Open the dashboard."""
    from streamlit.web.cli import main as streamlit

    if demo and paths:
        raise CtxlabError("--demo shows the samples only. Leave out either it or the paths.")
    port = _free_port(port)
    url = f"http://{HOST}:{port}/"
    if demo:
        os.environ["CTXLAB_DEMO"] = "1"
    else:
        store = open_store(db)
        os.environ["CTXLAB_DB"] = str(store.database.path)
        with suppress(OSError):  # a store that can only be read still opens
            write_private(_address_file(database_path(db)), url.encode())
        ids = _import(store, paths) if paths else []
        url += f"replay?{urlencode({'session': ids[0]})}" if len(ids) == 1 else ""
    threading.Thread(target=_announce, args=(url, port, not no_browser), daemon=True).start()
    collect_garbage_less_often()
    switch_threads_sooner()
    # As flags, these hold whatever the user's own Streamlit settings are.
    flags = [f"--server.address={HOST}", f"--server.port={port}", "--browser.gatherUsageStats=false"]
    streamlit(
        [
            "run",
            str(app_folder() / "app.py"),
            *flags,
            "--server.headless=true",
            "--logger.hideWelcomeMessage=true",
        ]
    )


def last_address(database: Path) -> str:
    """Returns the address at which the database's dashboard was last started, or else the usual one."""
    try:
        return _address_file(database).read_text(encoding="utf-8")
    except OSError:
        return f"http://{HOST}:{USUAL_PORTS[0]}/"


def _address_file(database: Path) -> Path:
    return database.with_name(f"{database.name}.url")


def _import(store: "Store", paths: list[Path]) -> list[str]:
    """Imports the paths and returns the sessions' ids. A large import goes on meanwhile, and gives none."""
    from ctxlab.importer.pool import holds_large_import

    def meanwhile() -> None:
        try:
            run_import(store, paths)
        except CtxlabError as error:
            tell(f"The import did not finish. {error}")

    if not holds_large_import(paths):
        return run_import(store, paths).session_ids
    threading.Thread(target=meanwhile, daemon=True).start()
    return []


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else USUAL_PORTS:
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            continue
        return port
    raise CtxlabError(f"Port {wanted or USUAL_PORTS[0]} is not free. Choose another with --port.")


def _announce(url: str, port: int, opens_browser: bool) -> None:
    while not _is_listening(port):
        time.sleep(0.1)
    tell(f"ctxlab is at {url} (Ctrl+C stops it)")
    if opens_browser:
        webbrowser.open(url)
