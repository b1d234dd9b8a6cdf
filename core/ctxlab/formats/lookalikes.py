"""Refuses logs that only resemble a known format, so that none is stored empty or with guessed sizes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from ctxlab.formats.records import Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.model import Session
from ctxlab.wire.parsing import field, listed, mapping

PROMPT_COUNT = re.compile(
    r"(^|[._])(total_?)?((input|prompt)_?tokens?(_?count)?|tokens?[._]?(in|input|sent)|usage\.input"
    r"|prompt_eval_count)$",
    re.IGNORECASE,
)
# A limit, such as `max_input_tokens`, is no usage.
LIMIT = re.compile(r"max|limit|budget|trigger|threshold", re.IGNORECASE)
# What a model read or wrote may well speak of tokens.
CONTENT_KEYS = frozenset(
    {"content", "parts", "tools", "tool_calls", "toolCalls", "arguments", "args", "result", "toolUseResult"}
)


def check_session(session: Session, sources: Sequence[Source]) -> None:
    """Raises `UnreadableError` for a session without usage that has no text, or whose log has usage."""
    threads = [thread for thread in session.threads if thread.turns]
    is_billed = any(thread.total_usage or any(turn.usage for turn in thread.turns) for thread in threads)
    if not threads or is_billed or session.format == "native":
        return
    spoken = (block for block in threads[0].blocks if block.component not in ("system", "tools"))
    if not any(block.text or block.signature for block in spoken):
        raise UnreadableError(
            f"resembles the {session.format} format, but its calls have neither text nor usage there; "
            "it is another tool's log, or was recorded without content"
        )
    if not session.stated:
        for source in sources:
            for line, encoded in source.lines():
                if loss := _lost_usage(session.format, msgspec.json.decode(encoded)):
                    raise UnreadableError(f"line {line}: {loss}")


def without_usage_beside_messages(path: str, records: Iterable[Record], report: Report) -> Iterator[Record]:
    """Passes on a message list's records. Its reader keeps only the messages, so the rest is checked here."""
    for line, value in records:
        if isinstance(value, dict) and "role" not in value:
            value = _usage_on_reply(value)
            rest = {key: item for key, item in value.items() if not _holds_messages(item)}
            if loss := _lost_usage("messages", rest):
                if len(rest) == len(value):  # a line among loose messages, which all go with it
                    raise UnreadableError(f"line {line}: {loss}")
                report.skip(path, loss, line)
                continue
        yield Record(line, value)


def _usage_on_reply(value: dict[str, Any]) -> dict[str, Any]:
    """Gives a conversation's usage to its reply. With several, it could be their sum or the last one's."""
    match value:
        case {"messages": [*prompt, {"role": "assistant"} as reply], "usage": dict(usage), **rest}:
            if not any(field(message, "role") == "assistant" for message in prompt):
                return rest | {"messages": [*prompt, {"usage": usage, **reply}]}
    return value


def _holds_messages(value: Any) -> bool:
    return any("role" in mapping(item) for item in listed(value))


def _lost_usage(format_name: str, value: Any) -> str:
    """Says which usage the record has that its reader would lose. Empty if it has none."""
    if not (field := next(_prompt_counts(value), None)):
        return ""
    return (
        f"resembles the {format_name} format, but has token usage in "
        f"`{field[-80:]}` that would be lost; to import it with estimated sizes, remove the usage"
    )


def _prompt_counts(value: Any, path: str = "") -> Iterator[str]:
    """Yields the paths of the fields that count a prompt's tokens."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in CONTENT_KEYS and not (key == "input" and isinstance(item, dict | list)):
                yield from _prompt_counts(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from _prompt_counts(item, path)
    elif type(value) in (int, float) and value > 0 and PROMPT_COUNT.search(path) and not LIMIT.search(path):
        yield path
