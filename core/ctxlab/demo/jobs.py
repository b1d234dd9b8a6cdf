"""A grocer's nightly data jobs, and the logs that their steps write."""

from ctxlab.demo.dice import Dice

JOBS = {
    "stock-levels": ["fetch", "merge", "publish"],
    "till-receipts": ["fetch", "validate", "publish"],
    "supplier-prices": ["fetch", "convert", "publish"],
    "loyalty-points": ["fetch", "merge"],
    "waste-report": ["fetch", "validate", "merge", "publish"],
    "delivery-slots": ["fetch", "validate", "publish"],
    "shelf-labels": ["fetch", "convert"],
    "online-orders": ["fetch", "merge", "publish"],
    "staff-rotas": ["fetch", "validate", "publish"],
    "fridge-sensors": ["fetch", "convert", "publish"],
}
"""Each job's steps."""
WARNINGS = [
    "a shop code is not in the directory",
    "the totals do not match the trailer record",
    "the file is older than the last one loaded",
    "a date is in the future",
    "the same rows were loaded yesterday",
]


def log_path(job: str, step: str) -> str:
    return f"logs/{job}/{step}.log"


def log_lines(path: str) -> list[str]:
    dice = Dice(path)
    entry = "INFO loaded {} rows from shop {} in {} milliseconds."
    lines = [
        entry.format(dice.between(200, 9000), shop, dice.between(40, 900))
        for shop in range(101, 101 + dice.between(36, 60))
    ]
    if warnings := dice.pick((0, 1, 1)):
        at = dice.between(0, len(lines) - 1)
        lines[at] = f"WARN held batch B-{dice.token(6)}: {dice.pick(WARNINGS)}."
    return [*lines, f"DONE warnings: {warnings}."]


def read(path: str, offset: int = 1, limit: int | None = None) -> str:
    """The agent's one tool."""
    numbered = [f"{number}\t{line}" for number, line in enumerate(log_lines(path), 1)]
    return "\n".join(numbered[offset - 1 :][:limit])
