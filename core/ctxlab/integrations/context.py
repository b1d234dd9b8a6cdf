"""An agent's conversation under a policy: add what happens, and ask for each request."""

import base64
import copy
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from platformdirs import user_data_path

from ctxlab.agent.layout import Layout
from ctxlab.agent.renderings import openai_request, tagged_prompt
from ctxlab.agent.requests import Prepared, anthropic_request
from ctxlab.agent.seals import Seals
from ctxlab.assembler.history import is_conversation
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.summaries import SUMMARY_PROMPT
from ctxlab.assembler.window import make_entry
from ctxlab.builder import ThreadBuilder
from ctxlab.errors import CtxlabError
from ctxlab.memory.scratch import ScratchStore
from ctxlab.model import Block, Thread
from ctxlab.providers import traits
from ctxlab.runtime import clients
from ctxlab.runtime.call import Call
from ctxlab.runtime.clients import Client, Routine
from ctxlab.runtime.conversation import Conversation, Draft, Report, window_limit
from ctxlab.runtime.log import Log
from ctxlab.runtime.recording import Recording
from ctxlab.runtime.summaries import Summariser
from ctxlab.text import encodable
from ctxlab.wire.blocks import as_text, image, tool_schema
from ctxlab.wire.media import media_content
from ctxlab.wire.tools import call_input, plain_tools
from ctxlab.wire.types import Json

READ_SCRATCH = ScratchStore.tool["name"]


class Chunk(NamedTuple):
    text: str
    source: str = ""
    score: float | None = None
    """Higher is better. Without scores, chunks are ranked by their embeddings, else by BM25."""
    embedding: Sequence[float] = ()


class ToolCall(NamedTuple):
    id: str
    name: str
    input: Json


class Context:
    """Keeps an agent's history, and gives each request under a policy. Not to be shared between threads.

    `policy` is a preset's name, a TOML file or a `Policy`.
    `summariser` writes the policy's summaries. Without one they are extracts chosen by rule. `scratch` is
    the store's folder, `log` a file or folder to record to, and `limit` the model's window if it is unlisted.
    """

    def __init__(
        self,
        policy: Policy | str | Path,
        *,
        model: str,
        system: str | Iterable[Mapping[str, Any]] | None = "",
        tools: Iterable[Mapping[str, Any]] = (),
        summariser: "Client | None" = None,
        summary_model: str | None = None,
        summary_prompt: str = SUMMARY_PROMPT,
        scratch: str | Path | None = None,
        log: str | Path | Recording | None = None,
        limit: int | None = None,
    ) -> None:
        self.policy = policy if isinstance(policy, Policy) else load_policy(policy)
        self.model = model
        if not isinstance(system, str):
            system = "\n\n".join(part["text"] for part in system or ())
        if not (summariser is None or callable(summariser) or hasattr(summariser, "messages")):
            raise CtxlabError("summariser must be a client or a function. Name its model with summary_model.")
        self.scratch = ScratchStore(scratch or user_data_path("ctxlab", appauthor=False) / "scratch")
        head = [tool_schema(_for_anthropic(tool)) for tool in tools]
        if self.policy.scratch:
            head.append(Block("tool_schema", as_text(ScratchStore.tool), tool=READ_SCRATCH, pinned=True))
        if len({block.tool for block in head}) < len(head):
            raise CtxlabError(f"Two tools share a name: {', '.join(block.tool for block in head)}.")
        self._limit = window_limit(self.policy, model, limit)
        if isinstance(log, str | PathLike):
            log = Recording(Log(log), Thread("main"), self.policy)
        writer = None if summariser is None else Summariser(summariser, summary_model, summary_prompt)
        self.conversation = Conversation(self.policy, ThreadBuilder(), self.scratch, writer, log)
        self._head = _encodable([*head, *([Block("system", system)] if system.strip() else [])])
        self._messages: list[list[Block]] = []
        self._turns = 0
        self._draft: Draft | None = None
        self._drafted = 0
        """How many messages the draft holds."""
        self._params: Json = {}
        self._report, self._seals = Report(), Seals()
        self._unanswered: list[str] = []

    def add_user(
        self,
        text: str,
        *,
        images: Iterable[bytes] = (),
        pinned: bool = False,
        embedding: Sequence[float] = (),
    ) -> None:
        """A person's message. `images` are the bytes of PNG, JPEG, GIF, WebP or PDF files."""
        said = Block("user", text, pinned=pinned, embedding=tuple(map(float, embedding)))
        if not (attached := [_image(data) for data in images]) and not text.strip():
            raise CtxlabError("A user message needs text or an image.")
        self._add(*attached, said)

    def add_note(self, text: str, *, source: str = "", pinned: bool = False) -> None:
        """Durable memory, such as a playbook. It is budgeted under `memory`, and never summarised."""
        if text.strip():
            self._add(Block("note", text, source=source, pinned=pinned))

    def add_chunks(self, chunks: Chunk | Iterable[Chunk | str], *, call_id: str = "") -> None:
        """Retrieved text. With a `call_id` it is the result of that tool call."""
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
        """What a tool returned: text, UTF-8 bytes, or anything that JSON can hold."""
        text = result.decode(errors="replace") if isinstance(result, bytes) else as_text(result)
        block = Block("tool_result", text, call_id=call_id, is_error=is_error)
        attached = [_image(data, call_id) for data in images]
        self._answer(call_id)
        self._add(block, *attached)

    def add_reply(self, response: Any) -> list[ToolCall]:
        """The response to the last request: Anthropic's, a chat completion, or text.

        Returns the tool calls that await a result. Reads of the scratch store are answered here.
        """
        reply = clients.read_reply(response)
        self._commit(reply)
        made = [
            ToolCall(it.call_id, it.tool, call_input(it)) for it in reply.blocks if it.kind == "tool_call"
        ]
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
        """For `client.messages.create(**request)`. It stays the same until something is added."""
        return copy.deepcopy(clients.run(self._request()))

    async def arequest(self) -> Json:
        """The same, with an asynchronous summariser. The other forms then need no model call."""
        return copy.deepcopy(await clients.arun(self._request()))

    def openai_request(self) -> Json:
        """The same window, for `client.chat.completions.create(**request)`."""
        return {"model": self.model} | openai_request(self.request())

    def prompt(self) -> str:
        """The same window as one text in tagged sections."""
        self.request()
        return tagged_prompt(self.report.window)

    @property
    def report(self) -> Report:
        """What the policy made of the latest request."""
        return self._report

    def _add(self, *message: Block) -> None:
        self._messages.append(_encodable(message))

    def _request(self) -> Routine[Json]:
        while not self._draft or self._drafted != len(self._messages):
            call = Call(self._head, list(self._messages), [], model=self.model, limit=self._limit)
            draft = yield from self.conversation.prepare(call, self._turns)
            if not self._turns and not any(map(is_conversation, draft.report.window)):
                raise CtxlabError("There is nothing to answer yet. Add a user message first.")
            self._draft, self._drafted = draft, len(call.messages)
            written = self._write(draft)
            self._params = written.params
            self._report = draft.report.noting(written.notes)
        return self._params

    def _write(self, draft: Draft) -> Prepared:
        entries, settled = draft.report.window, draft.settled

        def with_thinking(blocks: Sequence[Block]) -> Prepared:
            signed = {block.id for block in blocks}
            return anthropic_request(
                entries, self.model, self.policy, signed=signed, verbatim=True, settled=settled
            )

        thinking = [entry.block for entry in entries if entry.block.kind == "thinking"]
        prepared = with_thinking(thinking)
        if not thinking or not traits(self.model).binds_thinking:
            return prepared
        intact = self._seals.intact(prepared.params)
        valid = [block for block in thinking if block.signature in intact]
        return prepared if len(valid) == len(thinking) else with_thinking(valid)

    def _commit(self, reply: clients.Reply) -> None:
        """Without a request, the reply is earlier history, as when a conversation is resumed."""
        output = _encodable(reply.blocks)
        if not (draft := self._draft):
            self._messages.append(output)
            return
        key = reply.id and f"{reply.id} {draft.assembled.turn.time}"  # local servers reuse ids
        self.conversation.commit(
            draft, Call([], [], output, usage=reply.usage, model=self.model, call_key=key)
        )
        self._messages.insert(self._drafted, output)  # before any message that came during the call
        self._draft, self._turns = None, self._turns + 1
        entries = [make_entry(replace(block, id=at)) for at, block in enumerate(output)]
        said = Layout(entries, range(len(output)), verbatim=True).messages
        self._seals.note(
            self._params, [part for it in said if it["role"] == "assistant" for part in it["content"]]
        )

    def _answer(self, call_id: str) -> None:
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


def _encodable(blocks: Iterable[Block]) -> list[Block]:
    return [replace(block, text=encodable(block.text), source=encodable(block.source)) for block in blocks]


def _for_anthropic(tool: Mapping[str, Any]) -> Json:
    is_anthropic = "input_schema" in tool or tool.get("type", "function") not in ("function", "custom")
    return dict(tool) if is_anthropic else plain_tools(tool)[0]


def _chunk(chunk: Chunk, call_id: str) -> Block:
    score = None if chunk.score is None else float(chunk.score)
    embedding = tuple(map(float, chunk.embedding))
    return Block("chunk", chunk.text, source=chunk.source, score=score, embedding=embedding, call_id=call_id)


def _image(data: bytes, call_id: str = "") -> Block:
    encoded = base64.b64encode(data).decode()
    if not (content := media_content(f";base64,{encoded}")):
        raise CtxlabError("An image must be a PNG, JPEG, GIF or WebP within 5 MB and 8,000 pixels, or a PDF.")
    block = image(f"data:{content['source']['media_type']};base64,{encoded}")
    return replace(block, call_id=call_id, budgeted_as="tool_output") if call_id else block
