"""Brings logs in: uploads, a path, or an agent's folder."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from ctxlab.formats.report import Report
from ctxlab.importer import Imported, rebuild
from ctxlab.importer.files import LogFile
from ctxlab.paths import agent_folders, agent_logs
from ctxlab.store import Store
from ctxlab.text import counted
from ctxlab.ui.library import library
from ctxlab.ui.selection import selection
from ctxlab.ui.sessions.import_job import follow_imports, start_import
from ctxlab.ui.text import quoted
from ctxlab.ui.widgets import table


def import_panel(store: Store) -> None:
    # A new key empties the uploaders once their files are in.
    generation = st.session_state.setdefault("uploads", 0)
    logs: list[Path | LogFile] = []
    files, folder, local = st.columns([4, 4, 5], gap="medium")
    uploads = [
        *files.file_uploader("Upload logs", accept_multiple_files=True, key=f"files-{generation}"),
        *folder.file_uploader(
            "Upload a folder", accept_multiple_files="directory", key=f"folder-{generation}"
        ),
    ]
    logs += [LogFile.uploaded(upload.name, upload.getvalue()) for upload in uploads]
    with local:
        typed = st.text_input(
            "Import a file or folder on this machine",
            placeholder="Path, then Enter",
            key=f"path-{generation}",
        )
        logs += [Path(path)] if (path := typed.strip().strip("\"'")) else []
        with st.container(horizontal=True):
            for agent, logs_folder in agent_folders().items():
                if st.button(
                    f"Import {agent} logs",
                    icon=":material/folder_open:",
                    help=f"Found in your {agent} folder",
                ):
                    logs += agent_logs(agent, logs_folder) or [logs_folder]
    if logs:
        st.session_state["uploads"] += 1
        if imported := start_import(store, logs):
            _open(imported)
            _conclude(imported)
        st.rerun()


def _open(imported: Imported) -> None:
    if imported.session_ids:
        selection().open(imported.session_ids[0])
    if len(imported.session_ids) == 1 and not imported.report.problems:
        st.switch_page("pages/replay.py")


def _conclude(imported: Imported) -> None:
    found = (
        f"Found {counted(len(imported.session_ids), 'session')}, {len(imported.changed):,} new or changed."
    )
    outcome = found if imported.session_ids else "Nothing could be imported."
    st.session_state["imported"] = outcome, imported.report


def offer_rebuild(store: Store, outdated: Sequence[str]) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"An earlier version of ctxlab read {counted(len(outdated), 'stored session')}. "
                "Rebuilding improves the figures, and does not need the log files.",
                width="stretch",
            )
            is_asked = st.button("Rebuild", type="primary")
        if is_asked:
            bar = st.progress(0.0, "Rebuilding")
            rebuilt = rebuild(store, progress=lambda share: bar.progress(share, "Rebuilding"))
            st.session_state["imported"] = (
                f"Rebuilt {counted(len(rebuilt.changed), 'session')}.",
                rebuilt.report,
            )
            st.rerun()


def show_last_import() -> None:
    """Shows the imports that are under way, and what the last import or rebuild did."""
    if (store := library().store) and (imported := follow_imports(store)):
        _conclude(imported)
    last: tuple[str, Report] | None = st.session_state.get("imported")
    if not last:
        return
    outcome, report = last
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(outcome + " These were skipped:" * bool(report.problems), width="stretch")
            st.button("Dismiss", type="tertiary", on_click=lambda: st.session_state.pop("imported", None))
        if 0 < len(report.problems) <= 3:
            for problem in report.problems:
                quoted(f"{problem.path}: {problem.reason}", "warning")
        elif report.problems:
            table([{"Cause": fault.reason, "File": fault.path} for fault in report.problems], max_rows=6)
        if report.unknown_records:
            kinds = ", ".join(f"{name} ({count:,})" for name, count in report.unknown_records.most_common(10))
            quoted(f"Records of unknown types were passed over: {kinds}")
