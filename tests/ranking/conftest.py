import shutil
from fnmatch import fnmatch

import pytest

from ctxlab.ranking import local
from ctxlab.runtime import windows
from tests.cli.conftest import run  # noqa: F401
from tests.ranking.models import serving, write_model
from tests.ui.conftest import one_scan_for_components, own_main_module  # noqa: F401


@pytest.fixture(autouse=True)
def nothing_in_memory(monkeypatch):
    """Tests reuse ports and models' names."""
    local.load.cache_clear()
    monkeypatch.setattr(windows, "VECTORS", windows.VectorCache())


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return {kind: write_model(tmp_path_factory.mktemp(kind), kind) for kind in ("embedder", "reranker")}


@pytest.fixture
def endpoint():
    with serving() as server:
        yield server


@pytest.fixture
def allowed(endpoint, monkeypatch):
    for kind in ("EMBEDDER", "RERANKER"):
        monkeypatch.setenv(f"CTXLAB_{kind}_URL", endpoint.url)
    return endpoint


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for a hub that holds `hub.files` as acme/tiny. `hub.fetched` lists what it gave."""
    import huggingface_hub

    cache = tmp_path / "cache"
    repository = cache / "models--acme--tiny"

    def download(name, allow_patterns):
        if name != "acme/tiny" or download.fails_after == len(download.fetched):
            raise OSError("The connection broke.")
        (snapshot := repository / "snapshots" / "abc").mkdir(parents=True, exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text("abc")
        for file in (it.relative_to(download.files) for it in download.files.rglob("*.*")):
            if any(fnmatch(file.as_posix(), pattern) for pattern in allow_patterns):
                (snapshot / file).parent.mkdir(exist_ok=True)
                shutil.copy(download.files / file, snapshot / file)
                download.fetched.append(file.as_posix())
        return str(snapshot)

    download.files, download.fetched, download.fails_after = write_model(tmp_path / "hub"), [], None
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    return download
