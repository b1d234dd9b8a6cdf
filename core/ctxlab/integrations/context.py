"""An agent's conversation under a policy: add what happens, and ask for each request."""

import base64
import copy
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec.structs import asdict, replace
from platformdirs import user_data_path

from ctxlab.assembler.history import is_conversation
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import as_policy, parse_policy, policy_toml
from ctxlab.assembler.summaries import SUMMARY_PROMPT
from ctxlab.assembler.window import make_entry
from ctxlab.builder import ThreadBuilder
from ctxlab.errors import CtxlabError
from ctxlab.integrations.context_file import ContextSettings, OpenRequest, SavedContext
from ctxlab.integrations.context_history import HeldMessage, read_history, unanswered
from ctxlab.json_text import plain_copy
from ctxlab.memory.scratch import ScratchStore
from ctxlab.model import Block, Thread
from ctxlab.runtime.call import Call
from ctxlab.runtime.clients import Client, Sender
from ctxlab.runtime.conversation import Conversation, Draft, RequestReport, window_limit
from ctxlab.runtime.log import Log
from ctxlab.runtime.prompt import tagged_prompt
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.requests import blank_request
from ctxlab.runtime.routines import Routine, arun, run
from ctxlab.runtime.summaries import Summariser
from ctxlab.runtime.tracker import MatchNote
from ctxlab.text import encodable
from ctxlab.wire.blocks import as_text, image, tool_schema
from ctxlab.wire.media import media_type
from ctxlab.wire.parsing import field
from ctxlab.wire.protocols import ANTHROPIC, CHAT, RESPONSES, api_named, read_reply
from ctxlab.wire.tools import call_input
from ctxlab.wire.types import Api, Json, Part, Reply, Request

READ_SCRATCH = ScratchStore.tool["name"]
DEFERRED_ID = -(10**6)
"""Deferred tools have ids from this down, clear of the assembler's."""


class Chunk(NamedTuple):
    """A piece of retrieved text."""

    text: str
    source: str = ""
    score: float | None = None
    """Higher is better. Without scores, chunks are ranked by their embeddings, else by BM25."""
    embedding: Sequence[float] = ()


class ToolCall(NamedTuple):
    """A tool call that awaits its result."""

    id: str
    name: str
    input: Json


class Context:
    """Keeps an agent's history, and gives each request under a policy. Not to be shared between threads.

    `policy` is a preset's name, a TOML file or a `Policy`. `api` is that of `request`: "anthropic",
    "openai-responses" or "openai-chat". `history` is the conversation so far, in any provider's form.
    `summariser` writes the policy's summaries. Without one they are extracts chosen by rule. `scratch` is
    the store's folder, `log` a file or folder to record to, and `limit` the model's window if it is unlisted.
    """

    def __init__(
        self,
        policy: Policy | str | Path,
        *,
        model: str,
        api: str = ANTHROPIC.name,
        system: str | Iterable[Mapping[str, Any]] | None = "",
        tools: Iterable[Mapping[str, Any]] = (),
        history: Iterable[Any] | None = (),
        summariser: "Client | None" = None,
        summary_model: str | None = None,
        summary_prompt: str = SUMMARY_PROMPT,
        scratch: str | Path | None = None,
        log: str | Path | Recording | None = None,
        limit: int | None = None,
    ) -> None:
        self.policy = as_policy(policy)
        self.model, self._api = model, api_named(api)
        self._settings = ContextSettings(
            model,
            api,
            _system_parts(system),
            plain_copy(list(tools)),
            summary_model,
            summary_prompt,
            window_limit(self.policy, model, limit),
        )
        self._summariser = _summariser(summariser, self._api, self._settings)
        self.scratch = ScratchStore(scratch or user_data_path("ctxlab", appauthor=False) / "scratch")
        self._set_head(
            [*self._settings.tools, *plain_copy([ScratchStore.tool] if self.policy.scratch else [])]
        )
        if isinstance(log, str | PathLike):
            log = Recording(Log(log), Thread("main"), self.policy)
        self.conversation = Conversation(self.policy, ThreadBuilder(), self.scratch, self._summariser, log)
        self._messages = read_history(history or (), self._api, self._head)
        self._unanswered = unanswered(self._messages)
        self._draft: Draft | None = None
        self._drafted: OpenRequest | None = None
        """What the draft was made from."""
        self._report = RequestReport()

    def save(self, path: str | Path) -> None:
        """Writes all that `load` needs to go on, at any point. No client or key is saved."""
        conversation, drafted = self.conversation, self._drafted
        SavedContext(
            policy_toml(self.policy),
            self._settings,
            bool(self._summariser),
            self._messages,
            self._unanswered,
            conversation.saved(drafted.blocks if drafted else None),
            drafted,
            conversation.recording.log.end() if conversation.recording else None,
        ).write(Path(path).expanduser())

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        summariser: "Client | None" = None,
        scratch: str | Path | None = None,
        log: str | Path | None = None,
    ) -> Self:
        """Returns the saved context, whose next request is the one that it would have made.

        `log` goes on where it ended. If it has changed since, the conversation is written to it anew.
        """
        try:
            saved = SavedContext.read(Path(path).expanduser())
            if saved.has_summariser and summariser is None:
                raise CtxlabError(f"{path} was saved with a summariser. Pass one to load.")
            policy = parse_policy(saved.policy.encode())
            context = cls(policy, **asdict(saved.settings), summariser=summariser, scratch=scratch)
            context._resume(saved, log)
        except (ValueError, LookupError) as error:
            raise CtxlabError(f"{path} is damaged: {error}") from error
        return context

    def add_user(
        self,
        text: str,
        *,
        images: Iterable[bytes] = (),
        pinned: bool = False,
        embedding: Sequence[float] = (),
    ) -> None:
        """Adds a person's message. `images` are the bytes of PNG, JPEG, GIF, WebP or PDF files."""
        said = Block("user", text, pinned=pinned, embedding=tuple(map(float, embedding)))
        if not (attached := [_image(data) for data in images]) and not text.strip():
            raise CtxlabError("A user message needs text or an image.")
        self._add(*attached, said)

    def add_note(self, text: str, *, source: str = "", pinned: bool = False) -> None:
        """Adds durable memory, such as a playbook. It is budgeted under `memory`, and never summarised."""
        if text.strip():
            self._add(Block("note", text, source=source, pinned=pinned))

    def add_chunks(self, chunks: Chunk | Iterable[Chunk | str], *, call_id: str = "") -> None:
        """Adds retrieved text. With a `call_id` it is the result of that tool call."""
        chunks = [chunks] if isinstance(chunks, str | Chunk) else chunks
        blocks = [_chunk(Chunk(chunk) if isinstance(chunk, str) else chunk, call_id) for chunk in chunks]
        if call_id and not blocks:
            self.add_result(call_id, "Nothing was found.")
            return
        if call_id:
            self._answer(call_id)
        self._add(*blocks)

    def add_result(
        self, call_id: str, result: Any, *, is_error: bool = False, images: Iterable[bytes] = ()
    ) -> None:
        """Adds what a tool returned: text, UTF-8 bytes, or anything that JSON can hold."""
        text = result.decode(errors="replace") if isinstance(result, bytes) else as_text(plain_copy(result))
        block = Block("tool_result", text, call_id=call_id, is_error=is_error)
        attached = [_image(data, call_id) for data in images]
        self._answer(call_id)
        self._add(block, *attached)

    def add_reply(self, response: Any) -> list[ToolCall]:
        """Adds the response to the last request: any provider's, an assistant message, or text.

        Returns the tool calls that await a result. Reads of the scratch store are answered here.
        """
        reply = read_reply(response)
        self._commit(reply)
        made = [ToolCall(call.call_id, call.tool, call_input(call)) for call in reply.calls]
        self._unanswered = [call.id for call in made]
        own = [call for call in made if self.policy.scratch and call.name == READ_SCRATCH]
        for call in own:
            try:
                page = self.scratch.read(call.input.get("key"), call.input.get("offset", 0), self._fits)
                self.add_result(call.id, page)
            except CtxlabError as error:
                self.add_result(call.id, str(error), is_error=True)
        return [call for call in made if call not in own]

    def request(self) -> Json:
        """Returns the parameters for the `create` of the context's API. They stay until more is added."""
        return copy.deepcopy(run(self._prepare()).written.params)

    async def arequest(self) -> Json:
        """Like `request`, for an asynchronous summariser. The other forms then need no model call."""
        return copy.deepcopy((await arun(self._prepare())).written.params)

    def openai_request(self) -> Json:
        """Returns the same window as parameters for `client.chat.completions.create`."""
        return self._written_in(CHAT)

    def responses_request(self) -> Json:
        """Returns the same window as parameters for `client.responses.create`."""
        return self._written_in(RESPONSES)

    def prompt(self) -> str:
        """Returns the same window as one text in tagged sections."""
        return tagged_prompt(run(self._prepare()).report.window)

    @property
    def report(self) -> RequestReport:
        """What the policy made of the latest request."""
        return self._report

    def _set_head(self, definitions: list[Json]) -> None:
        """Sets the blocks of the tools and the system prompt, and the request that they are written into."""
        schemas = [_schema(tool) for tool in definitions]
        if len({block.tool for block in schemas}) < len(schemas):
            raise CtxlabError(f"Two tools share a name: {', '.join(block.tool for block in schemas)}.")
        is_anthropic, self._deferred = self._api is ANTHROPIC, []
        self._head: list[Block] = []
        for tool, block in zip(definitions, schemas, strict=True):
            if is_anthropic and tool.get("defer_loading"):
                self._deferred.append(block)
            else:
                self._head.append(
                    replace(block, pinned=bool(self.policy.scratch) and block.tool == READ_SCRATCH)
                )
        opening = _opening(
            blank_request(ANTHROPIC, self.model, self.policy),
            definitions if is_anthropic else [],
            self._settings.system,
        )
        self._head += (block for block in opening.blocks if block.kind == "system")
        self._opening = opening if is_anthropic else blank_request(self._api, self.model)
        self._head_parts: Sequence[Part | None] = opening.parts if is_anthropic else [None] * len(self._head)

    def _resume(self, saved: SavedContext, log: str | Path | None) -> None:
        continued = Log.continued(log, saved.log) if log and saved.log else None
        recording = Recording(continued or Log(log), Thread("main"), self.policy) if log else None
        self.conversation = Conversation.resumed(
            saved.conversation,
            self.policy,
            self.scratch,
            self._summariser,
            recording,
            is_recorded=bool(continued),
        )
        self._messages, self._unanswered = saved.messages, saved.unanswered
        if saved.request:
            run(self._make_draft(saved.request.messages, saved.request.time))

    def _written_in(self, api: Api) -> Json:
        draft, request = run(self._prepare()), blank_request(api, self.model)
        # Anthropic's tool search does not carry over, so its deferred tools are declared like the others.
        deferred = [
            make_entry(replace(block, id=DEFERRED_ID - at)) for at, block in enumerate(self._deferred)
        ]
        return copy.deepcopy(self.conversation.write(request, draft.assembled, draft.parts, deferred).params)

    def _add(self, *message: Block) -> None:
        self._messages.append(HeldMessage(_encodable(message)))

    def _prepare(self) -> Routine[Draft]:
        """Returns the draft, which is made anew if a message was added since, or while it was being made."""
        while not (self._draft and self._drafted and self._drafted.messages == len(self._messages)):
            yield from self._make_draft(len(self._messages))
        return self._draft

    def _make_draft(self, count: int, time: datetime | None = None) -> Routine[None]:
        """Drafts the request that holds the first `count` messages."""
        conversation, messages = self.conversation, self._messages[:count]
        blocks, first_id = [message.blocks for message in messages], conversation.next_id
        call = Call(self._head, blocks, [], time, model=self.model, limit=self._settings.limit)
        origins = list(chain(self._head_parts, *(message.parts for message in messages)))
        draft = yield from conversation.prepare(call, conversation.turns, self._opening, origins)
        if not conversation.turns and not any(map(is_conversation, draft.report.window)):
            raise CtxlabError("There is nothing to answer yet. Add a user message first.")
        self._draft, self._report = draft, draft.report
        self._drafted = OpenRequest(count, first_id, draft.time)

    def _commit(self, reply: Reply) -> None:
        """Adds a reply. Without a request before it, it is earlier history."""
        draft, drafted = self._draft, self._drafted
        at = drafted.messages if drafted else len(self._messages)  # before any that came during the call
        self._messages[at:at] = [HeldMessage.of(message) for message in reply.messages]
        if draft:
            key = reply.id and f"{reply.id} {draft.time}"  # local servers reuse ids
            call = Call([], [], reply.blocks, model=reply.billing.model, call_key=key, **reply.facts)
            self.conversation.commit(draft, call, reply, MatchNote())
            self._draft = self._drafted = None

    def _answer(self, call_id: str) -> None:
        """Marks a tool call as answered."""
        if call_id not in self._unanswered:
            raise CtxlabError(f"No tool call of the last reply awaits a result under the id {call_id!r}.")
        self._unanswered.remove(call_id)

    def _fits(self, page: str) -> bool:
        """Whether the policy leaves this page whole. One that it stored or cut could never be read."""
        scratch, cap, budget = self.policy.scratch, self.policy.cap_tool_output, self.policy.budget
        result = self.conversation.sizer.sized(Block("tool_result", page, tool=READ_SCRATCH))
        limits = [
            cap.tokens_kept(result) if cap else None,
            budget.limits.get("tool_output") if budget else None,
        ]
        is_stored = scratch is not None and scratch.is_large(result)
        return not is_stored and all(result.tokens <= limit for limit in limits if limit is not None)


def _summariser(client: "Client | None", api: Api, settings: ContextSettings) -> Summariser | None:
    """Checks the `summariser` argument. A function is given requests in the context's own API."""
    if client is None:
        return None
    if callable(client):
        client = Sender(api, client)
    elif not (isinstance(client, Sender) or hasattr(client, "messages") or hasattr(client, "chat")):
        raise CtxlabError("summariser must be a client or a function. Name its model with summary_model.")
    return Summariser(client, settings.summary_model, settings.summary_prompt)


def _schema(tool: Json) -> Block:
    """Returns a tool's block. OpenAI's MCP servers and free-form tools get their name, not their type."""
    block = tool_schema(tool)
    if label := tool.get("server_label"):
        return replace(block, tool=f"mcp__{label}")
    return replace(block, tool=field(tool, "custom", "name") or block.tool)


def _encodable(blocks: Iterable[Block]) -> list[Block]:
    return [replace(block, text=encodable(block.text), source=encodable(block.source)) for block in blocks]


def _system_parts(system: str | Iterable[Mapping[str, Any]] | None) -> list[Json]:
    parts = [ANTHROPIC.part(Block("system", system))] if isinstance(system, str) else list(system or ())
    return [{"type": "text"} | part for part in plain_copy(parts) if part["text"].strip()]


def _opening(blank: Request, tools: list[Json], system: list[Json]) -> Request:
    """Returns an Anthropic request with the caller's tools and system prompt as given, and no messages."""
    head = {"tools": [ANTHROPIC.tools(tool, "")[0] for tool in tools], "system": system}
    return ANTHROPIC.request(blank.body | {key: value for key, value in head.items() if value})


def _chunk(chunk: Chunk, call_id: str) -> Block:
    score = None if chunk.score is None else float(chunk.score)
    embedding = tuple(map(float, chunk.embedding))
    return Block("chunk", chunk.text, source=chunk.source, score=score, embedding=embedding, call_id=call_id)


def _image(data: bytes, call_id: str = "") -> Block:
    encoded = base64.b64encode(data).decode()
    if not (found := media_type(encoded)):
        raise CtxlabError("An image must be a PNG, JPEG, GIF or WebP within 5 MB and 8,000 pixels, or a PDF.")
    block = image(f"data:{found};base64,{encoded}")
    return replace(block, call_id=call_id, budgeted_as="tool_output") if call_id else block
