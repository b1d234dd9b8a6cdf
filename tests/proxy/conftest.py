import pytest

from tests.proxy.upstream import RawUpstream


@pytest.fixture
def upstream():
    with RawUpstream() as upstream:
        yield upstream
