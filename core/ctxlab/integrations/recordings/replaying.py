"""Replays a recording from what the agent supplied, with the sizes and summaries that it used."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import as_policy, parse_policy
from ctxlab.assembler.window import Entry
from ctxlab.errors import CtxlabError
from ctxlab.integrations.recordings.reading import DAMAGE, SESSION_LINE, RecordedThread, read_recording
from ctxlab.model import Block
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import SummaryCache
from ctxlab.runtime.windows import ThreadAssembler


def replay_recording(log: str | Path, policy: Policy | str | Path | None = None) -> list[list[Entry]]:
    """Returns each turn's window in the log's last session, by default under the policy it ran with.

    None of the policy's recorded edits is used: every window is assembled anew.
    """
    content = Path(log).expanduser().read_bytes()
    policy = None if policy is None else as_policy(policy)
    try:
        _, threads = read_recording(content[content.rfind(b"\n" + SESSION_LINE) + 1 :])
        if not (managed := [thread for thread in threads if thread.header.policy]):
            raise ValueError("it holds no call that ran under a policy")
        main = min(managed, key=lambda thread: thread.header.role != "main")
        return list(_windows(main, policy or parse_policy(main.header.policy.encode())))
    except DAMAGE as error:
        raise CtxlabError(f"{log} is not a whole recording made by a Context: {error}") from error


def _windows(thread: RecordedThread, policy: Policy) -> Iterator[list[Entry]]:
    blocks: dict[int, Block] = {}
    windows = ThreadAssembler(policy, blocks, SummaryCache(thread.summaries), Sizer(), {})
    for _, logged, _, supplied in thread.turns:
        if not supplied:
            raise ValueError(f"turn {logged.number} did not run under a policy")
        step = supplied.id_step
        for block in (thread.blocks[key] for key in replace(logged, edits=supplied.agent_edits).entered):
            answers = block.answers and block.answers // step
            blocks[block.id // step] = replace(block, id=block.id // step, answers=answers)
        blocks.update((block.id, block) for block in supplied.corrections)
        assembled = windows.assemble(supplied.turn(logged), supplied.may_edit, supplied.rankings)
        windows.commit(assembled, logged.number, logged.usage)
        yield list(assembled.entries)
