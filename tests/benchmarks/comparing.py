"""How often `compare`'s intervals hold the truth. Run as `python -m tests.benchmarks.comparing`."""

import random
from collections import Counter

from ctxlab.audit.library import LibraryAudit
from ctxlab.audit.results import AuditOptions
from ctxlab.compare.comparison import against
from ctxlab.compare.measures import MEASURES, Observation
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.activity import activities
from ctxlab.store.queries import summaries
from ctxlab.workers import workers
from tests.benchmarks.logs import shared, show
from tests.compare.simulated import CASES, coverage

SIZES = ((5, 5), (10, 10), (30, 30), (100, 100), (5, 45))
TRIALS = 1_000


def show_coverage():
    rows = [
        [name]
        + [
            "" if "paired" in name and first != second else f"{coverage(case, first, second, TRIALS):.1%}"
            for first, second in SIZES
        ]
        for name, case in CASES.items()
    ]
    title = f"Intervals that hold the true change, of {TRIALS:,} each, by sessions in the two groups"
    show(title, ["measure", *(f"{first} and {second}" for first, second in SIZES)], rows)


def show_halves():
    import_logs(store := Store(), [shared("long-logs")])
    sessions = summaries(store, prices := store.prices())
    audits = LibraryAudit(store, sessions, prices, AuditOptions())
    with workers(1) as executor:
        audits.run(sessions, executor)
    rereads, activity = audits.rereads(sessions), activities(store, [session.id for session in sessions])
    observed = [Observation(session, activity[session.id], rereads[session.id]) for session in sessions]
    draw, half, different = random.Random(1), len(sessions) // 2, Counter()
    for _ in range(TRIALS):
        draw.shuffle(observed)
        measures = against(observed[:half], "", observed[half:], {}).measures
        clear = {
            MEASURES[name].title.lower(): it.is_clear for name, it in measures.items() if it.low is not None
        }
        different.update(
            {name: int(is_clear) for name, is_clear in (clear | {"any": any(clear.values())}).items()}
        )
    show(
        f"Random halves of {len(sessions)} long logs that are called different, of {TRIALS:,}",
        list(different),
        [[f"{count / TRIALS:.1%}" for count in different.values()]],
    )


if __name__ == "__main__":
    show_coverage()
    show_halves()
