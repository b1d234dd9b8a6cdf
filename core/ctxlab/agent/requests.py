"""An assembled window as a valid Anthropic Messages request, whatever log it came from."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ctxlab.agent.breakpoints import place_breakpoints
from ctxlab.agent.layout import Layout
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.window import Entry
from ctxlab.model import Thread
from ctxlab.providers import CLAUDE_NAME, traits
from ctxlab.text import encodable
from ctxlab.tool_calls import arguments_of
from ctxlab.wire.tools import derived_tools, plain_tools
from ctxlab.wire.types import Json

DEFAULT_MAX_TOKENS = 4096
MOST_UNSTREAMED_TOKENS = 21_333
"""The SDK refuses a larger `max_tokens` unless the call streams."""
MOST_REQUEST_BYTES = 32_000_000
REPAIRS = {
    "stand-in": "Summaries that are extracts chosen by rule, not written by a model: {}.",
    "opaque summary": "Summaries whose text the log does not hold: {}.",
    "thinking": "Thinking blocks left out, as this model would not accept them here: {}.",
    "image": "Images replaced by a line of text, as they are missing, unreadable or too many: {}.",
    "unanswered": "Tool calls without a result, which were given a placeholder: {}.",
    "orphan": "Tool results without their call, which were sent as text: {}.",
    "renamed": "Tool calls whose id or name was changed to be valid and unique: {}.",
    "late system": "System messages from the middle of the conversation, which were sent as user text: {}.",
    "opening": "The window opens with the model's words, so a short user message was put first.",
    "closing": "The window does not end with a user message, so one that says to continue was added.",
}


@dataclass(frozen=True)
class Prepared:
    params: Json
    """For `client.messages.create(**params)`. Without `max_tokens`, also for `count_tokens`."""
    notes: tuple[str, ...]
    """What was lacking or had to be repaired, as sentences for the user."""


def anthropic_request(
    entries: Sequence[Entry],
    model: str,
    policy: Policy | None = None,
    *,
    max_tokens: int | None = None,
    system: str | None = None,
    tools: Iterable[Mapping[str, Any]] = (),
    signed: Collection[int] = (),
    verbatim: bool = False,
    settled: Sequence[int] = (),
) -> Prepared:
    """`system` replaces the window's system prompt, and `tools` are added to its schemas or replace them.

    Only the thinking with an id in `signed` is sent. `verbatim` is for an agent's own window: without it,
    tools that the provider would run become plain ones, so that sending the request executes nothing.
    """
    policy = policy or Policy()
    layout = Layout(entries, signed, verbatim)
    if system is not None:
        layout.system = [{"type": "text", "text": system}] if system.strip() else []
    definitions = [
        (arguments_of(it.block), it.block.tool) for it in entries if it.block.kind == "tool_schema"
    ]
    by_name = {
        tool.get("name") or tool.get("mcp_server_name") or tool.get("type"): tool
        for definition, name in (*definitions, *((it, "") for it in tools))
        for tool in ([dict(definition)] if verbatim else plain_tools(definition, name))
    }
    declared = list(by_name.values())
    place_breakpoints(policy.cache, declared, layout, entries, settled)
    reserve = policy.budget.reserve_for_output if policy.budget else 0
    params: Json = {
        "model": model,
        "max_tokens": max_tokens or min(reserve, MOST_UNSTREAMED_TOKENS) or DEFAULT_MAX_TOKENS,
        **({"tools": declared} if declared else {}),
        **({"system": layout.system} if layout.system else {}),
        "messages": layout.messages,
    }
    # Half a surrogate pair cannot be encoded. This also leaves the caller a copy that shares nothing.
    body = encodable(json.dumps(params, ensure_ascii=False))
    notes = [text.format(layout.repairs[name]) for name, text in REPAIRS.items() if layout.repairs[name]]
    if len(body.encode()) > MOST_REQUEST_BYTES:
        notes.append("The request is larger than the API's limit of 32 MB.")
    return Prepared(json.loads(body), tuple(notes))


def logged_request(
    thread: Thread,
    entries: Sequence[Entry],
    model: str,
    policy: Policy | None = None,
    *,
    max_tokens: int | None = None,
    system: str | None = None,
    tools: Iterable[Mapping[str, Any]] = (),
) -> Prepared:
    """The request for a thread's replayed window. Schemas that the log lacks are derived from its calls."""
    supplied = [tool for definition in tools for tool in plain_tools(definition)]
    names = {tool["name"] for tool in supplied}
    derived = [tool for tool in derived_tools(thread.blocks) if tool["name"] not in names]
    prepared = anthropic_request(
        entries,
        model,
        policy,
        max_tokens=max_tokens,
        system=system,
        tools=[*derived, *supplied],
        signed=_valid_thinking(thread, entries, model),
    )
    notes = []
    if system is None and not any(block.kind == "system" for block in thread.blocks):
        notes.append("The log has no system prompt, so none is sent.")
    if derived:
        listed = ", ".join(tool["name"] for tool in derived)
        notes.append(f"The log has no schema for these tools, so one was derived from their calls: {listed}.")
    if unlogged := sum(it.tokens for it in entries if it.block.component == "unlogged"):
        notes.append(f"Tokens that were billed but are not in the log, and so cannot be sent: {unlogged:,}.")
    return Prepared(prepared.params, (*notes, *prepared.notes))


def _valid_thinking(thread: Thread, entries: Sequence[Entry], model: str) -> set[int]:
    """A signature holds only for the model that made it.

    Some models also sign all that came before, which a log cannot be trusted to reproduce. And a log does
    not say whether thinking without text was redacted or omitted, which are sent differently.
    """
    if traits(model).binds_thinking or not CLAUDE_NAME.search(model):
        return set()
    written = {block for turn in thread.turns if turn.model == model for block in turn.output}
    return {
        block.id
        for entry in entries
        if (block := entry.block).id in written and block.text and block.text == thread.blocks[block.id].text
    }
