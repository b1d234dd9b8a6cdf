"""Places `cache_control` markers: the caller's stay, and a policy's take the slots that are left."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from ctxlab.json_text import decoded
from ctxlab.model import Block
from ctxlab.wire.layout import Layout
from ctxlab.wire.parsing import field, listed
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
    """Whether the request has any cache marker."""
    return bool(request.body.get("cache_control")) or any(map(_marker_of, reversed(request.parts)))


def marker_lifetimes(request: Request) -> set[str]:
    """Returns the `ttl` of each marker on the request's parts."""
    return {marker.get("ttl") or "5m" for marker in filter(None, map(_marker_of, request.parts))}


def changed_markers(layout: Layout, caching: Caching) -> dict[int, Json | None]:
    """Returns each marker that differs from the caller's, by block id. None removes one."""
    request, parts = layout.request, layout.parts
    blocks = {block.id: block for block in layout.blocks}
    keys = {key: _value_key(parts[key]) for key in blocks if key in parts}
    holders = {value: key for key, value in keys.items()}
    removed = [part for part in layout.order if _value_key(part) not in holders and _marker_of(part)]
    if caching == Caching() and not removed:
        return {}

    def carrier(candidates: Sequence[int]) -> int | None:
        """Returns the last of these blocks that can carry a marker."""
        for key in reversed(candidates):
            if key in blocks and _can_carry(blocks[key], parts.get(key)):
                return holders[keys[key]] if key in keys else key
        return None

    before = {key: marker for key in holders.values() if (marker := _marker_of(parts[key]))}
    if automatic := request.body.get("cache_control"):
        before[AUTOMATIC] = automatic
    markers = {} if caching.replaces else dict(before)
    for part in () if caching.replaces else removed:  # its marker passes to what now ends the same prefix
        later = map(_value_key, islice(layout.order, layout.order[part], None))
        following = next(filter(holders.__contains__, later), None)
        end = [*map(keys.get, blocks)].index(following) if following else None
        if (heir := carrier(list(blocks)[:end])) is not None:
            markers.setdefault(heir, _marker_of(part))
    if caching.breakpoints:
        stated = len(before) + len({*map(_value_key, removed)})
        # Quotes within strings are escaped, so this finds keys alone, in parts that we do not read too.
        unread = max(0, msgspec.json.encode(request.body).count(b'"cache_control":{') - stated)
        for candidates in caching.breakpoints:
            chosen = carrier(list(blocks) if candidates is None else candidates)
            if chosen is not None and len(markers) + unread < MAX_BREAKPOINTS:
                markers.setdefault(chosen, {"type": "ephemeral"})
    _set_lifetimes(markers, layout, caching)
    return {key: markers.get(key) for key in before | markers if markers.get(key) != before.get(key)}


def _set_lifetimes(markers: dict[int, Json], layout: Layout, caching: Caching) -> None:
    """Gives the markers the policy's lifetimes. The API wants the longer ones first."""
    head, is_long = {block.id for block in layout.head}, False
    for key in filter(markers.__contains__, [AUTOMATIC, *(block.id for block in reversed(layout.blocks))]):
        seconds = max(caching.lifetime or 0, (caching.head_lifetime or 0) if key in head else 0)
        was_long = field(markers[key], "ttl") == "1h"
        is_long |= seconds > SHORT_LIFETIME if seconds else was_long
        if is_long != was_long:
            markers[key] = markers[key] | {"ttl": "1h" if is_long else "5m"}


def _value_key(part: Part) -> object:
    """Returns a key that is equal for the blocks read from one value, such as a result and its images."""
    return part.message, part.path


def _marker_of(part: Part) -> Json:
    """Returns the `cache_control` on a part or on a part inside it. Empty if there is none."""
    if not isinstance(value := part.value, dict):
        return {}
    for holder in (value, *listed(value.get("content"))):
        if isinstance(holder, dict) and isinstance(marker := holder.get("cache_control"), dict):
            return marker
    return {}


def _can_carry(block: Block, part: Part | None) -> bool:
    if block.kind == "thinking":
        return False
    if not part:
        return not (block.kind == "tool_schema" and field(decoded(block.text), "defer_loading"))
    is_known = block.kind in ("tool_schema", "tool_result", "tool_call", "summary") or not part.is_opaque
    return not isinstance(part.value, list) and (is_known or bool(_marker_of(part)))
