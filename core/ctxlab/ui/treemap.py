"""A window as a treemap: components, then groups of blocks, then blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import streamlit as st

from ctxlab.assembler.window import Entry
from ctxlab.model import Component, Thread
from ctxlab.palette import COLOURS, NAMES
from ctxlab.subjects import short_paths, subject_of
from ctxlab.text import counted, size
from ctxlab.ui.block_names import KINDS, name_of, preview, topic_of
from ctxlab.ui.chart import Figure, label, show_chart
from ctxlab.ui.widgets import kept

MAX_BLOCKS = 120
MAX_GROUPS = 24
"""In each component. The smaller groups share one."""
GROUPINGS = ("Tool", "File", "Command")
NO_FILE, OTHERS = "No single file", "Others"
SHELL_SHARE = 0.75
"""With this much of its tool output from a shell, grouping a thread by tool would give one large box."""
DARK = ("system", "retrieved", "history")


class Tile(NamedTuple):
    id: str
    parent: str
    component: Component
    name: str
    tokens: int
    hover: str = ""
    block: int | None = None


def show_treemap(
    thread: Thread, entries: Sequence[Entry], opened: Entry | None, key: str, on_pick: Callable[[int], object]
) -> None:
    grouping = GROUPINGS[0]
    if any(entry.block.kind == "tool_result" for entry in entries):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Group tool results by", width="content")
            choice = kept("group", default_grouping(thread), GROUPINGS)
            grouping = st.segmented_control(
                "Group tool results by", GROUPINGS, required=True, label_visibility="collapsed", **choice
            )
    show_chart(treemap(thread, entries, opened, grouping), f"{key}-treemap", 340, on_pick=on_pick)


def default_grouping(thread: Thread) -> str:
    results = [block for block in thread.blocks if block.kind == "tool_result"]
    from_shell = sum(block.tokens for block in results if subject_of(block, thread).command)
    return "Command" if from_shell > SHELL_SHARE * sum(block.tokens for block in results) else "Tool"


def treemap(thread: Thread, entries: Sequence[Entry], opened: Entry | None, grouping: str = "Tool") -> Figure:
    tiles = list(_tiles(thread, entries, opened, grouping))
    trace = {
        "type": "treemap",
        "branchvalues": "total",
        "ids": [tile.id for tile in tiles],
        "parents": [tile.parent for tile in tiles],
        "values": [tile.tokens for tile in tiles],
        "labels": [""] * len(tiles),
        "textinfo": "none",
        "customdata": [tile.block for tile in tiles],
        "hovertext": [label(tile.hover or tile.name) for tile in tiles],
        "hovertemplate": "%{hovertext}<br>%{value:,} tokens<extra></extra>",
        "marker": {
            "colors": [COLOURS[tile.component] for tile in tiles],
            "line": {
                "width": [3 if opened and tile.id == str(opened.block.id) else 0.6 for tile in tiles],
                "color": "#fff",
            },
            "pad": {"t": 18, "l": 2, "r": 2, "b": 2},
        },
        "tiling": {"pad": 1, "squarifyratio": 2},
        "root": {"color": "#0000"},
        "pathbar": {"visible": False},
    }
    labels = {
        tile.id: {"name": tile.name, "size": size(tile.tokens)}
        | {"ink": "#fff" if tile.component in DARK else "#111"}
        for tile in tiles
    }
    return {"data": [trace], "layout": {"margin": {"l": 0, "r": 0, "t": 0, "b": 0}}, "tileLabels": labels}


def _tiles(thread: Thread, entries: Sequence[Entry], opened: Entry | None, grouping: str) -> Iterator[Tile]:
    """The largest blocks have a tile each, and the rest of a group share one."""
    largest = set(sorted(entries, key=lambda entry: (entry is not opened, -entry.tokens))[:MAX_BLOCKS])
    for component, groups in _grouped(thread, entries, grouping).items():
        yield Tile(component, "", component, NAMES[component], sum(map(_tokens, groups.values())))
        for number, (name, members) in enumerate(groups.items()):
            group = f"group {component} {number}"
            yield _shared_tile(group, component, name, members)
            rest = [entry for entry in members if entry not in largest]
            if 0 < len(rest) < len(members):
                yield _shared_tile(f"rest {group}", group, f"{len(rest):,} smaller", rest)
            for entry in filter(largest.__contains__, members):
                block = entry.block
                topic, hover = topic_of(block, thread), f"{name_of(block)}: {preview(block, thread)}"
                if grouping == "File" and (topic == name or topic.endswith(f"/{name}")):
                    subject = subject_of(block, thread)  # the box already names the file
                    topic = subject.command or _without_server(subject.tool)
                yield Tile(str(block.id), group, component, topic or name, entry.tokens, hover, block.id)


def _grouped(
    thread: Thread, entries: Sequence[Entry], grouping: str
) -> dict[Component, dict[str, list[Entry]]]:
    """Tool results go by `grouping`, and other blocks by their kind."""
    subjects = {
        entry: subject_of(entry.block, thread) for entry in entries if entry.block.kind == "tool_result"
    }
    files = short_paths(subject.file for subject in subjects.values() if subject.file and grouping == "File")

    def group_of(entry: Entry) -> str:
        if (subject := subjects.get(entry)) is None:
            return KINDS[entry.block.kind]
        if grouping == "File":
            return files.get(subject.file, NO_FILE)
        return (subject.command if grouping == "Command" else "") or subject.tool or KINDS["tool_result"]

    components: dict[Component, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        components[entry.component][group_of(entry)].append(entry)
    for groups in components.values():
        for name in sorted(groups, key=lambda name: -_tokens(groups[name]))[MAX_GROUPS:]:
            members = groups.pop(name)
            groups[OTHERS] += members
    return components


def _shared_tile(tile_id: str, parent: str, name: str, entries: Sequence[Entry]) -> Tile:
    largest = max(entries, key=lambda entry: entry.tokens)
    hover = f"{name}: {counted(len(entries), 'block')}. Click for the largest"
    shown = _without_server(name)
    return Tile(tile_id, parent, largest.component, shown, _tokens(entries), hover, largest.block.id)


def _without_server(name: str) -> str:
    """Drops an MCP tool's prefix, which would fill a small tile. The hover text keeps it."""
    return name.split("__", 2)[-1] if name.startswith("mcp__") else name


def _tokens(entries: Sequence[Entry]) -> int:
    return sum(entry.tokens for entry in entries)
