"""Replays a context's recording from what the agent supplied, with the sizes and summaries that it used."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy, parse_policy
from ctxlab.assembler.window import Entry
from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Thread, Turn
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import simulate
from ctxlab.replay.results import window_after
from ctxlab.runtime.log import FORMAT_VERSION
from ctxlab.runtime.recording import SPACING
from ctxlab.runtime.summaries import summary_key
from ctxlab.wire.types import Json


def replay_recording(log: str | Path, policy: Policy | str | Path | None = None) -> list[list[Entry]]:
    """The window of each turn of the log's last session, by default under the policy that it ran with.

    None of the recorded edits is used: every window is assembled anew.
    """
    try:
        thread, summaries, recorded = _read(Path(log))
    except (ValueError, LookupError, TypeError) as error:
        raise CtxlabError(f"{log} is not a whole recording made by a Context: {error}") from error
    if policy is None:
        policy = parse_policy(recorded.encode())
    chosen = policy if isinstance(policy, Policy) else load_policy(policy)
    turns = simulate(
        thread,
        chosen,
        CacheSettings().changed_by(chosen.cache),
        [turn.limit for turn in thread.turns],
        summarise=lambda entries, tokens, _: summaries.get(summary_key(entries, tokens)),
    )
    return [window_after(it.assembly for it in turns[:count]) for count in range(1, len(turns) + 1)]


def _read(path: Path) -> tuple[Thread, dict[str, Block], str]:
    blocks: dict[int, Block] = {}
    turns: list[Turn] = []
    summaries: dict[str, Block] = {}
    thread: Json = {}
    policy = None
    for record in _last_session(path):
        if record["type"] == "thread":
            thread = record
        elif record["type"] == "block" and thread.get("role") == "summariser":
            summaries[record.get("source", "")] = msgspec.convert(record, Block)
        elif thread.get("id") != "main":
            continue
        elif record["type"] == "block" and record["id"] % SPACING == 0:
            block = msgspec.convert(record, Block)
            answers = block.answers and block.answers // SPACING
            blocks[block.id // SPACING] = replace(block, id=block.id // SPACING, answers=answers)
        elif record["type"] == "turn":
            policy = policy or thread["policy"]
            turn, corrections = (
                msgspec.convert(record, Turn),
                msgspec.convert(record["corrections"], list[Block]),
            )
            blocks.update((block.id, block) for block in corrections)
            added = sorted([*(it // SPACING for it in turn.added), *(block.id for block in corrections)])
            turns.append(replace(turn, parent=len(turns), added=tuple(added), edits=(), output=()))
    if policy is None:
        raise ValueError("it holds no call")
    # The last reply's ids follow corrections that no turn took up.
    listed = tuple(blocks.get(it, Block("residual", id=it)) for it in range(max(blocks, default=0) + 1))
    return Thread("main", listed, tuple(turns), sized=True), summaries, policy


def _last_session(path: Path) -> Iterator[Json]:
    lines = path.read_bytes().splitlines()
    start = max(
        (at for at, line in enumerate(lines) if line.startswith((b'{"type": "session"', b'{"ctxlab"'))),
        default=None,
    )
    if start is None or msgspec.json.decode(lines[start]).get("ctxlab") != FORMAT_VERSION:
        raise ValueError(f"it has no session of version {FORMAT_VERSION}")
    return map(msgspec.json.decode, filter(None, lines[start + 1 :]))
