"""The data that the coding agent digs through: accounts, their usage events and the ingest log.

The shell output in `material/coding/session.txt` quotes figures that come from this data.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from ctxlab.demo.dice import Dice

# Zone, currency, and the zone's offset from UTC in hours on 1 November 2026.
REGIONS = (
    ("Europe/Berlin", "EUR", 1),
    ("Australia/Sydney", "AUD", 11),
    ("America/Chicago", "USD", -5),
    ("Europe/London", "GBP", 0),
    ("Asia/Tokyo", "JPY", 9),
    ("Europe/Helsinki", "EUR", 2),
    ("America/New_York", "USD", -4),
    ("Asia/Singapore", "SGD", 8),
)
METERS = {"api_calls": (2_000, 48_000), "egress_gb": (3, 90), "build_minutes": (20, 400)}
# The accounts that complained, with the number of events that each has.
DISPUTED = {"acct_48213": 236, "acct_51877": 132, "acct_39042": 118}
ACCOUNTS = 40
MONTH_START, MONTH_END = datetime(2026, 10, 1, tzinfo=UTC), datetime(2026, 11, 1, tzinfo=UTC)
# While the service was slow, the Chicago accounts' collector sent each batch twice.
RETRY_ZONE, RETRY_DAYS = "America/Chicago", range(13, 16)


def ledger_files() -> dict[str, str]:
    dice = Dice("ledger")
    ids = [*DISPUTED, *(f"acct_{dice.between(20_000, 69_999)}" for _ in range(ACCOUNTS - len(DISPUTED)))]
    accounts, log, files = [], [], {}
    for index, account in enumerate(ids):
        zone, currency, offset = REGIONS[index % len(REGIONS)]
        plan = "scale" if account in DISPUTED else dice.pick(("starter", "team", "team", "scale"))
        accounts.append(f"{account},{plan},{zone},{currency}")
        rows = []
        for time in _times(dice, DISPUTED.get(account) or dice.between(24, 60), offset):
            meter = dice.pick(list(METERS))
            event = f"ev_{dice.token(8)},{meter},{dice.between(*METERS[meter])},{time:%Y-%m-%dT%H:%M:%SZ}"
            attempts = 2 if zone == RETRY_ZONE and time.day in RETRY_DAYS else 1
            for attempt in range(1, attempts + 1):
                rows.append(f"{event},{(batch := f'b_{dice.token(6)}')}")
                late = attempt < attempts
                took = dice.between(30_100, 41_000) if late else dice.between(18, 240)
                log.append(
                    f"{time + timedelta(seconds=45 * attempt):%Y-%m-%dT%H:%M:%SZ} "
                    f"{'WARN client gone before ack' if late else 'INFO batch stored'} "
                    f"account={account} batch={batch} attempt={attempt} took_ms={took}"
                )
        files[f"var/ledger/live/events/{account}.csv"] = _csv(
            "event_id,meter,quantity,occurred_at,batch_id", rows
        )
    files["var/ledger/live/accounts.csv"] = _csv("id,plan,timezone,currency", sorted(accounts))
    files["var/log/ingest.log"] = "\n".join(sorted(log)) + "\n"
    return files


def _times(dice: Dice, count: int, offset: int) -> Iterator[datetime]:
    """Spread over October, then a burst of month-end jobs on both sides of local midnight."""
    midnight = MONTH_END - timedelta(hours=offset)
    step = int((midnight - timedelta(hours=3) - MONTH_START).total_seconds()) // count
    for at in range(count):
        yield MONTH_START + timedelta(seconds=at * step + dice.between(0, step - 1))
    for minutes in (-80, -50, -20, 10, 40, 70):
        yield midnight + timedelta(minutes=minutes, seconds=dice.between(0, 540))


def _csv(header: str, rows: list[str]) -> str:
    return "\n".join([header, *rows]) + "\n"
