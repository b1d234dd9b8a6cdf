import subprocess
import sys
from contextlib import ExitStack

import pytest

from ctxlab import workers as module
from ctxlab.errors import CtxlabError
from ctxlab.tune.replaying import Trial
from ctxlab.tune.results import SearchPlan
from ctxlab.tune.search import searched
from ctxlab.workers import workers
from tests.browser.driving import free_port
from tests.overview.libraries import run_audits
from tests.prices.sessions import stored
from tests.tune.libraries import library, scoring, tuned

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def test_processes_give_the_same_results_and_do_not_run_the_main_script_again(tmp_path, monkeypatch):
    """Under Streamlit, `__main__` is the page."""
    (tmp_path / "page.py").write_text("raise SystemExit('a worker ran the page')")
    page = type(sys)("__main__")
    page.__file__ = str(tmp_path / "page.py")
    monkeypatch.setitem(sys.modules, "__main__", page)
    with workers(2) as executor, scoring(library(2), executor) as scorer:
        assert searched(scorer, SearchPlan(trials=12)).scores == tuned(library(2)).scores


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, a client for looking on, and two workers by name."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:

        def start(*arguments):
            log = stack.enter_context((tmp_path / "dask.log").open("a"))
            process = stack.enter_context(
                subprocess.Popen([*DASK, *arguments, *LOOPBACK], cwd=tmp_path, stderr=log)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        started = {
            name: start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny") for name in "ab"
        }
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield address, client, started


def test_a_cluster_that_loses_a_busy_worker_gives_the_local_results(cluster):
    address, client, started = cluster
    names = {it: facts["name"] for it, facts in client.scheduler_info()["workers"].items()}
    killed = []

    def kill_one_midway(share):
        if (
            share > 0.3
            and not killed
            and (busy := [it for it, tasks in client.processing().items() if tasks])
        ):
            killed.append(names[busy[0]])
            started[killed[0]].kill()

    with (
        workers(scheduler=address) as executor,
        scoring(library(5), executor, progress=kill_one_midway) as scorer,
    ):
        remote = searched(scorer, SearchPlan(trials=12))
    local = tuned(library(5))
    assert [it["name"] for it in client.scheduler_info()["workers"].values()] == list(
        {"a", "b"} - {killed[0]}
    )
    assert remote.scores == local.scores and remote.held_out == local.held_out

    # Audits run on the same workers, and a cluster is slow to start.
    audited = run_audits(stored(*library(2)), scheduler=address)
    assert audited == run_audits(stored(*library(2))) and audited[0].findings

    with (
        pytest.raises(CtxlabError, match="not a policy key"),
        workers(scheduler=address) as executor,
        scoring(library(1), executor) as scorer,
    ):
        scorer.scores([Trial.of({"wrong": 1})])


def test_a_scheduler_that_is_not_there_is_reported(monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.2)
    with (
        pytest.raises(CtxlabError, match="Cannot reach"),
        workers(scheduler=f"tcp://127.0.0.1:{free_port()}"),
    ):
        pass


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(CtxlabError, match=r"pip install .*\[cluster\]"),
        workers(scheduler="tcp://127.0.0.1:1"),
    ):
        pass
