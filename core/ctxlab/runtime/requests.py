"""An assembled window as a request: the caller's own with the policy's edits, or one made from a log."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.assembler.policy import Breakpoint, Cache, Policy
from ctxlab.assembler.window import Entry, make_entry
from ctxlab.json_text import decoded
from ctxlab.model import Block, Thread
from ctxlab.providers import CLAUDE_NAME, traits
from ctxlab.replay.cache import CacheSettings
from ctxlab.runtime.prompt import shown_text
from ctxlab.wire.anthropic.cache import Caching, uses_cache
from ctxlab.wire.blocks import tool_schema
from ctxlab.wire.protocols import ANTHROPIC
from ctxlab.wire.signatures import ThinkingSignatures
from ctxlab.wire.tools import derived_tools, tools_in
from ctxlab.wire.types import OUTPUT_KINDS, Api, Part, Protocol, Request, WrittenRequest
from ctxlab.wire.writing import write

DEFAULT_MAX_TOKENS = 4096
MAX_UNSTREAMED_TOKENS = 21_333
"""The SDK refuses a larger `max_tokens` unless the call streams."""
MAX_REQUEST_BYTES = 32_000_000


def blank_request(protocol: Protocol, model: str, policy: Policy | None = None) -> Request:
    """Returns an agent's request with no content yet. Only Anthropic's must limit the answer."""
    return protocol.request(
        ANTHROPIC.blank(model, _room_to_answer(policy)) if protocol is ANTHROPIC else {"model": model}
    )


def _room_to_answer(policy: Policy | None) -> int:
    reserve = policy.budget.reserve_for_output if policy and policy.budget else 0
    return min(reserve, MAX_UNSTREAMED_TOKENS) or DEFAULT_MAX_TOKENS


def write_window(
    request: Request,
    entries: Sequence[Entry],
    parts: Mapping[int, Part] | None = None,
    policy: Policy | None = None,
    *,
    settled: Sequence[int] = (),
    signatures: ThinkingSignatures | None = None,
) -> WrittenRequest:
    """Returns the request with these entries as its content. `parts` has, by id, where blocks came from.

    The newest of the `settled` blocks take the cache breakpoints that are left over.
    """
    parts = parts or {}
    window = [_as_sent(entry, parts.get(entry.block.id), request.protocol) for entry in entries]
    caching = _caching(request, entries, policy.cache if policy else Cache(), settled)
    written = write(request, window, parts, caching, signatures)
    summaries = [entry for entry in entries if entry.block.kind == "summary" and entry.block.id not in parts]
    notes = []
    if stand_ins := sum(entry.state == "stand-in" for entry in summaries):
        notes.append(f"Summaries that are extracts chosen by rule, not written by a model: {stand_ins}.")
    if opaque := sum(entry.state != "stand-in" and not entry.block.text for entry in summaries):
        notes.append(f"Summaries whose text the log does not hold: {opaque}.")
    if not request.messages and len(msgspec.json.encode(written.params)) > MAX_REQUEST_BYTES:
        notes.append("The request is larger than the API's limit of 32 MB.")
    return written._replace(notes=(*notes, *written.notes))


def _as_sent(entry: Entry, part: Part | None, protocol: Protocol) -> Block:
    if entry.state != "whole":
        return replace(entry.block, text=shown_text(entry), signature="")
    return replace(
        entry.block, text=part.block.text if part and part.message.protocol is protocol else shown_text(entry)
    )


def _caching(request: Request, entries: Sequence[Entry], cache: Cache, settled: Sequence[int]) -> Caching:
    """Puts breakpoints where replay's cache model assumes them, unless the caller placed its own."""
    settings = CacheSettings().changed_by(cache)
    is_callers = bool(request.messages) and cache.breakpoints is None
    places = [] if is_callers else [_candidates(name, entries) for name in settings.breakpoints]
    if places or (is_callers and settled and uses_cache(request)):
        places += [[block] for block in reversed(settled)]
    return Caching(tuple(places), cache.breakpoints is not None, settings.lifetime, settings.head_lifetime)


def _candidates(name: Breakpoint, entries: Sequence[Entry]) -> list[int] | None:
    """Returns the blocks that may take a breakpoint, of which the last able one does. None means all."""
    match name:
        case "last":
            return None
        case "tools" | "system":
            chosen = [entry for entry in entries if entry.block.kind == "tool_schema"]
            opening = takewhile(lambda entry: entry.block.kind not in OUTPUT_KINDS, entries)
            chosen += [entry for entry in opening if entry.block.kind == "system" == name]
        case "summary":
            chosen = [entry for entry in entries if entry.component == "memory"]
        case "request":
            chosen = sorted(
                (entry for entry in entries if entry.block.kind == "user"), key=lambda entry: entry.block.id
            )
        case "previous":
            newest = max((entry.turn for entry in entries), default=0)
            chosen = [entry for entry in entries if entry.turn < newest]
    return [entry.block.id for entry in chosen]


def logged_request(
    thread: Thread,
    entries: Sequence[Entry],
    model: str,
    policy: Policy | None = None,
    *,
    api: Api = ANTHROPIC,
    max_tokens: int | None = None,
    system: str | None = None,
    tools: Iterable[Mapping[str, Any]] = (),
) -> WrittenRequest:
    """Writes a replayed window as a request. `system` and `tools` replace the log's.

    Schemas that the log lacks are derived from its calls. Tools that a provider would run become plain
    ones, so that sending the request executes nothing.
    """
    schemas = (entry.block for entry in entries if entry.block.kind == "tool_schema")
    logged = [tool for block in schemas for tool in tools_in(decoded(block.text), block.tool)]
    supplied = [tool for definition in tools for tool in tools_in(definition)]
    derived = [
        tool for tool in derived_tools(thread.blocks) if all(tool.name != other.name for other in supplied)
    ]
    declared = {tool.name: tool for tool in (*logged, *derived, *supplied)}.values()
    head = [tool_schema(tool.named() | {"parameters": tool.parameters}) for tool in declared]
    head += [Block("system", system)] if system else []
    window = [make_entry(replace(block, id=at), turn=0) for at, block in enumerate(head, len(thread.blocks))]
    signed, has_replied = _valid_thinking(thread, entries, model), False
    for entry in entries:
        block = entry.block
        has_replied |= block.kind in OUTPUT_KINDS
        if block.kind == "thinking" and block.id not in signed:
            window.append(replace(entry, block=replace(block, signature="")))
        elif block.kind != "tool_schema" and (system is None or block.kind != "system" or has_replied):
            window.append(entry)
    blank = api.request(api.blank(model, max_tokens or _room_to_answer(policy)))
    written = write_window(blank, window, policy=policy)
    notes = []
    if system is None and not any(block.kind == "system" for block in thread.blocks):
        notes.append("The log has no system prompt, so none is sent.")
    if derived:
        listed = ", ".join(tool.name for tool in derived)
        notes.append(f"The log has no schema for these tools, so one was derived from their calls: {listed}.")
    if unlogged := sum(entry.tokens for entry in entries if entry.block.component == "unlogged"):
        notes.append(f"Tokens that were billed but are not in the log, and so cannot be sent: {unlogged:,}.")
    return written._replace(notes=(*notes, *written.notes))


def _valid_thinking(thread: Thread, entries: Sequence[Entry], model: str) -> set[int]:
    """Returns the ids of the thinking that can be sent: unedited, and signed by this same model.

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
