"""Puts a policy's cache breakpoints on a request, where replay's cache model assumes them."""

from collections.abc import Sequence

from ctxlab.agent.layout import REDACTED, Layout
from ctxlab.assembler.policy import Breakpoint, Cache
from ctxlab.assembler.window import Entry
from ctxlab.replay.cache import CacheSettings
from ctxlab.wire.types import Json

SHORT_LIFETIME = 300
MAX_BREAKPOINTS = 4


def place_breakpoints(
    cache: Cache, tools: list[Json], layout: Layout, entries: Sequence[Entry], settled: Sequence[int] = ()
) -> None:
    """The newest of the `settled` blocks take the slots that the policy's own breakpoints leave free."""
    settings = CacheSettings().changed_by(cache)
    lifetime = settings.lifetime or SHORT_LIFETIME
    head = {id(part) for part in (*tools, *layout.system)}
    places = [_candidates(name, tools, layout, entries) for name in settings.breakpoints]
    if places:
        places += [[layout.part_of[it]] for it in reversed(settled) if it in layout.part_of]
    for candidates in places[:MAX_BREAKPOINTS]:
        for part in candidates[::-1]:
            if part.get("type") not in ("thinking", REDACTED):
                # Longer lifetimes must come first, so the head's is never the shorter.
                seconds = max(lifetime, settings.head_lifetime or 0) if id(part) in head else lifetime
                ttl = {"ttl": "1h"} if seconds > SHORT_LIFETIME else {}
                part["cache_control"] = {"type": "ephemeral", **ttl}
                break


def _candidates(name: Breakpoint, tools: list[Json], layout: Layout, entries: Sequence[Entry]) -> list[Json]:
    """The last of these that can carry the breakpoint does."""
    match name:
        case "tools":
            return tools
        case "system":
            return tools + layout.system
        case "last":
            return list(layout.messages[-1]["content"])
        case "summary":
            chosen = [it for it in entries if it.component == "memory"]
        case "request":
            chosen = sorted((it for it in entries if it.block.kind == "user"), key=lambda it: it.block.id)
        case "previous":
            newest = max((it.turn for it in entries), default=0)
            chosen = [it for it in entries if it.turn < newest]
    return [layout.part_of[it.block.id] for it in chosen if it.block.id in layout.part_of]
