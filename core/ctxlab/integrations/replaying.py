"""Replays a recording from what the agent supplied, with the sizes and summaries that it used."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy, parse_policy
from ctxlab.assembler.window import Entry
from ctxlab.errors import CtxlabError
from ctxlab.formats.native import LoggedThread, Native, read_threads
from ctxlab.formats.records import Record, read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.model import Block, Turn
from ctxlab.runtime.recording import Supplied
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import SummaryCache
from ctxlab.runtime.windows import Windows


def replay_recording(log: str | Path, policy: Policy | str | Path | None = None) -> list[list[Entry]]:
    """The window of each turn of the log's last session, by default under the policy that it ran with.

    None of the policy's recorded edits is used: every window is assembled anew.
    """
    try:
        threads = _last_session(Path(log))
        recorded = [thread for thread in threads if thread.thread.policy]
        if not recorded:
            raise ValueError("it holds no call that ran under a policy")
        main = min(recorded, key=lambda thread: thread.thread.role != "main")
        blocks: dict[int, Block] = {}
        turns = list(_supplied_turns(main, blocks))
    except (ValueError, LookupError, UnreadableError) as error:
        raise CtxlabError(f"{log} is not a whole recording made by a Context: {error}") from error
    if not isinstance(policy, Policy):
        policy = parse_policy(main.thread.policy.encode()) if policy is None else load_policy(policy)
    summarisers = (thread for thread in threads if thread.thread.role == "summariser")
    written = (
        block for thread in summarisers if thread.thread.parent == main.thread.id for block in thread.blocks
    )
    windows, entries = Windows(policy, blocks, SummaryCache(written), Sizer(), {}), []
    for turn, may_edit in turns:
        assembled = windows.assemble(turn, may_edit)
        windows.commit(assembled, turn.number, turn.usage)
        entries.append(list(assembled.entries))
    return entries


def _last_session(path: Path) -> list[LoggedThread]:
    report = Report()

    def forgetting_earlier_damage(records: Iterator[Record]) -> Iterator[Record]:
        for record in records:
            if isinstance(record.value, dict) and record.value.get("type") == "session":
                report.problems.clear()
            yield record

    with path.open("rb") as file:
        lines = forgetting_earlier_damage(read_records(str(path), file, report))
        sources = list(Native().split(str(path), lines, report))
    if not sources:
        raise ValueError(report.problems[0].reason if report.problems else "it has no session")
    _, *records = sources[-1].records(dict[str, Any], report)
    threads = read_threads(records, str(path), report)
    if report.problems:
        raise ValueError(report.problems[0].reason)
    return list(threads.values())


def _supplied_turns(thread: LoggedThread, blocks: dict[int, Block]) -> Iterator[tuple[Turn, bool]]:
    """Each turn as the agent supplied it, and whether the policy could edit it. Fills `blocks` by id."""
    for number, line in enumerate(thread.turn_lines, 1):
        turn, supplied = msgspec.convert(line, Turn), msgspec.convert(line, Supplied)
        if not turn.parent < turn.number == number:
            raise ValueError(f"turn {number} is missing")
        turn, step = replace(turn, edits=supplied.agent_edits), supplied.id_step
        for block in (thread.blocks[thread.index_of[logged]] for logged in turn.entered):
            blocks[block.id // step] = replace(
                block, id=block.id // step, answers=block.answers and block.answers // step
            )
        blocks.update((block.id, block) for block in supplied.corrections)
        added = (*(block.id for block in supplied.corrections), *(block // step for block in turn.added))
        yield replace(turn, added=added), supplied.may_edit
