"""Downloads a newer price table. Nothing calls this unless the user asks."""

import json
import os
import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
import zstandard
from genai_prices.update_prices import DEFAULT_UPDATE_URL

from ctxlab.errors import CtxlabError
from ctxlab.prices.table import Download, Listing, parsed

URL_VARIABLE = "CTXLAB_PRICES_URL"
TIMEOUT_SECONDS = 30
MAX_BYTES = 50_000_000


def default_source() -> str:
    return os.environ.get(URL_VARIABLE) or DEFAULT_UPDATE_URL


def download_prices(url: str) -> tuple[Download, int]:
    """Returns the table and how many models it lists. Raises CtxlabError unless all of it can be used."""
    source = "that address"
    try:
        parts = urlsplit(url)
        # A password or a token in the address is neither shown nor stored.
        source = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
        body = _fetched(url)
    except httpx2.HTTPStatusError as error:
        raise _failure(source, f"it answered with HTTP {error.response.status_code}") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise _failure(source, str(error).rstrip(".") or type(error).__name__) from error
    try:
        providers, models = _checked(json.loads(body))
    except (ValueError, TypeError, KeyError, AttributeError, IndexError, RecursionError, re.error) as error:
        raise _failure(source, "its answer is not a price table in genai-prices' format") from error
    packed = zstandard.compress(json.dumps(providers).encode())
    return Download(source, datetime.now(UTC).replace(microsecond=0), packed), models


def _failure(source: str, reason: str) -> CtxlabError:
    return CtxlabError(f"Could not refresh prices from {source}: {reason}. The prices in use are unchanged.")


def _fetched(url: str) -> bytes:
    body = bytearray()
    with httpx2.stream("GET", url, timeout=TIMEOUT_SECONDS, follow_redirects=True) as response:
        for chunk in response.raise_for_status().iter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ValueError(f"its answer is over {MAX_BYTES // 10**6} MB")
    return bytes(body)


def _checked(payload: Any) -> tuple[list[Any], int]:
    """Returns the providers and the number of models, having tried every entry.

    A stored table that failed later would stop every command.
    """
    listed = payload["providers"] if isinstance(payload, dict) else payload
    # Extractors read API responses, which we do ourselves, and may name units that this version lacks.
    providers = [{**provider, "extractors": None} for provider in listed]
    today, models = datetime.now(UTC).date(), 0
    for provider in parsed(providers):
        _check_match(provider.model_match)
        for entry in provider.models:
            _check_match(entry.match)
            if not all(0 <= price < 1e9 for price in Listing(entry).prices(today, 0).values()):
                raise ValueError(f"{entry.id} has an impossible price")
            models += 1
    if not models:
        raise ValueError("no models")
    return providers, models


def _check_match(clause: Any) -> None:
    for part in (*getattr(clause, "or_", ()), *getattr(clause, "and_", ())):
        _check_match(part)
    re.compile(getattr(clause, "regex", ""))
