"""Sorts independent model calls, as captures and traces log them, into threads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ctxlab.formats.builder import Mark, ThreadBuilder, content, main_first
from ctxlab.formats.conversations.links import Call, Link, linked
from ctxlab.formats.report import UnreadableError
from ctxlab.json_text import decoded
from ctxlab.model import Block, Thread, Usage

__all__ = ["Call", "threads_of"]


@dataclass(eq=False)
class _Draft:
    first: Call
    builder: ThreadBuilder = field(default_factory=ThreadBuilder)
    weight: int = 0


def threads_of(calls: Iterable[Call]) -> tuple[Thread, ...]:
    """Calls come in the order in which they were made. The heaviest conversation is the main thread."""
    links, unbilled = linked(calls), []
    has_usage = any(link.call.usage and link.call.usage.prompt for link in links)
    roots: dict[Link, Link] = {}
    for link in links:
        roots[link] = roots[link.parent] if link.parent else link
        if link.call.usage == Usage() and not (link.call.extra_usage or link.call.side_calls):
            unbilled += [link] * has_usage
            link.call.usage = None
    billed = {roots[link] for link in links if link.call.usage}
    followed = {link.after_summary for link in links}
    ends: dict[Link, tuple[_Draft, Mark]] = {}
    launchers: dict[str, tuple[_Draft, str]] = {}
    launched: dict[_Draft, tuple[_Draft, str] | None] = {}
    for link in links:
        call = link.call
        draft, mark = ends[link.parent] if link.parent else (_Draft(call), Mark())
        if draft not in launched:
            requests = (block.text for block in call.blocks if block.kind == "user")
            launched[draft] = next(filter(None, map(launchers.get, requests)), None)
        builder = draft.builder
        builder.mark = mark
        if link.summarises and link.parent:
            _summarise(builder, link, followed=link in followed)
        else:
            _send(
                builder,
                link,
                is_turn=bool(call.usage) or (roots[link] not in billed and link not in unbilled),
            )
            draft.weight += call.usage.prompt if call.usage else link.size
            launchers |= {text: (draft, it.call_id) for it in call.output for text in _arguments(it)}
        ends[link] = draft, builder.mark
    launched |= {_unbilled(link.call): None for link in unbilled if not link.summarises}
    return _named({draft: launch for draft, launch in launched.items() if draft.builder.turns})


def _unbilled(call: Call) -> _Draft:
    """A call whose usage is all zeros counts as logged, but alone: in a thread it would empty the window."""
    draft = _Draft(call)
    draft.builder.restate([call.head, *call.messages])
    facts = call.facts
    facts["usage"] = Usage()
    draft.builder.turn(call.output, **facts)
    return draft


def _send(builder: ThreadBuilder, link: Link, is_turn: bool) -> None:
    call = link.call
    if link.is_increment:
        if link.parent and call.head != link.parent.call.head:
            builder.restate([call.head, *_without(builder.messages(), link.parent.call.head)])
        for message in call.messages:
            builder.add(*message)
    else:
        builder.discard_output(keep={content(block) for block in call.blocks})
        builder.restate([call.head, *call.messages])
    if call.compacted_to:
        builder.compact(call.compacted_to)
    if call.earlier_passes:
        builder.add(*call.earlier_passes)
    if is_turn:
        builder.turn(call.output, **call.facts)
    elif call.id:
        builder.add(*call.output)


def _summarise(builder: ThreadBuilder, link: Link, followed: bool) -> None:
    call = link.call
    earlier = _without(builder.messages(), link.parent.call.head) if link.parent and link.is_increment else []
    builder.summarise([call.head, *earlier, *call.messages], call.output, **call.facts)
    if not followed:
        builder.compact(call.output)


def _without(messages: Iterable[Sequence[Block]], head: Sequence[Block]) -> list[list[Block]]:
    unwanted = set(map(content, head))
    return [[block for block in message if content(block) not in unwanted] for message in messages]


def _arguments(block: Block) -> list[str]:
    """The texts with which a tool call may have briefed a sub-agent."""
    arguments = decoded(block.text) if block.kind == "tool_call" else None
    return [it for it in arguments.values() if isinstance(it, str)] if isinstance(arguments, dict) else []


def _named(drafts: dict[_Draft, tuple[_Draft, str] | None]) -> tuple[Thread, ...]:
    if not drafts:
        raise UnreadableError("holds no model call that was answered")
    main = max(drafts, key=lambda draft: (drafts[draft] is None, draft.weight))
    names = {draft: "main" if draft is main else f"thread-{at}" for at, draft in enumerate(drafts, 1)}
    threads = []
    for draft, launch in drafts.items():
        thread, *summarisers = draft.builder.threads(
            names[draft], title=draft.first.agent, starts_midway=bool(draft.first.continues)
        )
        if draft is not main:
            parent, call_id = launch or (main, "")
            thread = replace(thread, role="subagent", parent=names.get(parent, ""), launched_by=call_id)
        threads += [thread, *summarisers]
    return main_first(threads)
