"""How well the simulator predicts real logs. Run as `python -m tests.benchmarks.fidelity`."""

from itertools import groupby
from statistics import median

from msgspec.structs import replace

from ctxlab.model import Usage
from ctxlab.prices import Prices
from ctxlab.replay.fidelity import fidelity
from ctxlab.text import percent
from tests.benchmarks.logs import every_session, long_logs, show

FEWEST_TURNS = 4


def without_breaks(found):
    """The error if the unexplained breaks had been known. It looks at the answers, so it is no prediction."""
    predicted = found.predicted_input_cost_usd + found.unexplained_break_cost_usd
    return abs(predicted / found.input_cost_usd - 1)


def behind_gateway(thread):
    """The thread as billed by a gateway that reports reads alone, and whose first call has no hit."""

    def rebilled(turn):
        read = turn.usage.cache_read if turn.number > 1 else 0
        return replace(turn, usage=Usage(turn.usage.prompt - read, 0, read, turn.usage.output))

    return replace(thread, turns=tuple(rebilled(turn) if turn.usage else turn for turn in thread.turns))


def spread(errors):
    known = [error for error in errors if error is not None]
    return [len(known), *(percent(pick(known) if known else None) for pick in (median, max))]


def main():
    logs = [(it, fidelity(it.main, Prices())) for it in every_session() if len(it.main.turns) >= FEWEST_TURNS]
    long = [(session, fidelity(session.main, Prices())) for session in long_logs()]
    show(
        "Long logs",
        [
            "log",
            "format",
            "turns",
            "growth error",
            "input cost error",
            "unexplained breaks",
            "error but for those",
        ],
        (
            (
                session.id[:8],
                session.format,
                len(session.main.turns),
                percent(found.growth_error),
                f"{found.predicted_input_cost_usd / found.input_cost_usd - 1:+.1%}",
                found.unexplained_breaks,
                percent(without_breaks(found)),
            )
            for session, found in long
        ),
    )
    claude = (session.main for session, _ in long if session.format == "claude-code")
    relayed = [fidelity(behind_gateway(thread), Prices()) for thread in claude]
    show(
        "Over the long logs",
        ["", "logs", "median", "worst"],
        [
            ("growth_error", *spread(found.growth_error for _, found in long)),
            ("input_cost_error", *spread(found.input_cost_error for _, found in long)),
            ("  but for unexplained breaks", *spread(without_breaks(found) for _, found in long)),
            ("  Claude Code, writes hidden", *spread(found.input_cost_error for found in relayed)),
        ],
    )
    rows = []
    for name, group in groupby(sorted(logs, key=lambda log: log[0].format), lambda log: log[0].format):
        measured = [found for _, found in group]
        if any(it.growth_error is not None for it in measured):
            growth, cost = [it.growth_error for it in measured], [it.input_cost_error for it in measured]
            rows.append((name, *spread(growth), *spread(cost)))
    columns = ["format", "logs", "growth: median", "worst", "priced logs", "input cost: median", "worst"]
    show(f"Every log with usage and at least {FEWEST_TURNS} turns", columns, rows)


if __name__ == "__main__":
    main()
