"""`ctxlab runs`: lists, shows, stops, resumes and deletes stored live runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from ctxlab.cli.options import Db, Json, existing_store, find_session, option
from ctxlab.cli.rerun import print_rerun
from ctxlab.cli.sending import (
    BaseUrl,
    CapDollars,
    CapTokens,
    KeyEnv,
    Timeout,
    Yes,
    confirm,
    finish,
    make_runner,
    raise_problems,
)
from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.errors import CtxlabError

if TYPE_CHECKING:
    from ctxlab.live.runs import LiveRun
    from ctxlab.store import Store


def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, or its start.")] = None,
    session: Annotated[str, option("--session", "ID", "Only the runs of this session.")] = "",
    stop: Annotated[bool, option("--stop", None, "Stop RUN, in whichever process it runs.")] = False,
    resume: Annotated[bool, option("--resume", None, "Send what RUN has no answer for yet.")] = False,
    delete: Annotated[bool, option("--delete", None, "Erase RUN and its answers.")] = False,
    base_url: BaseUrl = "",
    key_env: KeyEnv = "",
    cap: CapDollars = 5.0,
    cap_tokens: CapTokens = 1_000_000,
    timeout: Timeout = 120,
    yes: Yes = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the stored live runs, or show one with its answers."""
    from ctxlab.jobs import stop_job
    from ctxlab.live.cost_estimate import CostEstimate
    from ctxlab.live.counting import CountSettings
    from ctxlab.live.describing import run_json
    from ctxlab.live.runner import remaining_calls
    from ctxlab.live.runs import find_run
    from ctxlab.store.jobs import delete_job
    from ctxlab.store.vectors import stored_replayer

    actions = sum([stop, resume, delete])
    if actions > 1 or (actions and run_id is None):
        raise CtxlabError("Give a run's id, and only one of --stop, --resume and --delete.")
    store = existing_store(db)
    if run_id is None:
        _list(store, session, as_json)
        return
    run = find_run(store, run_id)
    if (stop and not run.is_running) or (resume and not run.can_resume) or (delete and run.is_running):
        raise CtxlabError(f"Nothing was done: the status of run {run.id} is {run.job.status}.")
    if stop:
        stop_job(store, run.id)
    elif delete:
        delete_job(store, run.job)
    elif resume:
        prices = store.prices()
        runner = make_runner(prices, run.settings.model, run.api, base_url, key_env, cap, cap_tokens, timeout)
        if not run.job.session_id.startswith("sample-") and not store.resolve(run.job.session_id):
            raise CtxlabError("This run's session is not stored. `ctxlab import` its log, and resume again.")
        plan = run.settings.plan(stored_replayer(store, find_session(store, run.job.session_id)), store)
        is_free = isinstance(run.settings, CountSettings)
        confirm(
            runner, run, CostEstimate.of(remaining_calls(run, plan), runner.pricing, is_free), prices, yes
        )
        run = finish(runner, store, run, plan)
    if as_json:
        print_json([run_json(run)])
    elif stop or delete:
        say(f"Run {run.id} was {'asked to stop' if stop else 'deleted'}.")
    else:
        _show(run)
    if resume:
        raise_problems(store, run)


def _list(store: "Store", session: str, as_json: bool) -> None:
    from ctxlab.live.describing import possibly_billed, run_json
    from ctxlab.live.runs import newer_runs_note, stored_runs
    from ctxlab.store.jobs import load_jobs

    found = [run for run in stored_runs(store) if run.job.session_id.startswith(session)]
    if note := newer_runs_note(store):
        tell(note)
    if as_json:
        print_json([run_json(run) for run in found])
        return
    if found:
        columns = ["Id", "Started, UTC", "Session", "Status", "Answers", "Spent", "Run"]
        print_table(
            columns,
            map(_row, found),
            words=["Id", "Started, UTC", "Session", "Status", "Run"],
            optional=["Session", "Started, UTC"],
        )
    else:
        say("No live runs are stored. `ctxlab rerun` and the Live page make them.")
    if any(map(possibly_billed, found)):
        say("* More was possibly billed. `ctxlab runs ID` says how much.")
    for job in load_jobs(store, "kind = 'tune' AND status = 'running'", []) if not session else ():
        say(f"A {job.settings} on the Tune page is {job.status}, at {job.progress:.0%}.")


def _row(run: "LiveRun") -> list[str]:
    from ctxlab.live.describing import possibly_billed, spent

    started, answers = f"{run.job.started:%Y-%m-%d %H:%M}", f"{len(run.answers):,}/{run.header.requests:,}"
    cost = spent(run) + " *" * bool(possibly_billed(run))
    return [run.id, started, run.job.session_id[:16], run.job.status, answers, cost, run.settings.title]


def _show(run: "LiveRun") -> None:
    from ctxlab.live.describing import kept_so_far, possibly_billed, run_problem, run_verdict, spent
    from ctxlab.live.reruns import RerunSettings

    say(f"{run.settings.title} · {run.job.session_id} · {run.settings.model} · {run.job.status}")
    if run.can_resume:
        say(f"{run_problem(run)} {kept_so_far(run)}")
    if note := possibly_billed(run):
        say(note)
    if isinstance(run.settings, RerunSettings):
        print_rerun(run)
        return
    say(f"{run_verdict(run)} Spent: {spent(run)}.")
    for number, answer in enumerate(run.answers.values(), 1):
        say(f"\nAnswer {number:,}:\n{answer.text if answer.counted is None else answer.counted}")
