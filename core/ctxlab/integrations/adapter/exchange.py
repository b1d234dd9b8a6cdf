"""An adapter's settings, and one model call through it. A fault in here never fails the call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

import anyio
import msgspec

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import as_policy
from ctxlab.errors import CtxlabError
from ctxlab.integrations.adapter.pieces import ModelCall, Window, request_of, window_of
from ctxlab.integrations.adapter.recomputed import Recomputed
from ctxlab.integrations.adapter.shared_folder import SharedSessions
from ctxlab.integrations.recordings.session_call import INVALID_REQUEST, SessionCall, without_edits
from ctxlab.integrations.recordings.sessions import Caller, Settings
from ctxlab.labels import ARM, parse_labels
from ctxlab.ranking.cache import require_models
from ctxlab.runtime.log import log_errors, logger
from ctxlab.runtime.manager import Pending
from ctxlab.runtime.summaries import Summariser
from ctxlab.text import parse_share
from ctxlab.wire.types import Json, Reply

IGNORED_KEYS = ("cache", "isolate", "model", "server_side")
"""The framework places cache markers, starts sub-agents and chooses the model."""
Asked = TypeVar("Asked")
Answer = TypeVar("Answer")
T = TypeVar("T")
PolicyChoice = Policy | str | Path | None
_exchange: ContextVar["Exchange[Any, Any]"] = ContextVar("exchange")
"""The call that is being prepared. Its model writes any summary."""


class Options(TypedDict, total=False):
    """The keyword arguments of every adapter; see docs/adapters.md."""

    record: str | Path | None
    labels: Mapping[str, str]
    control: float | str
    limit: int | None


class Adapter:
    """A policy and the conversations under it. It may be shared between threads and tasks."""

    def __init__(
        self,
        framework: str,
        policy: PolicyChoice,
        *,
        record: str | Path | None = None,
        labels: Mapping[str, str] | None = None,
        control: float | str = 0,
        limit: int | None = None,
    ) -> None:
        if policy is None and not record:
            raise CtxlabError("Give a policy, a folder to `record` in, or both.")
        share = parse_share(str(control or 0))
        if (share or labels) and not record:
            raise CtxlabError("`control` and `labels` are kept in recordings. Give a folder to `record` in.")
        if not 0 <= share <= 1 or (share and policy is None):
            raise CtxlabError('`control` is the share that a policy spares, from 0 to 1, as in 0.5 or "50%".')
        folder = Path(record).expanduser().absolute() if record else None
        if folder and (folder.suffix == ".jsonl" or folder.is_file()):
            raise CtxlabError(f"`record` is a folder, which gets a file for each conversation, not {record}.")
        rules = None if policy is None else _for_adapters(policy)
        tags = parse_labels(f"{key}={value}" for key, value in (labels or {}).items())
        if ARM in tags:
            raise CtxlabError(f"The label {ARM} is set by `control`. Choose another key.")
        settings = Settings(rules, share, tags, Summariser(_summarise), limit=limit, proxied=False)
        self.framework = framework
        self.recomputed = Recomputed(rules, _summarise, limit) if rules else None
        self.sessions = SharedSessions(folder, settings) if folder else None


class Exchange(ABC, Generic[Asked, Answer]):
    """One model call of a framework.

    Send what `prepare` returns. After an error, send what `retry` returns, if anything. Then `record`.
    """

    def __init__(self, adapter: Adapter, request: Asked) -> None:
        self.request, self._adapter = request, adapter
        self._sent = request
        self._pending: Pending | None = None
        self._recorded: SessionCall | None = None
        self._summary_error: Exception | None = None

    @abstractmethod
    def read(self) -> ModelCall:
        """Describes `request`."""

    @abstractmethod
    def write(self, window: Window) -> Asked:
        """Returns a copy of `request` that holds the window. Nothing of the original may change."""

    @abstractmethod
    def reply(self, answer: Answer) -> Reply:
        """Describes an answer as `read` will when it has become history."""

    @abstractmethod
    def ask(self, question: str) -> Answer:
        """Puts a question to the request's model, with no tools and no history."""

    def prepare(self) -> Asked:
        """Returns the request under the policy."""
        token = _exchange.set(self)
        with log_errors("edit a call, so it was sent as it came"):
            self._call = self.read()
            self._parsed = request_of(self._call)
            self._hold(self._prepared())
        _exchange.reset(token)
        return self._sent

    def retry(self, error: Exception) -> Asked | None:
        """Returns the request without its edits if the provider refused it with them, and else None."""
        is_refusal = getattr(error, "status_code", None) in INVALID_REQUEST
        if not (is_refusal and self._pending and self._sent is not self.request):
            return None
        refused = self._pending
        if refused.draft.supplied.stops_editing:
            return None
        self._sent, self._pending = self.request, None
        with log_errors("take the edits out of a call"):
            self._hold(without_edits(refused))
        return self._sent

    def record(self, answer: Answer) -> None:
        if self._recorded:
            with log_errors():
                self._recorded.record(
                    self._pending, self.reply(answer), msgspec.json.encode(self._parsed.body)
                )

    def summarise(self, question: str) -> Reply:
        """Asks for a summary. After one has failed, this call asks for no more."""
        if self._summary_error:
            raise self._summary_error
        try:
            return self.reply(self.ask(question))
        except Exception as error:
            self._summary_error = error
            raise

    def _prepared(self) -> Pending | None:
        """Applies the policy through the recording or, if that cannot be used, without it."""
        adapter, call, request = self._adapter, self._call, self._parsed
        if call.continues and adapter.recomputed:
            logger.warning("The provider holds this conversation's history, so the policy cannot edit it.")
        if adapter.sessions:
            with log_errors():
                caller = Caller(adapter.framework, call.conversation)
                recorded = SessionCall(adapter.sessions, caller, request, datetime.now(UTC))
                pending, self._recorded = recorded.prepare(), recorded
                return pending
        if adapter.recomputed and not call.continues:
            return adapter.recomputed.prepare(request, call.conversation)
        return None

    def _hold(self, pending: Pending | None) -> None:
        """Keeps the call for `record`, and writes its edits into the request to send."""
        if pending and pending.is_edited:
            self._sent = self.write(window_of(self._call, self._parsed, pending.params))
        self._pending = pending


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function in a thread, to keep file locks and long histories off the event loop.

    The thread may wait for a summary, so it is not taken from the pool that the application shares.
    """
    return await anyio.to_thread.run_sync(function, *arguments, limiter=anyio.CapacityLimiter(1))


def _summarise(params: Json) -> Reply:
    """Has the model of the call that is being prepared answer the runtime's request for a summary."""
    return _exchange.get().summarise(params["messages"][0]["content"])


def _for_adapters(policy: Policy | str | Path) -> Policy:
    """Loads the policy, which applies to each agent that the adapter is added to."""
    rules = as_policy(policy)
    require_models(rules)
    plain = Policy()
    if ignored := [key for key in IGNORED_KEYS if getattr(rules, key) != getattr(plain, key)]:
        logger.warning("An adapter cannot apply these parts of the policy: %s.", ", ".join(ignored))
    if rules.scratch and not rules.recall:
        logger.warning(
            "An adapter gives the agent no tool to read what [scratch] stores, so all but the previews are "
            "lost to it. Add [recall] to the policy, and give the agent a tool that reads files."
        )
    return rules.model_copy(update={key: getattr(plain, key) for key in ignored} | {"apply_to": "all"})
