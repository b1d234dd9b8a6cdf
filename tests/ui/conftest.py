import sys
from functools import cache

import pytest
from streamlit.components.v2 import manifest_scanner


@pytest.fixture(scope="module", autouse=True)
def one_scan_for_components():
    """AppTest searches the installed packages on every run, which takes far longer than the page."""
    with pytest.MonkeyPatch.context() as patch:
        scan = cache(manifest_scanner.scan_component_manifests)
        patch.setattr(manifest_scanner, "scan_component_manifests", scan)
        yield


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """Streamlit leaves a page in its place, which a later test's worker processes would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(autouse=True)
def database(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.getbasetemp() / "pages.duckdb"
    monkeypatch.setenv("CTXLAB_DB", str(path))
    return path
