"""An agent's conversation under a policy: add what happens, and ask for each request."""

import base64
import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from platformdirs import user_data_path

from ctxlab.agent.renderings import openai_request, tagged_prompt
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.summaries import SUMMARY_PROMPT
from ctxlab.errors import CtxlabError
from ctxlab.memory.scratch import ScratchStore
from ctxlab.model import Block, Thread
from ctxlab.runtime import clients
from ctxlab.runtime.clients import Client
from ctxlab.runtime.conversation import Conversation, Report
from ctxlab.runtime.log import Log
from ctxlab.runtime.recording import Recording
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
    """`policy` is a preset's name, a TOML file or a `Policy`. Not to be shared between threads.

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
        log: str | Path | None = None,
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
        self._conversation = conversation = Conversation(self.policy, model, bool(head), self.scratch, limit)
        conversation.summarise_with(summariser, summary_model or model, summary_prompt)
        conversation.add(*head, *([Block("system", system)] if system.strip() else []))
        if log is not None:
            conversation.recording = Recording(Log(log), Thread("main"), self.policy)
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
        self._conversation.add(*attached, said)

    def add_note(self, text: str, *, source: str = "", pinned: bool = False) -> None:
        """Durable memory, such as a playbook. It is budgeted under `memory`, and never summarised."""
        if text.strip():
            self._conversation.add(Block("note", text, source=source, pinned=pinned))

    def add_chunks(self, chunks: Chunk | Iterable[Chunk | str], *, call_id: str = "") -> None:
        """Retrieved text. With a `call_id` it is the result of that tool call."""
        chunks = [chunks] if isinstance(chunks, str | Chunk) else chunks
        blocks = [_chunk(Chunk(it) if isinstance(it, str) else it, call_id) for it in chunks]
        if call_id and not blocks:
            self.add_result(call_id, "Nothing was found.")
            return
        if call_id:
            self._answer(call_id)
        self._conversation.add(*blocks)

    def add_result(
        self, call_id: str, result: Any, *, is_error: bool = False, images: Iterable[bytes] = ()
    ) -> None:
        """What a tool returned: text, UTF-8 bytes, or anything that JSON can hold."""
        text = result.decode(errors="replace") if isinstance(result, bytes) else as_text(result)
        block = Block("tool_result", text, call_id=call_id, is_error=is_error)
        attached = [_image(data, call_id) for data in images]
        self._answer(call_id)
        self._conversation.add(block, *attached)

    def add_reply(self, response: Any) -> list[ToolCall]:
        """The response to the last request: Anthropic's, a chat completion, or text.

        Returns the tool calls that await a result. Reads of the scratch store are answered here.
        """
        reply = clients.read_reply(response)
        self._conversation.add_reply(reply)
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
        return copy.deepcopy(clients.run(self._conversation.prepare()).params)

    async def arequest(self) -> Json:
        """The same, with an asynchronous summariser. The other forms then need no model call."""
        return copy.deepcopy((await clients.arun(self._conversation.prepare())).params)

    def openai_request(self) -> Json:
        """The same window, for `client.chat.completions.create(**request)`."""
        return {"model": self.model} | openai_request(self.request())

    def prompt(self) -> str:
        """The same window as one text in tagged sections."""
        return tagged_prompt(clients.run(self._conversation.prepare()).report.window)

    @property
    def report(self) -> Report:
        """On the latest request."""
        return self._conversation.report

    def _answer(self, call_id: str) -> None:
        if call_id not in self._unanswered:
            raise CtxlabError(f"No tool call of the last reply awaits a result under the id {call_id!r}.")
        self._unanswered.remove(call_id)

    def _fits(self, page: str) -> bool:
        """A page that the policy would store or cut in its turn could never be read."""
        scratch, cap, budget = self.policy.scratch, self.policy.cap_tool_output, self.policy.budget
        result = self._conversation.sizer.sized(Block("tool_result", page, tool=READ_SCRATCH))
        limits = [
            cap.tokens_kept(result) if cap else None,
            budget.limits.get("tool_output") if budget else None,
        ]
        is_stored = scratch is not None and scratch.is_large(result)
        return not is_stored and all(result.tokens <= limit for limit in limits if limit is not None)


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
