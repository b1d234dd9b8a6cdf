"""What the scripted model's three APIs share: replies, prompts, token counts and the record of a request."""

import base64
import json
import re
from pathlib import Path

import msgspec
from msgspec import Struct

# One match is one token: up to six letters, three digits or two signs, or a run of white space.
TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,6}| ?[A-Z]{1,4}|\d{1,3}| ?[^\sA-Za-z\d]{1,2}|\s{1,16}")
FRAMING_TOKENS = 3
PORT = 8642  # always free, because each run has a network of its own
URL = f"http://127.0.0.1:{PORT}"
API_KEY = "dummy-key-for-tests"


def count_tokens(text):
    """Counts as a byte-pair tokenizer roughly would. Shares nothing with ctxlab; never fit it to ctxlab."""
    return len(TOKEN.findall(text))


def as_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def encrypt(text):
    """The opaque form of thinking or of a summary. The model reads the text back, and bills that."""
    return base64.b64encode(text.encode()).decode()


def decrypt(data):
    return base64.b64decode(data).decode()


class Call(Struct):
    tool: str
    arguments: dict | str
    """A string is the free-form input of an OpenAI custom tool."""
    namespace: str = ""


class Reply(Struct):
    """One scripted answer. A reply without calls ends the agent's turn."""

    text: str = ""
    calls: list[Call] = []
    thinking: str = ""
    waits_for: str = ""
    """The model holds this reply back until a file of this name exists in the run's folder."""


class Part(Struct):
    """One piece of a prompt, in the order in which the model reads it."""

    component: str
    """One of "system", "tools", "tool_output" and "rest"."""
    text: str
    cache_ttl: str = ""
    """Set where the client marks a cache breakpoint: "5m" or "1h"."""

    @property
    def tokens(self):
        return FRAMING_TOKENS + count_tokens(self.text)


class Bill(Struct):
    """Billed tokens. `input` is the part of the prompt neither read from nor written to the cache."""

    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0

    @property
    def prompt(self):
        return self.input + self.cache_write + self.cache_read


class Request(Struct):
    """A request as received, and what the model made of it."""

    path: str
    headers: dict[str, str]
    body: dict
    number: int = 0
    model: str = ""
    role: str = ""
    """One of "main", "subagent", "summariser" and "side" (such as a title). Empty if nothing was billed."""
    parts: list[Part] = []
    reply: Reply | None = None
    bill: Bill | None = None
    refusal: str = ""
    """The rule that the request broke."""

    def tokens(self, component):
        return sum(part.tokens for part in self.parts if part.component == component)

    def text(self, component):
        return "\n".join(part.text for part in self.parts if part.component == component)


def read_requests(path: Path):
    """The requests saved so far. A last line that is still being written is left out."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [msgspec.json.decode(line, type=Request) for line in lines]
