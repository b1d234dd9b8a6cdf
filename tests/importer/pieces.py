"""Cuts a log into the fragments and earlier saves that users have of it."""

import json

from ctxlab.store.queries import summaries

FIGURES = ("turns", "prompt_tokens", "output_tokens", "compactions")
# Where logs that are one document keep what they append to.
GROWING_KEYS = {
    "messages",
    "steps",
    "history",
    "trajectory",
    "observations",
    "events",
    "entries",
    "spans",
    "runs",
}


def totals(store):
    sessions = summaries(store, store.prices())
    sums = {figure: sum(getattr(session, figure) for session in sessions) for figure in FIGURES}
    return sums | {
        "sessions": len(sessions),
        "cost": round(sum(session.cost_usd or 0 for session in sessions), 9),
    }


def piece(log, start, end):
    """The part between two shares of a log's lines. Of a document, the save that was made at `end`."""
    try:
        document = json.loads(log)
    except ValueError:
        lines = log.splitlines(keepends=True)
        return b"".join(lines[int(start * len(lines)) : max(1, round(end * len(lines)))])
    return json.dumps(_earlier(document, end)).encode()


def _earlier(value, share):
    if isinstance(value, list):
        return value[: max(1, round(share * len(value)))]
    if not isinstance(value, dict):
        return value
    return {
        key: _earlier(item, share) if key in GROWING_KEYS or key == "log" else item
        for key, item in value.items()
    }


def torn(log, start, end):
    """The part between two shares of a log's bytes, as `head -c` and `tail -c` cut it."""
    return log[int(start * len(log)) : int(end * len(log))]
