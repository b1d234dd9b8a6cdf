"""Takes up a tracked recording after a restart, so that its conversations and their edits go on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml, respelled
from ctxlab.builder import restored_builder
from ctxlab.errors import CtxlabError
from ctxlab.integrations.recordings.reading import DAMAGE, SESSION_LINE, RecordedThread, read_recording
from ctxlab.runtime.log import Log
from ctxlab.runtime.manager import Manager
from ctxlab.runtime.recorder import Recorder
from ctxlab.runtime.summaries import Summariser
from ctxlab.runtime.tracker import TrackedThread, Tracker

CALL_END = re.compile(rb'^\{"(?:ctxlab":|type":"turn").*\n', re.MULTILINE)
"""The lines after which a session is whole."""
Threads = dict[TrackedThread, RecordedThread]


def resume_recorder(path: str | Path) -> Recorder:
    """Returns a recorder that appends to the file's session. Raises `CtxlabError` if it cannot."""
    with _reopened(path) as (log, threads):
        recorder = Recorder(log)
        for thread, recorded in threads.items():
            if any(turn.supplied for turn in recorded.turns):
                raise ValueError("it ran under a policy")
            recorder.restore(thread)
        _restore_tracker(recorder.tracker, threads)
    return recorder


def resume_manager(
    path: str | Path, policy: Policy, *, summariser: Summariser | None = None, limit: int | None = None
) -> Manager:
    """Returns a manager that appends to the file's session, and keeps its edits. No model is called.

    Raises `CtxlabError` if the file is damaged, or if the policy does not give the edits that it records.
    """
    policies = {policy_toml(known): known for known in (Policy(), policy)}
    with _reopened(path) as (log, threads):
        manager = Manager(policy, summariser=summariser, log=log, limit=limit)
        for thread, recorded in threads.items():
            own = policies.get(respelled(recorded.header.policy))
            if not own or (own is not policy and thread.header.role == "main"):
                raise ValueError("it ran under another policy")
            conversation = manager.open(thread, own, recorded.summaries)
            for _, turn, _, supplied in recorded.turns:
                if not supplied:
                    raise ValueError("it ran under no policy")
                conversation.restore(turn, supplied, recorded.blocks)
        _restore_tracker(manager.tracker, threads)
    return manager


@contextmanager
def _reopened(path: str | Path) -> Iterator[tuple[Log, Threads]]:
    """Yields the log and its threads. A last call that was torn is cut off, unless restoring fails."""
    try:
        content = Path(path).expanduser().read_bytes()
        size = max((line.end() for line in CALL_END.finditer(content)), default=0)
        header, threads = read_recording(content[:size])
        if header.get("tracked") is not True or SESSION_LINE in content[size:]:
            raise ValueError("it is not one tracked session")
        log = Log(path, **header)
        yield log, {_tracked(recorded): recorded for recorded in threads}
        log.resume(size, content.count(b'"role":"summariser"'))
    except (OSError, *DAMAGE) as error:
        raise CtxlabError(f"{path} cannot be resumed: {error}") from error


def _tracked(recorded: RecordedThread) -> TrackedThread:
    """Returns the thread with the history that the agent sent, which lacks the policy's edits."""
    turns = (
        (replace(turn, edits=turn.agent_edits, agent_edits=()) if supplied else turn, note.settings)
        for _, turn, note, supplied in recorded.turns
    )
    return TrackedThread(recorded.header, restored_builder(recorded.blocks.values(), turns))


def _restore_tracker(tracker: Tracker, threads: Threads) -> None:
    calls = {
        line: (thread, thread.history.turns[turn.number - 1], note)
        for thread, recorded in threads.items()
        for line, turn, note, _ in recorded.turns
    }
    tracker.restore(calls[line] for line in sorted(calls))
