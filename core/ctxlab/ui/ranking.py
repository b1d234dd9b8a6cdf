"""Asks before a policy's embedder or reranker runs, since a link or a file may be someone else's."""

import re
from collections.abc import Collection

import streamlit as st

from ctxlab.ranking import hub
from ctxlab.ranking.cache import backend
from ctxlab.ranking.models import Model, ModelError
from ctxlab.text import counted
from ctxlab.ui.library import asked_models, is_demo
from ctxlab.ui.text import quoted

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def ask_to_run(model: Model, session_ids: Collection[str]) -> None:
    """Says what running the model on these sessions involves, with the button that allows it."""
    if is_demo():
        quoted("This demo runs no embedder or reranker. Install ctxlab to try one.")
        return
    sessions = "this session" if len(session_ids) == 1 else counted(len(session_ids), "session")
    try:
        label, notice = _offer(model, sessions)
        quoted(notice, "warning" if model.url else "info")
        if not st.button(label, key=f"run-{model}", type="primary"):
            return
        with st.spinner("Loading the model"):
            if not model.url:
                hub.download(model.name)
            backend(model, is_asked=True)
    except ModelError as error:
        quoted(str(error), "error")
        return
    for session_id in session_ids:
        asked_models(session_id).add(model)
    st.rerun()


def _offer(model: Model, sessions: str) -> tuple[str, str]:
    """The button's label, and what it does."""
    kept = "The results are saved, so each text is processed once."
    if model.url:
        return (
            "Send the text",
            f"This sends text from {sessions} to the {model}. Nothing has been sent. {kept}",
        )
    runs = f"runs on this machine, on the text of {sessions}. {kept}"
    try:
        if HUB_NAME.fullmatch(model.name):  # any other path stays unopened, since it may be a network share
            hub.model_folder(model.name)
    except hub.NotDownloadedError:
        return "Download and run", f"The {model} must be downloaded from the Hugging Face Hub. It then {runs}"
    return "Run the model", f"The {model} {runs}"
