"""A what-if's usage as a difference from the log: logged + simulated(policy) − simulated(as logged)."""

from msgspec.structs import replace

from ctxlab.model import SideCall, Turn, Usage


def is_unexplained_break(logged: Usage, simulated: Usage) -> bool:
    return logged.cache_read < simulated.cache_read / 2


def anchored(policy: Usage, baseline: Usage, logged: Usage, head: int, is_comparable: bool) -> Usage:
    """Carries over to the policy's usage what the simulator got wrong about the logged turn.

    A cache break that no rule explains falls on both sides. Unexplained hits and shortfalls carry over only
    if `is_comparable`: the policy left this turn's prefix and the cache's settings alone.
    """
    if policy == baseline:
        return logged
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


def resized_side_calls(turn: Turn, growth: int) -> list[SideCall]:
    """A turn's side calls once its window has grown by so many tokens, or shrunk.

    Earlier passes, advisors and the provider's summariser all read the window. The change falls on the
    largest part of their prompt, since the turn's own pass already pays for any break in the cache.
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
