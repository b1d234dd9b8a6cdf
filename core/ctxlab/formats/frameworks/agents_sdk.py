"""The OpenAI Agents SDK's `SQLiteSession`, with the branches and usage that `AdvancedSQLiteSession` adds."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder
from ctxlab.formats.charges import grand_total
from ctxlab.formats.copies import merged
from ctxlab.formats.frameworks.entries import session_name, usage_in
from ctxlab.formats.frameworks.gaps import gaps_in
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.formats.sqlite import DatabaseReader, Schema
from ctxlab.json_text import decoded, fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Block, Session, Usage
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.openai.content import is_output, message_blocks
from ctxlab.wire.parsing import mapping
from ctxlab.wire.types import Json

NO_ID = "__fake_id__"
"""The id of an item that came from Chat Completions."""
TOOL_FAILED = "An error occurred while running the tool"
"""How the result of a tool that raised begins, unless the agent words its own."""
COUNTS = ("input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details")


class Item(Struct, tag=True, omit_defaults=True):
    id: int
    follows: int
    """The id of the item before it on its branch, or 0."""
    session: str
    time: str
    value: Json


class RunUsage(Struct, tag=True):
    id: int
    requests: int
    counts: Json


class AgentsSdk(DatabaseReader):
    name = "openai-agents"
    tables = frozenset({"agent_messages", "message_structure", "turn_usage"})

    def recognises_database(self, schema: Schema) -> bool:
        return {"id", "session_id", "message_data", "created_at"} <= schema.get("agent_messages", set())

    def split_database(
        self, path: str, database: sqlite3.Connection, schema: Schema, report: Report
    ) -> Iterable[Source]:
        follows, usages = _branches(database, schema), _usages(database, schema)
        rows = database.execute("SELECT * FROM agent_messages ORDER BY session_id, id")
        for name, own in groupby(rows, itemgetter("session_id")):
            items: list[Item] = []
            for row in own:
                if not isinstance(value := decoded(row["message_data"]), dict):
                    report.skip(path, f"message {row['id']}: not a JSON object")
                elif value.get("__enc__"):
                    report.skip(
                        path, f"session {name} is encrypted; save `await session.get_items()` as JSON"
                    )
                    break
                else:
                    before = follows.get(row["id"], items[-1].id if items else 0)
                    items.append(Item(row["id"], before, str(name), str(row["created_at"]), value))
            if items:
                records = (Record(0, record) for record in (*items, *usages.get(name, ())))
                yield Source.of(session_name(self.name, str(name), items[0]), path, records)

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        items: dict[int, Item] = {}
        runs: dict[int, tuple[int, Usage]] = {}
        for place, record in merged(sources, Item | RunUsage, report):  # type: ignore[arg-type]
            if isinstance(record, Item):
                items[record.id] = record
            elif usage := usage_in(record.counts, place):
                runs[record.id] = record.requests, usage
        ordered = [items[key] for key in sorted(items)]
        builder = _history(ordered, report)
        total = sum((usage for _, usage in runs.values()), Usage()) if runs else None
        is_whole = sum(requests for requests, _ in runs.values()) == len(builder.turns)
        is_summarised = any(block.kind == "summary" for block in builder.blocks)
        thread = builder.build("main", total_usage=total if is_whole else None, starts_midway=is_summarised)
        labels = labels_from(session_id=ordered[0].session if ordered else None)
        stated = grand_total(total)
        return Session(session_id, self.name, (thread,), stated=stated, labels=labels, gaps=gaps_in([thread]))


def _branches(database: sqlite3.Connection, schema: Schema) -> dict[int, int]:
    """Returns, for each item, the one before it on its branch."""
    if "message_structure" not in schema:
        return {}
    query = "SELECT session_id, branch_id, message_id FROM message_structure ORDER BY 1, 2, sequence_number"
    follows: dict[int, int] = {}
    for _, rows in groupby(database.execute(query), itemgetter(0, 1)):
        ids = [row["message_id"] for row in rows]
        follows |= zip(ids, [0, *ids], strict=False)
    return follows


def _usages(database: sqlite3.Connection, schema: Schema) -> dict[str, list[RunUsage]]:
    usages: dict[str, list[RunUsage]] = {}
    for row in database.execute("SELECT * FROM turn_usage ORDER BY id") if "turn_usage" in schema else ():
        counts = {name: decoded(row[name]) for name in COUNTS}
        usages.setdefault(row["session_id"], []).append(RunUsage(row["id"], row["requests"], counts))
    return usages


def _history(items: list[Item], report: Report) -> ThreadBuilder:
    builder, marks, last = ThreadBuilder(), {0: Mark()}, 0
    forks = {item.follows for before, item in pairwise(items) if item.follows != before.id}
    for group, blocks in _messages(items, report):
        if group[0].follows != last:
            builder.mark = marks.get(group[0].follows, builder.mark)
        if is_output(blocks):
            builder.turn(blocks, **_call(group, blocks))
        else:
            builder.add(*map(_with_failure, blocks))
        if (last := group[-1].id) in forks:
            marks[last] = builder.mark
    return builder


def _with_failure(block: Block) -> Block:
    has_failed = block.kind == "tool_result" and block.text.startswith(TOOL_FAILED)
    return replace(block, is_error=True) if has_failed else block


def _messages(items: list[Item], report: Report) -> Iterator[tuple[list[Item], list[Block]]]:
    """Yields each item with its blocks. The items in a row that one call wrote come together."""
    group: list[Item] = []
    written: list[Block] = []
    for item in items:
        if (blocks := message_blocks(item.value)) is None:
            report.unknown(item.value.get("type"))
        if group and (item.follows != group[-1].id or not (blocks is None or is_output(blocks))):
            yield group, written
            group, written = [], []
        if group or is_output(blocks or []):
            group.append(item)
            written += blocks or []
        else:
            yield [item], blocks or []
    if group:
        yield group, written


def _call(items: list[Item], blocks: list[Block]) -> dict[str, Any]:
    """Returns a turn's fields. Only a reply that came through Chat Completions names its model."""
    about = next(filter(None, (mapping(item.value.get("provider_data")) for item in items)), {})
    ids = [name for item in items if (name := item.value.get("id")) and name != NO_ID]
    name = ids or about.get("response_id") or (items[0].session, items[0].id, items[0].time)
    return {
        "model": as_text(about.get("model")),
        "time": moment(items[0].time),
        "reply_id": as_text(about.get("response_id")),
        "call_key": fingerprint("openai-agents", name, blocks),
    }
