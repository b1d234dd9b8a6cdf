"""Shows one block's content, and lists blocks so that a click opens one."""

import base64
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import streamlit as st
from msgspec.structs import replace
from PIL import Image

from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry
from ctxlab.model import Block, Thread
from ctxlab.palette import NAMES
from ctxlab.replay.results import ThreadResult
from ctxlab.replay.surroundings import readable
from ctxlab.search import Search
from ctxlab.text import without_terminal_codes
from ctxlab.tool_calls import PATH_KEYS, arguments_of
from ctxlab.ui.block_names import WITHOUT_TEXT, name_of, preview
from ctxlab.ui.highlight import show_highlighted
from ctxlab.ui.links import landing
from ctxlab.ui.rows import marked_table
from ctxlab.ui.selection import selection
from ctxlab.ui.widgets import tokens_column

MAX_CHARACTERS = 100_000
MAX_COLOURED = 20_000
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PROSE = ("user", "assistant", "thinking", "summary")
LANGUAGES = {
    **{".py": "python", ".js": "javascript", ".ts": "typescript", ".tsx": "tsx", ".go": "go", ".rs": "rust"},
    **{".java": "java", ".rb": "ruby", ".sh": "bash", ".sql": "sql", ".json": "json", ".toml": "toml"},
    **{".yml": "yaml", ".yaml": "yaml", ".css": "css", ".html": "markup", ".c": "c", ".ex": "elixir"},
}


def chosen_block(result: ThreadResult) -> Block | None:
    """Returns the chosen block as logged, or as a policy made it. Reports a link to one that is missing."""
    chosen, blocks = selection(), result.thread.blocks
    if chosen.block is None:
        return None
    if chosen.block in range(len(blocks)):
        return blocks[chosen.block]
    made = (edit.after.block for turn in result.turns for edit in turn.assembly.changes if edit.after)
    block = next((block for block in made if block.id == chosen.block), None)
    if block is None:
        _forget_missing_block()
    return block


def _forget_missing_block() -> None:
    chosen = selection()
    chosen.reject("block", chosen.block, "is not a block of this thread")
    chosen.block, chosen.text = None, ""


def block_table(
    thread: Thread,
    blocks: Sequence[Block],
    key: str,
    extra: Sequence[Mapping[str, Any]] = (),
    max_rows: int = 12,
    opened: Block | None = None,
    **columns: Any,
) -> None:
    """Draws a table of blocks, in which a click opens one.

    `extra` has each block's further cells. They come before its content, and may replace its size. With
    `Content=None` the content is left out.
    """
    chosen = selection()
    columns = {
        "Block": st.column_config.TextColumn(width=125),
        "Tokens": tokens_column(),
        "Content": st.column_config.TextColumn(width=260),
    } | columns
    rows = [
        {"Block": name_of(block), "Tokens": block.tokens}
        | dict(more)
        | ({"Content": preview(block, thread)} if columns["Content"] else {})
        for block, more in zip(blocks, extra or [{}] * len(blocks), strict=True)
    ]
    row = next((at for at, block in enumerate(blocks) if opened and block.id == opened.id), None)
    marked_table(rows, key, row, lambda picked: chosen.show_block(blocks[picked].id), max_rows, **columns)


def block_browser(
    thread: Thread,
    blocks: Sequence[Block],
    key: str,
    extra: Sequence[Mapping[str, Any]] = (),
    show: Callable[[Block], None] | None = None,
    default: Block | None = None,
    **columns: Any,
) -> None:
    """Draws a table of blocks beside the open one: the chosen block, else `default`, else the first."""
    chosen = selection()
    block = next((listed for listed in blocks if listed.id == chosen.block), default or blocks[0])
    if (chosen.block or 0) >= len(thread.blocks):
        _forget_missing_block()
    listing, detail = st.columns([2, 1], gap="medium")
    with listing:
        block_table(thread, blocks, key, extra, opened=block, **columns)
    with detail, landing("block", (block.id, chosen.text)):
        if show:
            show(block)
        else:
            show_block(thread, block)


def show_excerpt(block: Block, around: str, note: str = "") -> None:
    """Shows the few lines of a block that surround a text, with the text highlighted."""
    st.text(" · ".join(filter(None, (name_of(block), note))))
    search = Search(around)
    if block.text:
        show_highlighted(snippet_of(block, search), search)


def snippet_of(block: Block, search: Search) -> str:
    """Returns the text around a match, without escapes or colour codes unless the match needs them."""
    plain = without_terminal_codes(readable(block))
    return search.snippet(plain if search.first(plain) else block.text)


def show_block(thread: Thread, block: Block, entry: Entry | None = None, height: int = 360) -> None:
    """Shows a block under its name and size. With an `entry`, only what a policy has left of it."""
    shown = entry.block if entry else block
    facts = [name_of(block), NAMES[entry.component if entry else block.component], f"{shown.tokens:,} tokens"]
    if entry and entry.state != "whole":
        facts.append(entry.state if entry.state == "stand-in" else f"{entry.state}, from {block.tokens:,}")
    if block.source:
        facts.append(block.source + ("" if block.score is None else f", score {block.score:.2f}"))
    st.text(" · ".join(facts))
    with st.container(height=height, border=False, key="block-content", gap="xsmall"):
        if entry and entry.state == "stand-in":
            shown = replace(shown, text=text_of(entry))
        show_content(thread, shown, highlight=linked_text(block))


def linked_text(block: Block) -> str:
    """Returns the text that the open location names in a block."""
    return selection().text if block.id == selection().block else ""


def show_content(
    thread: Thread, block: Block, limit: int = MAX_CHARACTERS, max_lines: int = 0, highlight: str = ""
) -> None:
    """Shows a block's text or image. Code of more than `max_lines` scrolls, unless it holds `highlight`."""
    search = Search(highlight)
    is_found = bool(highlight and search.first(block.text))
    if block.media and _show_image(block.media) and not is_found:
        return
    if not block.text.strip():
        st.caption(WITHOUT_TEXT.get(block.kind, "This block is empty."))
        return
    pieces = [(without_terminal_codes(text), language) for text, language in _pieces(thread, block)]
    if is_found and not any(search.first(text) for text, _ in pieces):  # only the raw text has the match
        pieces = [(block.text, None)]
    for text, language in pieces:
        is_prose, start = block.kind in PROSE and language is None, 0
        if is_found and (found := search.first(text)):
            start = 0 if found.end <= limit else max(0, min(found.start - limit // 4, len(text) - limit))
            show_highlighted(text[start : max(start + limit, found.end)], search, is_code=not is_prose)
        elif is_prose:
            st.text(text[:limit])
        else:
            is_short = min(limit, len(text)) <= MAX_COLOURED
            scrolls = 0 < max_lines < text.count("\n") + len(text) // 200
            height: Any = 30 + 19 * max_lines if scrolls else "content"
            st.code(text[:limit], language if is_short else None, wrap_lines=True, height=height)
        if start:
            st.caption(f"The {limit:,} of {len(text):,} characters around the highlight.")
        elif len(text) > limit:
            st.caption(f"The first {limit:,} of {len(text):,} characters.")


def _pieces(thread: Thread, block: Block) -> list[tuple[str, str | None]]:
    """Splits a block into texts, each with its language. A call's arguments of several lines are code."""
    if block.kind in PROSE:
        return _prose_and_code(block.text)
    call = block if block.answers is None else thread.blocks[block.answers]
    arguments = arguments_of(call) if call.kind == "tool_call" else None
    paths = [str(arguments.get(key, "")) for key in PATH_KEYS] if isinstance(arguments, dict) else []
    language = next(filter(None, (LANGUAGES.get(PurePosixPath(path).suffix) for path in paths)), None)
    value = arguments_of(block) if block.text.lstrip()[:1] in "{[" else None
    if not isinstance(value, dict | list):
        return [(block.text, language)]
    if block.kind != "tool_call" or isinstance(value, list):
        return [(json.dumps(value, indent=2, ensure_ascii=False), "json")]
    code = {key: item for key, item in value.items() if isinstance(item, str) and "\n" in item}
    rest = json.dumps(value | dict.fromkeys(code, "(below)"), indent=2, ensure_ascii=False)
    return [
        (rest, "json"),
        *((source, "bash" if key in ("command", "cmd") else language) for key, source in code.items()),
    ]


def _prose_and_code(text: str) -> list[tuple[str, str | None]]:
    first, *rest = FENCE.split(text, maxsplit=20) if len(text) <= MAX_COLOURED else [text]
    pieces: list[tuple[str, str | None]] = [(first, None)]
    for language, code, prose in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        pieces += [(code, language or "text"), (prose, None)]
    return [(piece.strip("\n"), language) for piece, language in pieces if piece.strip()]


def _show_image(data_url: str) -> bool:
    """Shows an image if it decodes to pixels, and says whether it did. An SVG could refer to other hosts."""
    try:
        image = Image.open(
            io.BytesIO(base64.b64decode(data_url.partition(",")[2])), formats=["PNG", "JPEG", "GIF", "WEBP"]
        )
        image.load()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    st.image(image)
    return True
