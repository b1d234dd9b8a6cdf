"""The dashboard's navigation and security headers."""

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

from ctxlab.ui import chart, frame
from ctxlab.ui.sessions.arrivals import stamp_route
from ctxlab.ui.steps import show_steps

# Whatever a log holds, the browser may fetch nothing but the app itself.
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' data: blob:; script-src 'self' blob: 'wasm-unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'self'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def add_security_headers(request: Request, call_next: RequestResponseEndpoint) -> Response:
    response = await call_next(request)
    response.headers.update(SECURITY_HEADERS)
    return response


def main() -> None:
    # No icons: the browser would ask Google for them.
    pages = [
        st.Page("pages/sessions.py", title="Sessions", default=True),
        st.Page("pages/replay.py", title="Replay"),
        st.Page("pages/what_if.py", title="What-if", url_path="what-if"),
        st.Page("pages/tune.py", title="Tune"),
        st.Page("pages/compare.py", title="Compare"),
        st.Page("pages/live.py", title="Live"),
        st.Page("pages/learn.py", title="Learn"),
    ]
    frame.run(st.navigation(pages, position="top"))
    show_steps({page.title: page for page in pages})


app = st.App(
    main,
    routes=[chart.plotly_route(), stamp_route()],
    middleware=[Middleware(BaseHTTPMiddleware, dispatch=add_security_headers)],
)
