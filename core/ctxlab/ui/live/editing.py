"""Changes to a request by hand: blocks switched off or rewritten, and the real system prompt and schemas."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import streamlit as st
from msgspec.structs import replace

from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry
from ctxlab.errors import CtxlabError
from ctxlab.live.windows import HandEdits, Windows, parse_tools
from ctxlab.ui.block_names import name_of
from ctxlab.ui.blocks import MAX_CHARACTERS, block_table
from ctxlab.ui.live.setup import Setup
from ctxlab.ui.selection import selection
from ctxlab.ui.text import quoted
from ctxlab.ui.what_if.trial import WhatIfTrial
from ctxlab.ui.widgets import controlled, section, turn_column


def _edits_name(trial: WhatIfTrial) -> str:
    """Names the edits' preference. A summary's block id means something only under one policy."""
    policy = json.dumps(trial.policy.model_dump(exclude_defaults=True), sort_keys=True)
    return f"edits {trial.view.thread.id} {policy}"


def windows_of(trial: WhatIfTrial, setup: Setup) -> Windows:
    saved = setup.preferences
    try:
        tools = parse_tools(saved.get("tools", ""))
    except CtxlabError as error:
        quoted(f"{error} They are left out.", "error")
        tools = []
    return Windows(
        trial.view.thread,
        trial.baseline,
        trial.outcome,
        setup.model,
        saved.get("max_tokens", None),
        saved.get("system", "").strip() or None,
        tools,
        msgspec.convert(saved.get(_edits_name(trial), {}), HandEdits, str_keys=True),
        setup.api,
    )


def show_editors(trial: WhatIfTrial, setup: Setup, windows: Windows) -> None:
    saved = setup.preferences

    def save(edits: HandEdits) -> None:
        saved.set(_edits_name(trial), msgspec.to_builtins(edits, str_keys=True))

    blocks = section("Switch blocks off, or edit them", "blocks")
    if blocks.open:
        with blocks:
            _blocks(trial, windows, save)
    head = section("Your own system prompt and tool schemas", "head")
    if head.open:
        left, right = head.columns(2)
        tip = "Empty: the log's own, if it has one."
        left.text_area("System prompt", height=200, placeholder=tip, **saved.field("system", ""))
        tip = '[{"name": "read", "description": "...", "input_schema": {...}}]'
        right.text_area("Tool schemas, as JSON", height=200, placeholder=tip, **saved.field("tools", ""))


def _blocks(trial: WhatIfTrial, windows: Windows, save: Callable[[HandEdits], None]) -> None:
    edits, turn = windows.edits, trial.view.turn
    entries = [entry for entry in windows.assembled(turn) if entry.block.component != "unlogged"][::-1]
    if not entries:
        st.caption("The log holds none of this window's text.")
        return
    listing, detail = st.columns([3, 2], gap="medium")
    with listing:
        extra = [{"Id": entry.block.id, "Sent": _state(entry, edits)} for entry in entries]
        edited = {entry.block.id: entry for entry in windows.entries(turn) if entry.block.id in edits.texts}
        blocks = [edited.get(entry.block.id, entry).block for entry in entries]
        block_table(trial.result.thread, blocks, "live-block-list", extra, 10, Id=turn_column())
        st.caption(
            "The newest first. Changes hold on every turn that has the block, and never in the control."
        )
    with detail:
        _editor(entries, edits, save)


def _state(entry: Entry, edits: HandEdits) -> str:
    if {entry.block.id, entry.block.answers} & edits.off:
        return "off"
    return "edited" if entry.block.id in edits.texts else entry.state


def _editor(entries: Sequence[Entry], edits: HandEdits, save: Callable[[HandEdits], None]) -> None:
    entry = next((entry for entry in entries if entry.block.id == selection().block), entries[0])
    block, original = entry.block, text_of(entry)

    def change(**changes: Any) -> None:
        nonlocal edits  # a click on the switch also commits the text box, so both may report at once
        save(edits := replace(edits, **changes))

    def switch(is_on: bool) -> None:
        change(off=edits.off - {block.id} if is_on else edits.off | {block.id})

    def rewrite(text: str) -> None:
        others = {other: edited for other, edited in edits.texts.items() if other != block.id}
        change(texts=others if text == original else others | {block.id: text})

    st.text(f"{name_of(block)} · {entry.tokens:,} tokens" + " before your edit" * (block.id in edits.texts))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.toggle("Send this block", **controlled(f"live-on-{block.id}", block.id not in edits.off, switch))
        st.button(
            "Undo all", type="tertiary", disabled=edits == HandEdits(), on_click=save, args=(HandEdits(),)
        )
    if block.kind in ("image", "thinking") or len(original) > MAX_CHARACTERS:
        st.caption("Images, thinking and very long blocks can only be switched off.")
    else:
        text = edits.texts.get(block.id, original)
        field = controlled(f"live-text-{block.id}", text, rewrite)
        st.text_area("Block text", height=250, label_visibility="collapsed", **field)
