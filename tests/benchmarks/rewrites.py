"""How many cache rewrites have a cause, and how good the likely causes are.

Run as `python -m tests.benchmarks.rewrites`.
"""

from collections import Counter
from typing import get_args

from msgspec.structs import replace

from ctxlab.audit import cache_rewrites
from ctxlab.audit.causes import LIKELY, STATED
from ctxlab.audit.findings import Basis
from ctxlab.audit.rewrites import by_cause
from ctxlab.replay import Replayer
from ctxlab.text import money, percent, size
from tests.benchmarks.logs import long_logs, show

# The stated reason that each likely cause predicts. The others predict none that the provider can name.
PREDICTS = {
    "tool search": "tools_changed",
    "deferred tools changed": "tools_changed",
    "resume": "system_changed",
    "client upgrade": "system_changed",
    "mode switch": "system_changed",
    "history changed": "messages_changed",
    "thinking dropped": "messages_changed",
}


def without_reasons(session):
    turns = tuple(replace(turn, cache_miss_reason="") for turn in session.main.turns)
    return replace(session, threads=(replace(session.main, turns=turns),))


def rewrites_in(sessions):
    """By session and turn, for main threads."""
    return {
        (session.id, rewrite.turn): rewrite
        for session in sessions
        for rewrite in cache_rewrites(Replayer(replace(session, threads=(session.main,))))
    }


def tokens(rewrites):
    return sum(rewrite.tokens for rewrite in rewrites)


def explained(rewrites):
    known = [rewrite for rewrite in rewrites if rewrite.basis != "none"]
    return percent(tokens(known) / tokens(rewrites) if rewrites else None)


def show_shares(found, hidden, others):
    def row(name, rewrites):
        return name, len(rewrites), size(tokens(rewrites)), explained(rewrites)

    def unexpired(rewrites):
        return [rewrite for rewrite in rewrites if rewrite.basis != "expiry"]

    show(
        "Rewritten tokens that have a cause",
        ["", "rewrites", "tokens", "with a cause"],
        [
            row("Claude Code", found),
            row("Claude Code, stated reasons hidden", hidden),
            row("Claude Code, within the lifetime", unexpired(found)),
            row("Claude Code, within the lifetime, stated reasons hidden", unexpired(hidden)),
            row("other agents", others),
        ],
    )
    rows = [
        (
            basis,
            total.cause,
            total.turns,
            size(total.tokens),
            percent(total.tokens / tokens(found)),
            money(total.cost_usd),
        )
        for basis in get_args(Basis)
        for total in by_cause([rewrite for rewrite in found if rewrite.basis == basis])
    ]
    show("Claude Code, by basis", ["basis", "cause", "rewrites", "tokens", "share", "cost"], rows)


def show_precision(found, hidden):
    guesses = [
        (guess.cause, found[key].stated_reason)
        for key, guess in hidden.items()
        if guess.basis in ("likely", "none")
    ]
    rows = []
    for cause, count in Counter(cause for cause, _ in guesses).most_common():
        stated = [reason for guess, reason in guesses if guess == cause and reason in STATED]
        right = stated.count(PREDICTS.get(cause))
        precision = percent(right / len(stated)) if stated and cause != "unknown" else ""
        rows.append((cause, count, len(stated), right, precision))
    columns = ["cause given", "rewrites", "with a stated cause", "agree", "precision"]
    show("Likely causes, with the stated reasons hidden", columns, rows)


def show_base_rates(sessions, hidden):
    """Leaves out the turns that expiry or a visible change explains."""
    seen, rewritten = Counter(), Counter()
    for session in sessions:
        for turn in session.main.turns:
            rewrite = hidden.get((session.id, turn.number))
            if turn.parent and (not rewrite or rewrite.basis in ("likely", "none")):
                has_request = any(session.main.blocks[block].kind == "user" for block in turn.added)
                names = ["any turn", *["a user message"] * has_request, *turn.events]
                seen.update(names)
                rewritten.update(names if rewrite else ())
    rows = [
        (name, seen[name], rewritten[name], percent(rewritten[name] / seen[name]) if seen[name] else "")
        for name in (*LIKELY, "a user message", "any turn")
    ]
    show("How often a rewrite follows each event", ["event", "turns", "rewrites", "rate"], rows)


def main():
    sessions = long_logs()
    claude = [session for session in sessions if session.format == "claude-code"]
    found, hidden = rewrites_in(claude), rewrites_in(map(without_reasons, claude))
    others = rewrites_in(session for session in sessions if session.format != "claude-code")
    print(f"\nMain threads of {len(claude)} Claude Code logs and {len(sessions) - len(claude)} others.")
    show_shares(*(list(rewrites.values()) for rewrites in (found, hidden, others)))
    show_precision(found, hidden)
    show_base_rates(claude, hidden)


if __name__ == "__main__":
    main()
