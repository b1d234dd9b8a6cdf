"""A page's own options, as typed values in the URL.

Streamlit's `bind="query-params"` does not serve here: it drops a bad value without a word, and a page
can neither read a bound value before drawing its widget nor set one for another page.
"""

from collections.abc import Collection
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

from ctxlab.ui.selection import selection

T = TypeVar("T")
Limits = tuple[Any, Any]
EMPTY = "\u2205"
"""Stands for an emptied box whose default is not empty."""


def recall(
    name: str,
    default: T,
    options: Collection[Any] | None = None,
    limits: Limits | None = None,
    page: str = "",
) -> T:
    """The option's value, of the same type as `default`. An invalid one gives `default`, and a notice.

    A list's items come from `options`, or are strings. Those, and a default of None, take the type of
    `limits` if there are any. `page` is as in `keep`.
    """
    chosen = selection()
    held = chosen.options.get(page or chosen.page, {})
    if not (text := held.get(name)):
        return default
    try:
        value: T = _decode("" if text == EMPTY else text, default, options, limits)
    except (ValueError, KeyError, msgspec.ValidationError):
        chosen.reject(name, text)
        del held[name]
        return default
    return value


def keep(name: str, value: object, default: object = None, page: str = "") -> None:
    """Sets an option of the open page, or of the page with this title. A default stays out of the URL."""
    chosen = selection()
    options = chosen.options.setdefault(page or chosen.page, {})
    if _encode(value) == _encode(default):
        options.pop(name, None)
    else:
        options[name] = _encode(value) or EMPTY


def _encode(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(_encode(item).replace("%", "%25").replace(",", "%2C") for item in value)
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


def _decode(text: str, default: object, options: Collection[Any] | None, limits: Limits | None) -> Any:
    if isinstance(default, list | tuple):
        parts = dict.fromkeys(text.split(",") if text else ())
        return [_decode(unquote(part), None, options, limits) for part in parts]
    if options is not None:
        return {_encode(option): option for option in options}[text]
    kind = type(default) if default is not None else type(limits[0]) if limits else str
    value: Any = msgspec.convert(text, kind, strict=False)
    if limits and not limits[0] <= value <= limits[1]:
        raise ValueError(text)
    return value
