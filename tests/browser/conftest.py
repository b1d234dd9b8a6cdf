import os

import pytest

from tests.browser.driving import Dashboard, browser_path, chromium, serving

BROWSER_IS_REQUIRED = bool(os.environ.get("CTXLAB_REQUIRE_BROWSER"))


@pytest.fixture(scope="module")
def browser():
    """Playwright holds an event loop while it runs, in which no other test could call `asyncio.run`."""
    if not browser_path():
        (pytest.fail if BROWSER_IS_REQUIRED else pytest.skip)("needs Chromium or Chrome on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture(scope="module")
def address(browser, home):
    with serving(home) as served:
        yield served


@pytest.fixture
def app(browser, address):
    with Dashboard(browser, address) as dashboard:
        yield dashboard
    assert dashboard.foreign == []
    assert dashboard.crashes == []
