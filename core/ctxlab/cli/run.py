"""The command that runs an agent behind a proxy of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxlab.cli.options import Db, Labels, Settings, database_path, open_store, option
from ctxlab.cli.proxy import (
    SUMMARY_KEY,
    AppliedPolicy,
    Control,
    Faults,
    Port,
    Upstream,
    proxy_settings,
    running_proxy,
    wait_until,
)
from ctxlab.cli.serve import last_address
from ctxlab.cli.terminal import tell
from ctxlab.errors import CtxlabError
from ctxlab.labels import ARM, CONTROL
from ctxlab.text import counted

if TYPE_CHECKING:
    from ctxlab.model import Session

NOT_FOUND, KILLED = 127, 128
"""Exit codes, as a shell gives them."""


def run(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    port: Port = None,
    upstream: Upstream = None,
    preset_or_file: AppliedPolicy = None,
    settings: Settings = None,
    control: Control = None,
    labels: Labels = None,
    demo: Annotated[
        bool, option("--demo", None, "Run a scripted agent in place of COMMAND, with and without the policy.")
    ] = False,
    db: Db = None,
) -> None:
    """Run an agent, record its model calls, and optionally apply a policy to them."""
    from ctxlab.integrations.launch import set_up
    from ctxlab.integrations.launch.launch import Launch
    from ctxlab.integrations.proxy.upstream import parse_origin

    if demo:
        from ctxlab.cli.run_demo import run_demo

        if command or port or upstream or control or labels:
            raise CtxlabError(
                "--demo runs its own agent in both arms, so it takes a policy and nothing else."
            )
        run_demo(preset_or_file, settings)
        return
    if not command:
        raise typer.BadParameter("Give the agent's command after --, or try --demo.", param_hint="COMMAND")
    origin = parse_origin(upstream, "--upstream") if upstream else None
    chosen = proxy_settings(preset_or_file, settings, control, labels)
    chosen = replace(chosen, project=str(Path.cwd()), launch=str(uuid.uuid4()))
    if not (program := shutil.which(command[0])):
        tell(f"Error: There is no program {command[0]} on PATH.")
        raise typer.Exit(NOT_FOUND)
    faults: list[str] = []  # held back, as the terminal is the command's
    ports = iter([port or 0])  # --port is for the first upstream; any other gets a free one
    status = -signal.SIGINT.value
    with suppress(KeyboardInterrupt):
        with (
            ExitStack() as until_stored,
            running_proxy(chosen, database_path(db), Faults(faults.append)) as proxy,
            tempfile.TemporaryDirectory(prefix="ctxlab-") as folder,
        ):
            launch = Launch(
                [program, *command[1:]],
                {name: value for name, value in os.environ.items() if name != SUMMARY_KEY},
                Path(folder),
                lambda target: proxy.listen(target, next(ports, 0)),
                origin,
            )
            set_up(launch)
            process = subprocess.Popen(launch.command, env=launch.env)
            until_stored.enter_context(_signals_left_to(process))
            status = _status_of(process)
        with suppress(OSError):  # whatever happens, the exit code stays the command's
            for fault in faults:
                tell(fault)
            try:
                tell(_summary(db, list(proxy.sessions.launched), chosen.policy is not None))
            except Exception as error:
                tell(f"ctxlab could not sum up the session: {error}")
    raise typer.Exit(status if status >= 0 else KILLED - status)


def _status_of(process: subprocess.Popen[bytes]) -> int:
    wait_until(lambda: process.poll() is not None)
    return process.returncode


@contextmanager
def _signals_left_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Leaves signals to the command: passes on those that end ctxlab alone, and ignores the terminal's.

    Agents quit at a repeated Ctrl+C, so the first one after the command's end does not stop ctxlab either.
    """
    actions = {"SIGINT": False, "SIGQUIT": False, "SIGTERM": True, "SIGHUP": True}
    passed_on = {getattr(signal, name): passes for name, passes in actions.items() if hasattr(signal, name)}

    def handle(number: int, _: object) -> None:
        if passed_on[number]:
            process.send_signal(number)
        elif process.returncode is not None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            tell("ctxlab is storing the session. Ctrl+C again leaves that for the proxy's next start.")

    previous = {number: signal.signal(number, handle) for number in passed_on}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _summary(db: Path | None, session_ids: list[str], has_policy: bool) -> str:
    """Returns one line: the cost, what the policy did or `recommended` would have, and the session's link."""
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.assembler.proxy_policy import proxy_policy
    from ctxlab.explain import verdicts
    from ctxlab.replay import Replayer
    from ctxlab.replay.results import Totals

    if not session_ids:
        return "ctxlab: no model call was recorded."
    store = open_store(db)
    if not (session_ids := list(filter(store.resolve, session_ids))):
        return "ctxlab: no model call reached the database."
    policy, prices = proxy_policy(load_policy("recommended"))[0], store.prices()
    baselines, results = [], []
    sessions = [store.load(session_id) for session_id in session_ids]
    for session in sessions:
        replayer = Replayer(session, prices)
        baselines.append(replayer.baseline.totals)
        results.append(baselines[-1] if has_policy else replayer.replay(policy).result.totals)
    logged, simulated = Totals.of(baselines), Totals.of(results)
    what = "This session" if len(session_ids) == 1 else f"These {len(session_ids):,} sessions"
    cost = f"{what} cost {verdicts.full_cost(logged)} over {counted(logged.turns, 'turn')}."
    if has_policy:
        change = _what_the_policy_did(sessions)
    else:
        change = f"With `recommended`, simulated: {verdicts.verdict(logged, simulated)}"
    page = f"replay?session={session_ids[0]}" if len(session_ids) == 1 else ""
    return f"ctxlab: {cost} {change} While `ctxlab` runs, see {last_address(database_path(db))}{page}"


def _what_the_policy_did(sessions: "list[Session]") -> str:
    from ctxlab.explain import recordings
    from ctxlab.replay.recorded import compare_windows

    controls = sum(session.labels.get(ARM) == CONTROL for session in sessions)
    if len(sessions) > 1:
        edited = f"The policy edited {sum(session.main.was_edited for session in sessions):,} of them"
        return f"{edited}, and {controls:,} drew the control arm." if controls else f"{edited}."
    if controls:
        return "It drew the control arm, and was only recorded."
    windows = compare_windows(sessions[0].main)
    return recordings.summary(windows) if windows else "The policy made no edit to its main thread."
