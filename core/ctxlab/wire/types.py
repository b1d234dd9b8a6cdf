"""What every protocol is parsed into, and what a protocol must implement.

Parsing copies nothing. Each block is kept with its path in the provider's JSON, so that an edit can be
written back at that path and all that we do not model stays as it came.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from ctxlab.errors import CtxlabError
from ctxlab.model import Block, Kind, SideCall, Usage

Json = dict[str, Any]
Path = tuple[str | int, ...]
Located = Iterable[tuple[Path | None, Sequence[Block]]]
"""Blocks with the path of the value that they were read from. No edit reaches those whose path is None."""
Repairs = Counter[str]
"""How often each of `layout.REPAIRS` was made."""
OUTPUT_KINDS = ("assistant", "thinking", "tool_call")
NATURAL_STOPS = ("", "end_turn", "stop", "completed", "STOP")
"""How each provider says that the model had no more to say. Plain text states no reason."""
CLIENT_STOPS = ("tool_use", "stop_sequence", "tool_calls", "function_call")
"""The answer is whole, and ends in a tool call or at the caller's own stop sequence."""
LENGTH_STOPS = ("max_tokens", "length", "max_output_tokens")
OPEN_STOPS = ("", "in_progress", "queued", "failed")
"""What a stream that broke off has for a reason."""
REFUSALS = ("refusal", "content_filter", "SAFETY")


class WireError(CtxlabError, ValueError):
    """A request or response does not have the shape of its protocol."""


class Message:
    """An item of the history, or the request's tools and instructions, with the blocks read from it."""

    def __init__(self, protocol: "Protocol", json: Json, located: Located | None) -> None:
        self.protocol, self.json = protocol, json
        self.is_unknown = located is None
        self.is_paused = False
        """The provider expects this reply back as it is, and will go on from it."""
        self.blocks: list[Block] = []
        self.paths: list[Path | None] = []
        for path, blocks in located or ():
            self.blocks += blocks
            self.paths += [path] * len(blocks)

    @property
    def is_reply(self) -> bool:
        """Whether the model wrote it."""
        if role := self.json.get("role"):
            return role in ("assistant", "model")
        return any(block.kind in OUTPUT_KINDS for block in self.blocks)


class Part(Struct, eq=False):
    """A block's place in the provider's JSON. Parts compare by identity."""

    message: Message
    number: int
    block: Block
    path: Path | None

    @property
    def value(self) -> Any:
        return value_at(self.message.json, self.path or ())

    @property
    def is_opaque(self) -> bool:
        """Whether only the provider understands it, so that its text cannot be rewritten."""
        return self.block.kind != "image" and self.message.protocol.text_path(self.value) is None

    @property
    def awaits_client(self) -> bool:
        return self.block.kind == "tool_call" and self.message.protocol.awaits_client(self.value)


class Request(Struct, dict=True):
    """A parsed request. `body` is the caller's own JSON."""

    protocol: "Protocol"
    body: Json
    model: str
    head: Message
    """Tools and instructions that are sent apart from the history. Its JSON is the whole body."""
    messages: list[Message]
    settings: dict[str, object]
    """Those whose change may break the cache."""
    events: tuple[str, ...] = ()
    continues: str = ""
    """The id of the response whose window and output come before `messages`."""
    thread_id: str = ""
    summarises: bool = False

    @cached_property
    def parts(self) -> list[Part]:
        return _parts_of([self.head, *self.messages])

    @property
    def blocks(self) -> list[Block]:
        return [block for message in (self.head, *self.messages) for block in message.blocks]

    @property
    def has_tools(self) -> bool:
        return any(block.kind == "tool_schema" for block in self.blocks)

    @property
    def is_paused(self) -> bool:
        """Whether it ends in the model's own words: a paused turn, or a prefill."""
        return bool(self.messages) and self.messages[-1].is_reply


class Billing(NamedTuple):
    """What one response was billed for. The fields are those of `Turn`."""

    model: str = ""
    usage: Usage | None = None
    side_calls: tuple[SideCall, ...] = ()
    tier: str = ""
    server_tools: tuple[tuple[str, int], ...] = ()


class Reply(Struct, dict=True):
    """A parsed response: what the model wrote, and what was billed."""

    messages: list[Message] = []
    """As they are to be sent back."""
    id: str = ""
    billing: Billing = Billing()
    stop_reason: str = ""
    created: Any = None
    key: tuple[Usage | None, list[Block]] = (None, [])
    """The usage and output from which call keys are made. Stored keys rest on them."""
    cost_usd: float | None = None
    """As a gateway states it."""
    cache_miss_reason: str = ""
    can_be_continued: bool = False
    """A later request may name `id` instead of repeating the history."""
    summarises: bool = False
    compacts: bool = False
    """A summary among its blocks replaced the history before the rest was written."""
    seen: list[list[Block]] | None = None
    """The request's messages as the model saw them, if the provider edited them."""

    @cached_property
    def parts(self) -> list[Part]:
        return _parts_of(self.messages)

    @property
    def blocks(self) -> list[Block]:
        return [block for message in self.messages for block in message.blocks]

    @property
    def usage(self) -> Usage | None:
        return self.billing.usage if self.billing.usage and self.billing.usage.prompt else None

    @property
    def facts(self) -> dict[str, Any]:
        """What a `Turn` keeps of the reply, apart from its model and blocks."""
        billing = self.billing
        return {
            "usage": self.usage,
            "side_calls": billing.side_calls,
            "tier": billing.tier,
            "server_tools": billing.server_tools,
            "reply_id": self.id,
            "cache_miss_reason": self.cache_miss_reason,
        }

    @property
    def is_finished(self) -> bool:
        return self.stop_reason in NATURAL_STOPS

    @property
    def is_refusal(self) -> bool:
        return self.stop_reason in REFUSALS

    @property
    def is_paused(self) -> bool:
        return any(message.is_paused for message in self.messages)

    @property
    def text(self) -> str:
        said = (part for part in self.parts if part.block.kind == "assistant")
        return "\n".join(part.block.text for part in said if not part.is_opaque or "refusal" in part.value)

    @property
    def calls(self) -> list[Block]:
        """The tool calls that the client must answer, as opposed to those that the provider runs."""
        return [part.block for part in self.parts if part.awaits_client]


class WrittenRequest(NamedTuple):
    """A request with a window written into it."""

    params: Json
    """The body to send. It shares all that was not edited with the request's, and is it if nothing was."""
    notes: tuple[str, ...]
    """What had to be repaired, as sentences for the user."""
    blocks: list[Block]
    """What the body holds."""
    request: Request


class HistoryItem(NamedTuple):
    """A message of an edited request."""

    json: Json
    source: Message | None
    follows_gap: bool
    """It no longer follows the message that it followed."""


class Protocol(ABC):
    """Reads one provider's JSON, and writes the pieces that an edit needs."""

    name: ClassVar[str]
    paths: ClassVar[tuple[str, ...]]
    """How the URL path of a model call ends."""
    history: ClassVar[str] = "messages"
    """The request's key for the list of messages."""
    text_paths: ClassVar[dict[str, Path]]
    """By a part's type, where its text is."""
    writes_thinking: ClassVar[bool] = False
    """Whether thinking can be written from its text and signature alone."""
    max_call_id: ClassVar[int] = 64
    """The longest id of a tool call, in characters."""

    @abstractmethod
    def request(self, body: Json, path: str = "") -> Request:
        """Parses a request from `parse_json` or `plain_copy`. Raises `WireError` if it is malformed."""

    @abstractmethod
    def reply(self, body: Json, request: Request | None) -> Reply | None:
        """Parses a response. Returns None if it is no reply of this protocol."""

    @abstractmethod
    def assembled(self, events: list[Json]) -> Json | None:
        """Returns the body that a stream amounts to so far, or None if it is another protocol's."""

    @abstractmethod
    def content_blocks(self, content: Any, speaker: Kind) -> list[Block]:
        """Reads a part, or a list of parts."""

    def text_path(self, part: Any) -> Path | None:
        """Returns the path of a part's text, or None if the text must not be rewritten."""
        if not isinstance(part, dict):
            return ()
        return self.text_paths.get(str(part.get("type") or part.get("role")))

    def awaits_client(self, call: Any) -> bool:
        """Whether the client must answer this tool call, as opposed to the provider."""
        return self.text_path(call) is not None

    @abstractmethod
    def tools(self, definition: Any, name: str) -> list[Json]:
        """Writes a tool definition: unchanged if it is in this protocol's form, else converted."""

    @abstractmethod
    def part(self, block: Block) -> Json:
        """Writes text, an image or a tool call."""

    @abstractmethod
    def result(self, answer: Block, content: list[Json]) -> Json:
        """Writes a tool result with these parts."""

    @abstractmethod
    def messages(self, parts: list[Json], is_reply: bool) -> list[Json]:
        """Writes the messages that hold these parts."""

    @abstractmethod
    def with_system(self, body: Json, parts: list[Json]) -> Json:
        """Returns the body with more instructions."""

    def needs_next(self, item: Json) -> bool:
        """Whether the message is valid only straight before the one that followed it."""
        return False

    def repaired(self, history: list[HistoryItem], sources: list[Message], repairs: Repairs) -> list[Json]:
        """Restores this protocol's own rules where edits to the `sources` broke them. Counts in `repairs`."""
        return [sent.json for sent in history]


class Api(Protocol):
    """A protocol in which ctxlab also makes calls of its own."""

    title: ClassVar[str]
    count_path: ClassVar[str] = ""
    """What follows a call's path to ask for its prompt's size. Empty if the API cannot tell."""
    limit_keys: ClassVar[tuple[str, ...]]
    """The request's keys that may limit the answer's length."""
    no_tools: ClassVar[Json | str] = "none"
    """The `tool_choice` that forbids a call."""

    def blank(self, model: str, max_tokens: int) -> Json:
        """Writes a call of ctxlab's own, without its content."""
        return {"model": model, self.limit_keys[0]: max_tokens}

    def question(self, model: str, text: str, max_tokens: int, system: str = "") -> Json:
        """Writes a request with one user message."""
        body = self.blank(model, max_tokens) | {self.history: [{"role": "user", "content": text}]}
        return self.with_system(body, [self.part(Block("system", system))]) if system else body

    def max_tokens(self, body: Json) -> int:
        """Returns the limit on the answer to a request that began as `blank`."""
        limit: int = next(body[key] for key in self.limit_keys if key in body)
        return limit

    def counted(self, body: Json) -> Json:
        """Returns the body to send to `count_path`."""
        return {key: body[key] for key in body if key not in (*self.limit_keys, "store")}

    def streamed(self, body: Json) -> Json:
        """Returns the body that asks for a stream, and for the bill at its end."""
        return body | {"stream": True}

    @abstractmethod
    def streamed_text(self, event: Json) -> str:
        """Returns the text that an event adds: words, thinking, or a tool's name and arguments."""


def _parts_of(messages: Iterable[Message]) -> list[Part]:
    return [
        Part(message, number, block, message.paths[number])
        for message in messages
        for number, block in enumerate(message.blocks)
    ]


def value_at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value
