"""Says what logs lack."""

from collections import Counter
from collections.abc import Collection, Iterable

from ctxlab.model import Gap
from ctxlab.text import counted


def gap_warnings(sessions: Iterable[Collection[Gap]]) -> list[str]:
    """Takes each session's gaps, and returns one warning for each distinct message."""
    counts = Counter(gap.message for gaps in sessions for gap in gaps)
    return [f"In {counted(count, 'session')}: {message}" for message, count in counts.most_common()]
