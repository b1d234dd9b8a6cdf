"""Commands on the store of sessions."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ctxlab.cli.filters import with_filters
from ctxlab.cli.options import (
    Db,
    Json,
    Labels,
    Log,
    database_path,
    existing_store,
    find_session,
    is_path,
    open_store,
    option,
    run_import,
    stoppable,
    store_for,
    tell_about_store,
    tell_problems,
)
from ctxlab.cli.terminal import print_json, say, tell
from ctxlab.errors import CtxlabError
from ctxlab.filters import Filters
from ctxlab.interpreter import collect_garbage_less_often
from ctxlab.labels import parse_labels
from ctxlab.paths import LOG_PATTERNS, agent_folders, expanded
from ctxlab.private_files import write_private
from ctxlab.text import counted

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ctxlab.importer import Imported
    from ctxlab.store import Store

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all that pass the filters.")
]


def import_(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="PATH...")] = None,
    labels: Labels = None,
    model: Annotated[
        str, option("--model", "M", "The model of the calls for which the log names none.")
    ] = "",
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Import logs from files, folders and archives."""
    if not paths:
        raise typer.BadParameter("\n".join(["name a file, a folder or an archive of logs.", *_suggestions()]))
    collect_garbage_less_often()
    given, model = parse_labels(labels), model.strip()
    with _processes(db, paths) as processes:
        imported = run_import(store := open_store(db), paths, processes, given, model)
    # Imported only now, so that the workers start before DuckDB is loaded.
    from ctxlab.importer.assuming import sessions_without_model

    if model:
        if not store.prices().pricing(model, None):
            tell(f"{model} is unpriced. `ctxlab price MODEL --input N --output N` sets a model's prices.")
    elif unnamed := sessions_without_model(store, imported.session_ids):
        tell(f"No model is named in {counted(unnamed, 'session')}. For costs, import again with --model M.")
    if kept := imported.labelled_before:
        tell(f"Left an earlier --label on {counted(len(kept), 'session')}. `ctxlab label` changes it.")
    tell_about_store(store)
    found, changed = len(imported.session_ids), len(imported.changed)
    _conclude(store, imported, as_json, f"{counted(found, 'session')}: {changed:,} new or changed.")
    if not found:
        raise typer.Exit(1)


def _suggestions() -> Iterator[str]:
    """Yields a command for each agent whose logs are on this machine."""
    for agent, folder in agent_folders().items():
        patterns = [f"/{pattern}" for pattern in LOG_PATTERNS.get(agent, ()) if any(folder.glob(pattern))]
        paths = " ".join(shlex.quote(str(folder)) + pattern for pattern in patterns or [""])
        yield f"For {agent}: ctxlab import {paths}"


def _processes(db: Path | None, paths: list[Path]) -> "AbstractContextManager[bool | Executor]":
    """Starts workers ahead only for a new database. With any other, there may be nothing to read."""
    if database_path(db).exists():
        return nullcontext(True)
    from ctxlab.importer.pool import head_start

    return head_start(paths)


def rebuild(
    everything: Annotated[
        bool, typer.Option("--all", help="Rebuild every session, even if its reader is unchanged.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Read stored sessions again with this version's readers. The log files are not needed."""
    from ctxlab import importer

    store = existing_store(db)
    with stoppable(store, "Rebuilding") as progress:
        rebuilt = importer.rebuild(store, everything, progress, processes=True)
    tell_problems(rebuilt.report)
    if left := importer.outdated(store):
        tell(f"Left as stored, because this version cannot read them: {', '.join(left)}")
    _conclude(store, rebuilt, as_json, f"{counted(len(rebuilt.changed), 'session')} rebuilt.")


def _conclude(store: "Store", imported: "Imported", as_json: bool, sentence: str) -> None:
    from ctxlab.explain.gaps import gap_warnings
    from ctxlab.store.gaps import gaps_of

    warnings = gap_warnings(gaps_of(store, imported.session_ids).values())
    for warning in warnings:
        tell(warning)
    if not as_json:
        say(sentence)
        return
    print_json(
        {
            "sessions": len(imported.session_ids),
            "changed": len(imported.changed),
            "ids": imported.session_ids,
            "skipped": imported.report.problems,
            "unknown_records": imported.report.unknown_records,
            "warnings": warnings,
        }
    )


@with_filters
def delete(ids: Ids = None, *, filters: Filters, db: Db = None, as_json: Json = False) -> None:
    """Delete stored sessions. Their log files are left alone."""
    store = existing_store(db)
    chosen = _chosen(store, ids, filters, "Nothing was deleted.")
    store.delete(chosen)
    print_json({"deleted": chosen}) if as_json else say(f"{counted(len(chosen), 'session')} deleted.")


@with_filters
def label(
    ids: Ids = None,
    added: Annotated[list[str] | None, option("--set", "KEY=VALUE", "Give this label. Repeatable.")] = None,
    removed: Annotated[list[str] | None, option("--remove", "KEY", "Take this one away. Repeatable.")] = None,
    *,
    filters: Filters,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Change the labels of stored sessions."""
    from ctxlab.store.labels import set_labels

    if not (changes := dict.fromkeys(removed or ()) | parse_labels(added)):
        raise CtxlabError("Say what to change, with --set KEY=VALUE or --remove KEY.")
    store = existing_store(db)
    chosen = _chosen(store, ids, filters, "Nothing was changed.")
    set_labels(store, chosen, changes)
    print_json({"labelled": chosen}) if as_json else say(f"{counted(len(chosen), 'session')} labelled.")


def _chosen(store: "Store", ids: list[str] | None, filters: Filters, outcome: str) -> list[str]:
    """Returns the sessions that are named, if any are, and that pass the filters."""
    from ctxlab.store.selecting import session_facts

    if not (ids or filters):
        raise typer.BadParameter(f"name sessions by their ids, or choose them with filters. {outcome}")
    resolved = {prefix: store.resolve(prefix) if prefix else None for prefix in ids or ()}
    if unknown := [prefix for prefix, found in resolved.items() if found is None]:
        raise CtxlabError(f"No stored session starts with {unknown[0]!r}. {outcome}")
    named = set(resolved.values())
    sessions = [session for session in session_facts(store) if not ids or session.id in named]
    if not (passed := filters.apply(sessions)):
        raise CtxlabError(f"{filters.why_none_pass(sessions)} {outcome}")
    return sorted(session.id for session in passed)


def export(
    log: Log,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. Default: standard output.")
    ] = None,
    db: Db = None,
) -> None:
    """Write a session in the native format, without loss."""
    from ctxlab.formats.native import write_native

    out = out and expanded(out)
    if out and out.exists() and is_path(log) and out.samefile(expanded(log)):
        raise CtxlabError(f"That would overwrite {log}. Choose another name for --out.")
    lines = write_native(find_session(store_for(db, log), log))
    if out:
        write_private(out, b"".join(lines))
    else:
        sys.stdout.buffer.writelines(lines)


def export_tables(
    folder: Path,
    table_format: Annotated[
        Literal["parquet", "csv"], typer.Option("--format", metavar="KIND", help="parquet or csv.")
    ] = "parquet",
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write the store's tables into a folder."""
    from ctxlab.store import export

    paths = export.export_tables(existing_store(db), expanded(folder), table_format)
    print_json({"files": paths}) if as_json else say("\n".join(map(str, paths)))
