"""Which lines make up one billed call, and what identifies that call in other files."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxlab.formats.claude_code.lines import ClaudeLine
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Usage
from ctxlab.wire.types import Billing

# Providers' ids are long and random. Proxies and mocks hand out short ones, again and again.
UNIQUE_ID_LENGTH = 20


@dataclass(eq=False)
class LoggedCall:
    start: int
    """Index of its first line."""
    lines: list[ClaudeLine]
    billing: Billing

    @property
    def usage(self) -> Usage | None:
        return self.billing.usage

    def append(self, line: ClaudeLine) -> None:
        """Adds a line, and takes its usage: the last line has the fullest output count."""
        self.lines.append(line)
        self.billing = line.billing or self.billing

    def blocks(self) -> list[Block]:
        return list(dict.fromkeys(block for line in self.lines for block in line.blocks))

    def key(self) -> str:
        """Returns a key that copies share, though they may get a new uuid, request id or session id."""
        first, usage = self.lines[0], self.usage
        opening = [(block.text, block.signature, block.call_id) for block in first.blocks[:1]]
        message_id = first.message_id
        when = None if len(message_id) >= UNIQUE_ID_LENGTH else first.timestamp
        where = None if message_id else first.uuid
        return fingerprint(message_id, first.model, usage and usage.prompt, opening, when, where)


def group_calls(lines: Sequence[ClaudeLine]) -> list[LoggedCall | None]:
    """Returns, for each line of a thread, the call that wrote it."""
    owners: list[LoggedCall | None] = []
    call: LoggedCall | None = None
    by_id: dict[tuple[str, str], LoggedCall] = {}
    heard_result = heard_user = False
    for index, line in enumerate(lines):
        if not line.is_call:
            answers = bool(line.answered_calls)
            heard_result |= answers
            heard_user |= line.type == "user" and not answers and not line.is_meta
            owners.append(None)
            continue
        ids = (line.message_id, line.request_id or "")
        if all(ids) and ids in by_id and _same_prompt(by_id[ids], line):
            by_id[ids].append(line)
            owners.append(by_id[ids])
            continue
        if call and not heard_user and _continues(call, line, heard_result):
            call.append(line)
        else:
            call = by_id[ids] = LoggedCall(index, [line], line.billing or Billing(line.model))
        heard_result = heard_user = False
        owners.append(call)
    return owners


def _same_prompt(call: LoggedCall, line: ClaudeLine) -> bool:
    known, stated = call.usage, line.usage
    return not known or not stated or known.prompt == stated.prompt


def _continues(call: LoggedCall, line: ClaudeLine, after_result: bool) -> bool:
    """Whether a line is part of this call. Results can sit between the lines of one response."""
    last = call.lines[-1]
    if last.message_id != line.message_id or len({last.request_id, line.request_id} - {None}) > 1:
        return False
    if line.message_id or line.request_id:
        return _same_prompt(call, line) or (not after_result and line.parent_uuid == last.uuid)
    return _same_prompt(call, line) and not after_result
