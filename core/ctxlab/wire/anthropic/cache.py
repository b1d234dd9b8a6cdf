"""Places `cache_control` markers: the caller's stay, and a policy's take the slots that are left."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ctxlab.json_text import decoded
from ctxlab.model import Block
from ctxlab.wire.layout import Layout
from ctxlab.wire.parsing import each, field
from ctxlab.wire.types import Json, Part, Request

MAX_BREAKPOINTS = 4
SHORT_LIFETIME = 300
AUTOMATIC = 10**18
"""Stands for a block's id in the case of the request's own marker, which comes after all others."""


class Caching(NamedTuple):
    """What a policy asks of the cache. The default asks for nothing."""

    breakpoints: Sequence[Sequence[int] | None] = ()
    """For each, block ids of which the last that can carry a marker does. None stands for all blocks."""
    replaces: bool = False
    """Whether the caller's markers go."""
    lifetime: int | None = None
    head_lifetime: int | None = None


def uses_cache(request: Request) -> bool:
    return bool(request.body.get("cache_control")) or any(map(_marker_of, request.parts))


def marker_lifetimes(request: Request) -> set[str]:
    """Returns the `ttl` of each marker on the request's parts."""
    return {marker.get("ttl") or "5m" for marker in filter(None, map(_marker_of, request.parts))}


def changed_markers(layout: Layout, caching: Caching) -> dict[int, Json | None]:
    """By block id, each marker that differs from the caller's. None removes one."""
    request, parts = layout.request, layout.parts
    carriers = [block.id for block in layout.blocks if _can_carry(block, parts.get(block.id))] + [AUTOMATIC]
    holders = {_value_key(parts[key]): key for key in carriers if key in parts}
    before = {key: marker for key in holders.values() if (marker := _marker_of(parts[key]))}
    if automatic := request.body.get("cache_control"):
        before[AUTOMATIC] = automatic
    markers = {} if caching.replaces else _inherited(layout, carriers) | before
    if markers == before and caching == Caching():
        return {}
    if caching.breakpoints:
        stated = {_value_key(part) for part in layout.order if _marker_of(part)}
        # Quotes within strings are escaped, so this finds keys alone, in parts that we do not read too.
        unread = msgspec.json.encode(request.body).count(b'"cache_control":{') - len(stated) - bool(automatic)
        for candidates in caching.breakpoints:
            chosen = (
                carriers[:-1] if candidates is None else list(filter(set(carriers).__contains__, candidates))
            )
            if chosen and len(markers) + unread < MAX_BREAKPOINTS:
                key = chosen[-1]
                markers.setdefault(
                    holders[_value_key(parts[key])] if key in parts else key, {"type": "ephemeral"}
                )
    head = {block.id for block in layout.head}
    is_long = False
    for key in (key for key in reversed(carriers) if key in markers):  # longer lifetimes must come first
        seconds = max(caching.lifetime or 0, (caching.head_lifetime or 0) if key in head else 0)
        was_long = field(markers[key], "ttl") == "1h"
        is_long |= seconds > SHORT_LIFETIME if seconds else was_long
        if is_long != was_long:
            markers[key] = markers[key] | {"ttl": "1h" if is_long else "5m"}
    return {key: markers.get(key) for key in before | markers if markers.get(key) != before.get(key)}


def _inherited(layout: Layout, carriers: list[int]) -> dict[int, Json]:
    """The marker of a part that was removed passes to the block that now ends the same prefix."""
    can_carry, last, preceding = set(carriers), None, {}
    for block in layout.blocks:
        if part := layout.parts.get(block.id):
            preceding.setdefault(_value_key(part), last)
        last = block.id if block.id in can_carry else last
    inherited = {}
    for part in reversed(layout.order):
        if _value_key(part) in preceding:
            last = preceding[_value_key(part)]
        elif last is not None and (marker := _marker_of(part)):
            inherited[last] = marker
    return inherited


def _value_key(part: Part) -> object:
    """Equal for the blocks that were read from one value, such as a result and its images."""
    return part.message, part.path


def _marker_of(part: Part) -> Json | None:
    value = part.value
    holders = [value, *(inner for _, inner in each(value, "content"))] if isinstance(value, dict) else []
    return next(
        (marker for holder in holders if isinstance(marker := field(holder, "cache_control"), dict)), None
    )


def _can_carry(block: Block, part: Part | None) -> bool:
    if part:
        is_known = (
            block.kind == "tool_schema"
            or not part.is_opaque
            or block.kind in ("tool_result", "tool_call", "summary")
        )
        return (
            block.kind != "thinking"
            and not isinstance(part.value, list)
            and (is_known or bool(_marker_of(part)))
        )
    return block.kind != "thinking" and not (
        block.kind == "tool_schema" and field(decoded(block.text), "defer_loading")
    )
