"""The sessions that the proxy or an adapter holds. One that is not in memory is resumed from its file."""

import random
import threading
import uuid
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_toml
from ctxlab.assembler.strategies.recall import Recall
from ctxlab.errors import CtxlabError
from ctxlab.integrations.recordings.reply_index import ReplyIndex
from ctxlab.integrations.recordings.resuming import resume_manager, resume_recorder
from ctxlab.json_text import decoded
from ctxlab.labels import ARM, CONTROL, labels_from
from ctxlab.proxy_files import ProxyFiles
from ctxlab.runtime.log import Log, logger
from ctxlab.runtime.manager import Manager
from ctxlab.runtime.recorder import Recorder
from ctxlab.runtime.summaries import Summariser
from ctxlab.wire import parsing
from ctxlab.wire.protocols import GEMINI
from ctxlab.wire.types import Reply, Request

MAX_HELD_SESSIONS = 64


class Caller(NamedTuple):
    """Who sent a request, as far as the request says."""

    agent: str = ""
    """The coding agent or framework, or "" for any other program."""
    session: str = ""
    thread: str = ""
    is_subagent: bool = False
    purpose: str = ""


@dataclass(frozen=True)
class Settings:
    """What the user asked of the proxy or the adapter. Without a `policy` it only records."""

    policy: Policy | None = None
    control: float = 0
    """The share of sessions that are left untouched."""
    labels: Mapping[str, str] = field(default_factory=dict)
    summariser: Summariser | None = None
    project: str = ""
    launch: str = ""
    """Set by `ctxlab run`. It names the session of a coding agent that names none itself."""
    limit: int | None = None
    """The model's window, if the price table lacks it."""
    proxied: bool = True
    """False for a framework's adapter."""

    @cached_property
    def scope(self) -> str:
        """The policy as text. It goes into sessions' ids, so under another policy a session starts anew."""
        return policy_toml(self.policy) if self.policy else ""


class Sessions:
    """Finds each request's session, and keeps the recent ones in memory."""

    def __init__(self, files: ProxyFiles, settings: Settings) -> None:
        self.files, self.settings = files, settings
        self.changed = threading.Event()
        """Set by each call that is recorded."""
        self.launched: dict[str, None] = {}
        """Under `ctxlab run`, the ids of the sessions that were recorded, in order."""
        self._recording_only = replace(settings, policy=None, control=0)
        self._index = ReplyIndex(files.reply_index)
        self._lock = threading.Lock()
        self._recent: OrderedDict[str, HeldSession] = OrderedDict()
        self._alive: WeakValueDictionary[str, HeldSession] = WeakValueDictionary()
        """The recent ones, and those with a call in flight."""

    def locked(self, name: str) -> AbstractContextManager[object]:
        """Keeps other processes from a session or the reply index. The proxy waits for none."""
        return nullcontext()

    def find(self, caller: Caller, request: Request) -> "HeldSession":
        """Returns the session that the caller names, or that the history continues, or a new one."""
        settings = self.settings
        if settings.policy and request.protocol is GEMINI:
            logger.warning("Gemini calls are only recorded. The policy is not applied to them.")
            settings = self._recording_only
        session_id = None
        if not caller.session:
            with self.locked("replies"):
                session_id = self._index.find(settings.scope, request)
        name = caller.session or (caller.agent and settings.launch)
        session_id = session_id or (_derived_id(settings.scope, name) if name else str(uuid.uuid4()))
        with self._lock:
            new = HeldSession(session_id, caller, self.files, settings)
            session = self._alive.setdefault(session_id, new)
            self._recent[session_id] = session
            self._recent.move_to_end(session_id)
            if len(self._recent) > MAX_HELD_SESSIONS:
                self._recent.popitem(last=False)
        return session

    def note_reply(self, session: "HeldSession", caller: Caller, request: Request, reply: Reply) -> None:
        """Takes note of a recorded call, so that it is imported and the next one finds its session."""
        self.changed.set()
        if self.settings.launch:
            self.launched[session.recording_id] = None
        if not caller.session:
            with self.locked("replies"):
                self._index.add(session.settings.scope, request, reply, session.id)


class HeldSession:
    """One session, whose recording is started or resumed when a call first needs it."""

    def __init__(self, session_id: str, caller: Caller, files: ProxyFiles, settings: Settings) -> None:
        self.id, self.settings, self._caller, self._files = session_id, settings, caller, files
        self.recording_id = session_id
        """Differs from `id` if the first recording could not be resumed."""
        self._lock = threading.Lock()
        self._handler: Manager | Recorder | None = None

    def handler(self) -> Manager | Recorder:
        """Returns what takes the session's calls. It is read anew if another process changed the file."""
        with self._lock:
            if not (self._handler and self._handler.log and self._handler.log.is_current):
                self._handler = self._open(self.id)
            return self._handler

    def _open(self, session_id: str) -> Manager | Recorder:
        self._files.create()
        self.recording_id, path = session_id, self._files.recording(session_id)
        try:
            return self._resume(path) if path.exists() else self._start(path)
        except CtxlabError as error:
            logger.warning("A conversation goes on as a new session. %s", error)
            return self._open(_derived_id(session_id))

    def _start(self, path: Path) -> Manager | Recorder:
        settings = self.settings
        name = "" if settings.proxied else self._caller.session  # the proxy stores no header
        labels = labels_from(session_id=name) | dict(settings.labels)
        is_control = random.random() < settings.control
        if settings.control:
            labels[ARM] = CONTROL if is_control else "policy"
        facts = {"agent": self._caller.agent, "project": settings.project, "labels": labels}
        log = Log(path, id=self.recording_id, tracked=True, proxied=settings.proxied, **facts)
        if is_control or not (policy := self._policy()):
            return Recorder(log)
        return Manager(policy, summariser=settings.summariser, log=log, limit=settings.limit)

    def _resume(self, path: Path) -> Manager | Recorder:
        with path.open(encoding="utf-8", errors="replace") as file:
            is_control = parsing.field(decoded(file.readline()), "labels", ARM) == CONTROL
        if is_control or not (policy := self._policy()):
            return resume_recorder(path)
        return resume_manager(path, policy, summariser=self.settings.summariser, limit=self.settings.limit)

    def _policy(self) -> Policy | None:
        """Returns the policy, with this session's own folder for what it prunes."""
        policy, recall = self.settings.policy, Recall(folder=str(self._files.pruned(self.recording_id)))
        return policy.model_copy(update={"recall": recall}) if policy and policy.recall else policy


def _derived_id(*parts: str) -> str:
    """Makes a UUID from the parts, since headers are untrusted and a session's id becomes a file's name."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(parts)))
