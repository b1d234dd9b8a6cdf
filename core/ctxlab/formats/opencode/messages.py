"""The shapes of an OpenCode session. Version 2's flat messages are converted to version 1's."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxlab.model import Block, Count, Dollars, Usage

TEXT_FILES = ("text/plain", "application/x-directory")
"""The types of attachment that are sent as text."""


class OpenCodeCache(Struct):
    read: Count = 0
    write: Count = 0


class OpenCodeTokens(Struct):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    total: Count | None = None
    cache: OpenCodeCache = field(default_factory=OpenCodeCache)

    @property
    def prompt(self) -> int:
        return self.input + self.cache.write + self.cache.read

    def with_total(self) -> "OpenCodeTokens":
        """Returns the counts with a total that says that reasoning is apart from the output."""
        return replace(self, total=self.prompt + self.output + self.reasoning)

    def normalised(self) -> tuple[Usage, Usage]:
        """Returns the logged usage, and any reasoning that it leaves out, which only the total reveals."""
        apart = self.reasoning > self.output or self.total == self.prompt + self.output + self.reasoning
        within, extra = (0, self.reasoning) if apart else (self.reasoning, 0)
        usage = Usage(self.input, self.cache.write, self.cache.read, self.output, reasoning=within)
        return usage, Usage(output=extra, reasoning=extra)


class Times(Struct):
    created: float = 0
    updated: float = 0
    end: float = 0
    compacted: float | None = None


class OpenCodeFile(Struct):
    mime: str = ""
    url: str = ""


class ToolState(Struct):
    status: str = ""
    input: Any = None
    output: Any = None
    error: Any = None
    metadata: dict[str, Any] | None = None
    attachments: list[OpenCodeFile] | None = None
    time: Times = field(default_factory=Times)


class OpenCodePart(OpenCodeFile, kw_only=True):
    type: str
    text: str = ""
    synthetic: bool = False
    ignored: bool = False
    metadata: Any = None
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: ToolState = field(default_factory=ToolState)
    tokens: OpenCodeTokens | None = None
    cost: Dollars | None = None
    tail_start_id: str | None = None


class MessageInfo(Struct):
    id: str = ""
    role: str = ""
    model: str = field(default="", name="modelID")
    summary: Any = None
    """True on the reply that summarises the conversation."""
    error: dict[str, Any] | None = None
    time: Times = field(default_factory=Times)


class OpenCodeMessage(Struct):
    info: MessageInfo
    parts: list[OpenCodePart]
    context: list[Block] = []
    """What the message adds to the window besides its parts."""
    is_flat: bool = False


class OpenCodeLocation(Struct):
    directory: str = ""


class SessionInfo(Struct):
    id: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    title: str | None = None
    directory: str = ""
    location: OpenCodeLocation = field(default_factory=OpenCodeLocation)
    time: Times = field(default_factory=Times)
    cost: Dollars | None = None
    tokens: OpenCodeTokens | None = None


class Export(Struct):
    """One session as it was at one moment. Only the database gives the last two fields."""

    info: SessionInfo
    messages: list[Any]
    reverted: list[Any] = []
    """Messages that a revert deleted. Each names the message that it `follows`."""
    instructions: dict[str, Any] = {}
    """The parts of version 2's system prompt, by its names for them."""
