"""Draws the page again when the database changes, as it does while the proxy records or an audit runs.

The browser polls a route, and not a fragment, so that an idle page runs no script.
"""

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from ctxlab.paths import default_database
from ctxlab.store.database import is_importing
from ctxlab.ui.components import component
from ctxlab.ui.library import file_stamp, is_demo

STAMP_URL = "/recordings/stamp"
INTERVAL_MS = 2000


def stamp_route() -> Route:
    def stamp(_: Request) -> PlainTextResponse:
        return PlainTextResponse(_stamp(), headers={"Cache-Control": "no-store"})

    return Route(STAMP_URL, stamp)


def watch_arrivals() -> None:
    """Starts watching. Call it before reading the library, so that no change falls between the two."""
    if not is_demo():
        data = {"url": STAMP_URL, "interval": INTERVAL_MS, "stamp": _stamp()}
        component("arrivals")(key="arrivals", data=data, on_arrival_change=lambda: None)


def _stamp() -> str:
    """Changes with the database, and when an import begins or ends."""
    if is_demo():
        return ""
    path = default_database().resolve()
    return f"{file_stamp(path)} {is_importing(path)}"
