"""A saved `Context`: one versioned JSON file."""

from datetime import datetime
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from ctxlab.integrations.context_history import HeldMessage
from ctxlab.memory.files import read_versioned, write_versioned
from ctxlab.runtime.conversation import SavedConversation
from ctxlab.runtime.log import LogEnd
from ctxlab.wire.types import Json

KIND, VERSION = "context", 1


class ContextSettings(Struct, frozen=True):
    """The arguments of a `Context` that are data."""

    model: str
    api: str
    system: list[Json]
    tools: list[Json]
    summary_model: str | None
    summary_prompt: str
    limit: int | None


class OpenRequest(Struct, frozen=True):
    """What a request that awaits its reply was made from, so that it can be made again."""

    messages: int
    """How many of the messages it holds."""
    blocks: int
    """How many block ids had been given out before it."""
    time: datetime


class SavedContext(Struct, frozen=True):
    policy: str
    """As TOML."""
    settings: ContextSettings
    has_summariser: bool
    messages: list[HeldMessage]
    unanswered: list[str]
    conversation: SavedConversation
    request: OpenRequest | None
    log: LogEnd | None

    def write(self, path: Path) -> None:
        write_versioned(path, KIND, VERSION, msgspec.to_builtins(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        return msgspec.convert(read_versioned(path, KIND, VERSION), cls)
