"""Figures in words, the same on every page and in the terminal, and text that can be sent."""

import math
import re

SURROGATE = re.compile("[\ud800-\udfff]")
TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def size(tokens: float) -> str:
    """Formats a token count, such as 950, 4.2k, 128k or 1.45M."""
    for limit, scale, digits, unit in ((999.5, 1, 0, ""), (9950, 1e3, 1, "k"), (999_500, 1e3, 0, "k")):
        if abs(tokens) < limit:
            return f"{round(tokens / scale, digits):g}{unit}"
    scale, unit = (1e6, "M") if abs(tokens) < 999.5e6 else (1e9, "B")
    return f"{float(f'{tokens / scale:.3g}'):g}{unit}"


def money(dollars: float | None, at_least: bool = False) -> str:
    """Formats dollars. With `at_least`, the amount is the known part of a larger one."""
    if dollars is None:
        return "unpriced"
    if at_least:
        return f"at least {money(dollars) if dollars >= 0.005 else f'${dollars:.4f}'}"
    if 0 < abs(dollars) < 0.005:
        return "<$0.01"
    return f"{'−' if dollars < 0 else ''}${abs(dollars):,.2f}"


def percent(share: float | None) -> str:
    if share is None:
        return "unknown"
    return f"{share:.1%}" if abs(share) < 0.0995 else f"{share:.0%}"


def signed(change: float | None) -> str:
    """Formats a relative change, such as +4.0% or −12.5%."""
    if change is None:
        return "–"
    return f"{change:+.1%}".replace("-", "−") if abs(change) >= 0.0005 else "0.0%"


def parse_share(text: str) -> float:
    """Reads 0.25 or 25%. Anything else gives NaN, which fails every check of its range."""
    text = text.strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clipped(text: str, length: int) -> str:
    """Cuts a text to at most `length` characters, of which the last is then an ellipsis."""
    return text if len(text) <= length else f"{text[: length - 1]}…"


def without_terminal_codes(text: str) -> str:
    """Removes the escape sequences that colour a terminal, move its cursor or make a link in it."""
    return TERMINAL_CODE.sub("", text)


def encodable(text: str) -> str:
    """Replaces lone surrogates, such as half an emoji, which can be neither sent nor stored."""
    return SURROGATE.sub("\ufffd", text)
