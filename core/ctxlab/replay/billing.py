"""Works out a what-if's usage as: logged + simulated(policy) − simulated(as logged)."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxlab.model import SideCall, Turn, Usage
from ctxlab.prices import Pricing
from ctxlab.replay.loop import ExtraCall, SimulatedTurn


def is_unexplained_break(logged: Usage, simulated: Usage) -> bool:
    return logged.cache_read < simulated.cache_read / 2


def anchored(now: SimulatedTurn, before: SimulatedTurn, logged: Usage, head: int, same_setup: bool) -> Usage:
    """Corrects a turn's usage under a policy (`now`) by the simulator's error on the log (`before`).

    A cache break that no rule explains is charged to both. Unexplained hits and uncached input carry over
    only if the policy left this turn's prefix alone, and the model and cache settings too (`same_setup`).
    """
    policy, baseline = now.usage, before.usage
    if before.cache_was_cold and not now.cache_was_cold:
        return policy  # an expiry in the log says nothing about a longer lifetime
    if policy == baseline:
        return logged
    is_comparable = same_setup and _keeps_prefix(now, baseline)
    prompt, read = policy.prompt, policy.cache_read
    surprise = logged.cache_read - baseline.cache_read
    if is_unexplained_break(logged, baseline):
        read = min(read, logged.cache_read)
    elif surprise < 0:
        read = max(read + surprise, min(read, head, logged.cache_read))
    elif is_comparable:
        read = max(read, min(prompt - (logged.prompt - logged.cache_read), read + surprise))
    if not policy.cache_write and not (is_comparable and logged.cache_write):
        return Usage(prompt - read, 0, read, policy.output, 0, logged.reasoning)
    tail = logged.input - baseline.input if is_comparable else 0
    uncached = max(0, min(prompt - read, policy.input + tail))
    written = prompt - read - uncached
    # The log may mix lifetimes, where the simulator knows one.
    example = logged if is_comparable and logged.cache_write else policy
    hourly = written * example.cache_write_1h // example.cache_write
    return Usage(uncached, written, read, policy.output, hourly, logged.reasoning)


def _keeps_prefix(now: SimulatedTurn, baseline: Usage) -> bool:
    """Whether the turn has as many uncached tokens as in the log, or the policy cut nothing on it."""
    if now.usage.prompt - now.usage.cache_read == baseline.prompt - baseline.cache_read:
        return True
    cuts = (edit for edit in now.assembly.recorded if edit.before or edit.action == "isolated")
    return all(edit.reason.logged for edit in cuts)


def turn_cost(pricing: Pricing, usage: Usage, extra: Usage | None, extra_calls: Sequence[ExtraCall]) -> float:
    """Prices a turn and the policy's extra calls. `summarisers` prices the agent's own compactions."""
    cost = pricing.cost(usage + extra if extra else usage, usage.prompt)
    for call in extra_calls:
        cost += 0 if call.is_logged else pricing.cost(call.usage)
    return cost


def resized_side_calls(turn: Turn, growth: int) -> list[SideCall]:
    """Returns a turn's side calls, resized for a window that has grown by `growth` tokens, or shrunk.

    Earlier passes, advisors and the provider's summariser all read the window. The change goes to the largest
    part of their prompt, since the turn's own pass already pays for any break in the cache.
    """
    return [
        call if call.purpose == "other" or not growth else replace(call, usage=_grown(call.usage, growth))
        for call in turn.side_calls
    ]


def _grown(usage: Usage, growth: int) -> Usage:
    parts = {name: getattr(usage, name) for name in ("cache_read", "cache_write", "input")}
    for name in sorted(parts, key=parts.__getitem__, reverse=True):
        change = max(growth, -parts[name])
        parts[name] += change
        growth -= change
    long_lived = parts["cache_write"] * usage.cache_write_1h // max(1, usage.cache_write)
    return replace(usage, cache_write_1h=long_lived, **parts)
