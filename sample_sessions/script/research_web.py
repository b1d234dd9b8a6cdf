"""The fictional web that the research agent browses. A page's line `{name arguments}` becomes a table."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from urllib.parse import urlsplit

from ctxlab.demo.dice import Dice
from sample_sessions.script.search import ranked
from sample_sessions.script.stage import cues

RESULTS = 6
SNIPPET_WORDS = 45
# Each region's prices, in percent of the list price.
REGIONS = {
    "us-east": 100,
    "us-west": 100,
    "ca-central": 106,
    "eu-ireland": 105,
    "eu-frankfurt": 110,
    "uk-london": 112,
    "ap-mumbai": 104,
    "ap-singapore": 120,
    "ap-tokyo": 124,
    "ap-sydney": 122,
    "sa-east": 145,
}
MINOR_INCIDENTS = (
    ("Slow queries", "A compaction backlog raised query latency. Writes were not affected."),
    ("Console unavailable", "A faulty release of the web console was rolled back. The API stayed up."),
    ("Delayed alerts", "Rules were evaluated late while a scheduler was replaced. None was skipped."),
    ("Late backups", "Snapshots queued behind a throttled object store, and all completed."),
    ("New databases stuck pending", "The zone ran short of capacity. Running databases were not affected."),
    ("Sign-in errors", "Single sign-on failed after a certificate change. API tokens kept working."),
    ("Stale usage figures", "The metering pipeline fell behind. Invoices were not affected."),
    ("Exports timing out", "Large exports hit a proxy limit, which has been raised."),
    ("Replica lag", "Read replicas fell up to four minutes behind during a host migration."),
    ("Private link errors", "New private connections could not be created. Existing ones stayed up."),
)
QUERIES = {
    "latest value, one sensor": 4,
    "latest value, all sensors": 190,
    "one sensor, 24 hours": 11,
    "one sensor, one year": 240,
    "hourly maximum, one site, 30 days": 420,
    "threshold crossings, all sensors, 7 days": 1_900,
}


def prices(dice: Dice, *items: str) -> Iterator[str]:
    """Each item is `label=list price`."""
    listed = dict(item.split("=") for item in items)
    yield f"| Region | {' | '.join(label.replace('_', ' ') for label in listed)} |"
    for region, percent in REGIONS.items():
        cells = (
            f"${float(price) * percent / 100:,.{2 if float(price) >= 1 else 3}f}" for price in listed.values()
        )
        yield f"| {region} | {' | '.join(cells)} |"


def incidents(dice: Dice, count: str) -> Iterator[str]:
    day = date(2026, 11, 14)
    for _ in range(int(count)):
        day -= timedelta(days=dice.between(2, 2 * 340 // int(count) - 2))
        title, detail = dice.pick(MINOR_INCIDENTS)
        yield f"{day} | minor | {dice.pick(list(REGIONS))} | {dice.between(9, 140)} min | {title}. {detail}"


def latencies(dice: Dice, percent: str) -> Iterator[str]:
    yield "| Query | Clients | Median ms | p95 ms | p99 ms |"
    for query, base in QUERIES.items():
        for clients in (1, 8, 32, 128):
            median = base * int(percent) * (100 + clients + dice.between(0, 6)) // 10_000
            p95 = median * dice.between(150, 220) // 100
            yield f"| {query} | {clients} | {median} | {p95} | {p95 * dice.between(120, 170) // 100} |"


TABLES: dict[str, Callable[..., Iterator[str]]] = {
    "prices": prices,
    "incidents": incidents,
    "latencies": latencies,
}


class Web:
    def __init__(self) -> None:
        material = cues("research/web.txt")
        self._pages = {cue.argument: cue.body for cue in material if cue.verb == "page"}
        self._frames = {cue.argument: cue.body for cue in material if cue.verb == "site"}

    def search(self, query: str) -> str:
        urls, results = list(self._pages), []
        for rank, (_, index) in enumerate(ranked(query, list(self._pages.values()))[:RESULTS], 1):
            title, opening, *_ = self._pages[urls[index]].split("\n\n")
            words = opening.split()
            snippet = " ".join(words[:SNIPPET_WORDS]) + (" ..." if words[SNIPPET_WORDS:] else "")
            results.append(f"{rank}. {title}\n   {urls[index]}\n   {snippet}")
        return "\n\n".join(results)

    def fetch(self, url: str) -> str:
        """The page inside its site's menus and footer, as a scraper gets it."""

        def table(match: re.Match[str]) -> str:
            return "\n".join(TABLES[match[1]](Dice(url), *match[2].split()))

        page = re.sub(r"^\{(\w+) (.+)\}$", table, self._pages[url], flags=re.MULTILINE)
        return self._frames[urlsplit(url).netloc].replace("{page}", f"# {page}")
