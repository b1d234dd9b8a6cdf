import pytest

from tests.browser.conftest import browser  # noqa: F401


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    from tests.manual.workspace import write_workspace  # imports the frameworks, which is slow

    return write_workspace(tmp_path_factory.mktemp("workspace"))
