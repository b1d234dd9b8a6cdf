"""Harbor's Agent Trajectory Interchange Format."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ctxlab.builder import main_first
from ctxlab.formats.atif.history import AtifHistory
from ctxlab.formats.atif.steps import PART_OF_RUN, AgentExtra, AtifStep, FinalMetrics, Trajectory
from ctxlab.formats.charges import grand_total, known_cost
from ctxlab.formats.copies import document, grouped
from ctxlab.formats.privacy import without_secrets
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Place, Report
from ctxlab.formats.source import Source, content_id
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Role, Session, StatedTotal, Thread
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import field

UNIQUE_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{12}")
FILE_REFERENCE = re.compile(rb'"(?:continued_trajectory_ref|trajectory_path)"\s*:\s*"([\w./-]+)"')


class AtifFile(NamedTuple):
    trajectory: Trajectory
    steps: list[AtifStep]
    embedded: bool
    final_metrics: FinalMetrics | None


class AtifLaunch(NamedTuple):
    role: Role = "subagent"
    parent: str = "main"
    launched_by: str = ""


class Atif(Reader):
    name = "atif"
    version = 3

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return {"schema_version", "agent", "steps"} <= head[0].keys()

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        for line, value in records:
            if trajectory := Place(path, line, report).parse(value, Trajectory):
                yield Source.of(f"atif-{_run_id(trajectory)}", path, [Record(line, without_secrets(value))])

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        documents = (document(copies, Trajectory, report) for copies in grouped(sources, _file_identity))
        files = [file for place, trajectory in documents for file in _files(trajectory, place)]
        agent = (run := RunFiles(session_id, files, report)).first.trajectory.agent
        extra = agent.extra or AgentExtra()
        project = extra.cwd or min(extra.cwds or [""], key=len)
        return Session(
            session_id,
            self.name,
            run.threads(),
            agent=agent.name,
            project=project,
            stated=_stated(files),
            labels=labels_from(branch=extra.branch, version=agent.version),
        )

    def companions(self, path: Path, session_id: str) -> Iterable[Path]:
        """Returns the files that a trajectory names, but only those in its own folder."""
        names = {Path(name.decode()).name for name in FILE_REFERENCE.findall(path.read_bytes())}
        return [other for other in sorted(path.parent.iterdir()) if other.name in names] if names else []


class RunFiles:
    """The files of one run, sorted into threads."""

    def __init__(self, session_id: str, files: list[AtifFile], report: Report) -> None:
        self._session_id, self._report = session_id, report
        self._histories: dict[str, AtifHistory] = {}
        self._launches: dict[str, AtifLaunch] = {}
        self._briefs: dict[str, AtifLaunch] = {}
        referenced = {
            reference.trajectory_id or reference.session_id
            for file in files
            for step in file.steps
            for result in step.results
            for reference in result.subagent_trajectory_ref or ()
        }

        def rank(file: AtifFile) -> tuple[bool, int, str]:
            run = file.trajectory
            helps = file.embedded or run.summarises or (run.trajectory_id or "") in referenced
            return helps, run.continuation, as_text(file.steps[0].timestamp) if file.steps else ""

        self.first, *_ = files = sorted(files, key=rank)
        for number, file in enumerate(files, 1):
            name = file.trajectory.trajectory_id or file.trajectory.session_id
            if file is self.first or (file.trajectory.continuation and not rank(file)[0]):
                name = "main"
            elif not name or name in self._histories or name == self.first.trajectory.session_id:
                name = f"trajectory-{number}"
            if file.trajectory.summarises:
                self._launches.setdefault(name, AtifLaunch("summariser"))
            self._take(file, name)

    def threads(self) -> tuple[Thread, ...]:
        threads = []
        for name, history in self._histories.items():
            history.apply_compaction()
            if name == "main":
                threads.append(history.builder.build(name))
            elif history.builder.turns:
                launch = self._launches.get(name) or self._briefs.get(history.opening) or AtifLaunch()
                threads.append(history.builder.build(name, **launch._asdict()))
        return main_first(threads)

    def _take(self, file: AtifFile, name: str) -> None:
        billed = any(step.metrics for step in file.steps)
        if name in self._histories:
            self._histories[name].start_continuation()
        self._histories.setdefault(name, AtifHistory(file.trajectory.agent, self._session_id, billed))
        for step in file.steps:
            owner = step.sidechain or name
            if owner not in self._histories:
                self._histories[owner] = AtifHistory(file.trajectory.agent, self._session_id, billed)
            self._histories[owner].take(step, self._report)
            self._note_launches(step, owner)

    def _note_launches(self, step: AtifStep, owner: str) -> None:
        role: Role = "summariser" if step.replaces_context else "subagent"
        for result in step.results:
            for reference in result.subagent_trajectory_ref or ():
                launch = AtifLaunch(role, owner, result.source_call_id or "")
                self._launches[reference.trajectory_id or reference.session_id or ""] = launch
        for call in step.tool_calls or ():
            if brief := as_text(field(call.arguments, "prompt")):
                self._briefs[brief] = AtifLaunch("subagent", owner, call.tool_call_id or "")


def _stated(files: Sequence[AtifFile]) -> tuple[StatedTotal, ...]:
    """Returns the run's totals: the largest of any file, as each includes earlier files and helpers."""
    totals = (file.final_metrics.stated() for file in files if file.final_metrics)
    total = max(totals, key=lambda total: total.usage.prompt if total.usage else 0, default=StatedTotal())
    costs = (known_cost(step.metrics.cost_usd) or 0 for file in files for step in file.steps if step.metrics)
    return grand_total(total.usage, total.cost_usd or known_cost(sum(costs)))


def _run_id(trajectory: Trajectory) -> str:
    """Returns the run's stated id or, where that is not unique, a hash of the conversation's opening."""
    stated = PART_OF_RUN.sub("", trajectory.session_id or "")
    if UNIQUE_ID.search(stated):
        return stated
    opening = []
    for step in trajectory.steps:
        if isinstance(step, dict):
            opening.append(step.get("message"))
            if step.get("source") != "system":
                break
    return content_id(stated, trajectory.agent.name, trajectory.agent.model_name, opening)


def _file_identity(trajectory: dict[str, Any]) -> str:
    """Returns a key that is equal for the copies of one file: its ids and its first call."""
    steps = (step for step in trajectory["steps"] if isinstance(step, dict))
    calls = (step for step in steps if step.get("source") == "agent" and not step.get("is_copied_context"))
    first = next(calls, {})
    ids = trajectory.get("session_id"), trajectory.get("trajectory_id")
    return fingerprint(ids, [first.get(key) for key in ("timestamp", "message", "tool_calls")])


def _files(trajectory: Trajectory, place: Place, embedded: bool = False) -> Iterator[AtifFile]:
    totals = place.parse(trajectory.final_metrics or {}, FinalMetrics, "final_metrics")
    yield AtifFile(trajectory, place.each(trajectory.steps, AtifStep, "steps"), embedded, totals)
    for inner in place.each(trajectory.subagent_trajectories, Trajectory, "subagent_trajectories"):
        yield from _files(inner, place, embedded=True)
