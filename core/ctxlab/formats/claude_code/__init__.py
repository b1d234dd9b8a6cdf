"""Claude Code session logs, with sub-agents inline, beside the log, or in a `subagents` folder."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.formats.claude_code.bills import MAIN, Bills
from ctxlab.formats.claude_code.chain import Chain
from ctxlab.formats.claude_code.lines import ClaudeLine, read_lines
from ctxlab.formats.claude_code.own_calls import OWN_CALLS, own_calls
from ctxlab.formats.claude_code.records import BOOKKEEPING, CHAINED, ForkedContext, storable
from ctxlab.formats.claude_code.requests import add_requests
from ctxlab.formats.claude_code.windows import ClaudeWindows
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record, read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.labels import labels_from
from ctxlab.model import Role, Session, Thread

ROLES = ("main", "subagent", "summariser")


class ClaudeCode(Reader):
    name = "claude-code"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any(map(_is_claude_line, head)) and not any(map(_is_foreign_line, head))

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        session_id = mentioned_id = ""

        def kept() -> Iterator[Record]:
            nonlocal session_id, mentioned_id
            for line, value in records:
                if isinstance(value, dict):
                    # A resumed log opens with its parent's lines, so the last id is its own.
                    session_id = _session_id(value) or session_id
                    mentioned_id = _mentioned_id(value) or mentioned_id
                    value = storable(value)
                yield Record(line, value)

        source = Source.of("", path, kept())
        return [dataclasses.replace(source, session_id=session_id or mentioned_id or source.session_id)]

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        if path.name.startswith("agent-"):
            return ()
        beside = [
            log for log in path.parent.glob("agent-*.jsonl") if _owner(log, log.stat().st_mtime) == session_id
        ]
        folder = path.with_suffix("") / "subagents"
        return [*beside, *folder.rglob("agent-*.jsonl"), *folder.glob(f"{OWN_CALLS}/*.jsonl*")]

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        files = [list(read_lines(source, report)) for source in sources]
        files.sort(key=lambda lines: (_started(lines), -len(lines)))
        lines = [line for file in files for line in file]
        add_requests(lines)
        for line in lines:
            line.is_copy |= line.session_id not in (None, session_id)
        by_thread = _by_thread(lines)
        own = own_calls(by_thread.pop(OWN_CALLS, ()))
        forks = {
            line.agent_id: line.detail.parent_last_uuid
            for line in lines
            if isinstance(line.detail, ForkedContext)
        }
        chains = {name: Chain(thread_lines, forks.get(name)) for name, thread_lines in by_thread.items()}
        bills = Bills(lines, chains, own)
        threads = sorted(_threads(chains, bills), key=lambda thread: ROLES.index(thread.role))
        titles = [line.custom_title for line in lines if line.custom_title]
        titles = titles or [line.ai_title for line in lines if line.ai_title]
        first = next((line for line in lines if line.cwd and not line.is_copy), None)
        return Session(
            session_id,
            self.name,
            tuple(_linked([thread for thread in threads if thread.turns], lines)),
            title=titles[-1] if titles else "",
            agent="Claude Code",
            project=next((line.cwd for line in lines if line.cwd), ""),
            stated=bills.stated(),
            labels=labels_from(branch=first.git_branch, version=first.version) if first else {},
        )


def _is_claude_line(value: dict[str, Any]) -> bool:
    line_type = str(value.get("type"))
    if line_type in CHAINED:
        has_message = line_type in ("user", "assistant") and isinstance(value.get("message"), dict)
        return "parentUuid" in value or (has_message and "role" not in value)
    return line_type in BOOKKEEPING and not value.keys().isdisjoint(("sessionId", "leafUuid", "messageId"))


def _is_foreign_line(value: dict[str, Any]) -> bool:
    """Whether a line is Qwen Code's or Cursor's, which borrow Claude Code's envelope."""
    match value:
        case {"message": {"parts": _}} | {"systemPayload": _}:
            return True
        case {"type": "tool_call" | "thinking", "subtype": _} | {"role": _, "message": dict()}:
            return "parentUuid" not in value
    return False


def _session_id(value: dict[str, Any]) -> str:
    return _mentioned_id(value) if str(value.get("type")) in CHAINED else ""


def _mentioned_id(value: dict[str, Any]) -> str:
    found = value.get("sessionId") or value.get("session_id")
    return found if isinstance(found, str) else ""


@lru_cache(maxsize=1 << 16)
def _owner(side_file: Path, _modified: float) -> str:
    """Returns the session id of a side file. Cached, as every log in a folder asks about every side file."""
    with suppress(UnreadableError), side_file.open("rb") as stream:
        values = (value for _, value in read_records("", stream, Report()) if isinstance(value, dict))
        return next(filter(None, map(_session_id, values)), "")
    return ""


def _started(lines: Sequence[ClaudeLine]) -> float:
    """Returns the earliest time of any line. A fork's first line is newer than the lines that it copies."""
    return min((line.timestamp.timestamp() for line in lines if line.timestamp), default=math.inf)


def _by_thread(lines: Sequence[ClaudeLine]) -> dict[str, list[ClaudeLine]]:
    """Sorts lines by thread, and drops those that overlapping files repeat."""
    threads: dict[str, list[ClaudeLine]] = {}
    inline_thread: dict[str | None, str] = {}
    seen: dict[str, dict[object, tuple[ClaudeLine, ...]]] = defaultdict(dict)
    latest_inline = ""
    for line in (line for line in lines if line.type in CHAINED or (line.uuid and not line.detail)):
        name = MAIN
        if line.agent_id and line.is_sidechain is not False:
            name = line.agent_id
        elif line.is_sidechain:
            known = inline_thread.get(line.uuid or "") or inline_thread.get(line.parent_uuid or "")
            continued = known or (latest_inline if line.parent_uuid is not None else "")
            name = continued or f"inline-{len(set(inline_thread.values())) + 1}"
            latest_inline = inline_thread[line.uuid] = name
        identity = line.uuid or line.timestamp
        same_id = seen[name].get(identity, ()) if identity else ()
        if not same_id or _content_key(line) not in map(_content_key, same_id):
            seen[name][identity] = (*same_id, line)
            threads.setdefault(name, []).append(line)
    return threads


def _content_key(line: ClaudeLine) -> tuple[object, ...]:
    return line.type, line.message_id, line.usage, line.blocks


def _threads(chains: dict[str, Chain], bills: Bills) -> Iterator[Thread]:
    """Builds the threads. Forked sub-agents come last, as each starts from another thread's window."""
    built: list[ClaudeWindows] = []
    for name, chain in sorted(chains.items(), key=lambda item: item[1].forked_at is not None):
        uuid = chain.forked_at or ""
        parent = (
            next((windows for windows in built if uuid in windows.chain.index_of), None) if uuid else None
        )
        built.append(ClaudeWindows(chain, bills.summaries, parent.history_at(uuid) if parent else []))
        yield from built[-1].threads(name, _role(name))


def _role(thread_id: str) -> Role:
    return "main" if thread_id == MAIN else "summariser" if thread_id.startswith("acompact") else "subagent"


class _Task(msgspec.Struct):
    prompt: str = ""
    description: str = ""


def _linked(threads: Sequence[Thread], lines: Sequence[ClaudeLine]) -> Iterator[Thread]:
    """Ties each sub-agent to the call that launched it: by the result's agent id, or else by its prompt."""
    launch_of = {line.launched_agent: line.answered_calls[0] for line in lines if line.answered_calls}
    tasks = {}
    for thread in threads:
        for block in (thread.blocks[output] for turn in thread.turns for output in turn.output):
            if block.kind == "tool_call" and block.tool in ("Task", "Agent"):
                try:
                    tasks[block.call_id] = thread.id, msgspec.json.decode(block.text, type=_Task)
                except msgspec.DecodeError:
                    tasks[block.call_id] = thread.id, _Task()
    for thread in threads:
        if thread.role == "main" or thread.parent:
            yield thread
            continue
        brief = next((block.text for block in thread.blocks if block.kind == "user"), "")
        by_prompt = (call for call, (_, task) in tasks.items() if task.prompt and task.prompt in brief)
        call_id = launch_of.get(thread.id) or next(by_prompt, "")
        parent, task = tasks.pop(call_id, (MAIN, _Task()))
        yield replace(thread, parent=parent, launched_by=call_id, title=task.description)
