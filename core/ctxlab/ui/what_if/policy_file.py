"""The policy as a TOML file: to edit, download or upload."""

import streamlit as st

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import PolicyError, parse_policy, policy_data, policy_toml
from ctxlab.ui.downloads import download_button
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted


def show_policy_file(policy: Policy) -> None:
    text = policy_toml(policy)
    # Keyed by the text, so that a faulty draft stays until the policy itself changes.
    key = f"toml-{hash(text)}"
    editor, transfer = st.columns([3, 2], gap="medium")
    draft = editor.text_area(
        "Policy file. Edit it, then press Ctrl+Enter",
        text,
        height=320,
        key=key,
        on_change=lambda: _adopt(st.session_state[key].encode(errors="replace")),
    )
    with transfer:
        problem = st.session_state.pop("policy-problem", None) or _problem(draft)
        download_button("Download policy.toml", lambda: None if _problem(draft) else text, "policy.toml")
        st.file_uploader("Upload a policy", key="policy-upload", on_change=_adopt_upload, max_upload_size=1)
        st.code("ctxlab replay LOG --policy policy.toml", "bash")
        if problem:
            quoted(problem, "error")


def _problem(draft: str) -> str:
    try:
        parse_policy(draft.encode(errors="replace"))
    except PolicyError as error:
        return str(error)
    return ""


def _adopt_upload() -> None:
    if upload := st.session_state["policy-upload"]:
        _adopt(upload.getvalue())


def _adopt(content: bytes) -> None:
    try:
        selection().policy = policy_data(parse_policy(content))
    except PolicyError as error:
        st.session_state["policy-problem"] = str(error)
