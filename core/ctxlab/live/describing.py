"""A stored run in words and as JSON, the same on the page and in the terminal."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from ctxlab.live.client import Answer
from ctxlab.live.comparing import calls_in
from ctxlab.live.counting import CountSettings, count_verdict
from ctxlab.live.failures import Failure
from ctxlab.live.playbooks import PlaybookSettings, playbook_verdict
from ctxlab.live.probes import Probe
from ctxlab.live.reruns import Attempt, LoggedTurn, RerunSettings, verdict
from ctxlab.live.runs import LiveRun
from ctxlab.live.usable import finding
from ctxlab.model import Block, Usage
from ctxlab.text import counted, money, size


def run_verdict(run: LiveRun) -> str:
    """Says what a run found."""
    match run.settings:
        case RerunSettings():
            return verdict(run.results)
        case Probe():
            return finding(run.settings, run.results)
        case CountSettings():
            return count_verdict(run.results)
        case PlaybookSettings():
            return playbook_verdict(run.results)
    return f"Summaries written: {len(run.results):,}."


def spent(run: LiveRun) -> str:
    return _amount(run.cost, run.usage)


def possibly_billed(run: LiveRun) -> str:
    """Says what calls without a bill may have cost. Empty if there were none."""
    if not (calls := sum(bool(answer.possible_usage) for answer in run.outcomes)):
        return ""
    amount = _amount(run.possible_cost, run.possible_usage)
    return f"Possibly billed: up to about {amount}, for {counted(calls, 'call')} with no bill."


def answer_cost(answer: Answer) -> str:
    return f"possibly {money(answer.possible_cost)}" if answer.possible_usage else money(answer.cost)


def run_problem(run: LiveRun) -> str:
    """Says why a run ended early. May quote the server."""
    return Failure("interrupted").message if run.job.status == "interrupted" else run.job.problem


def kept_so_far(run: LiveRun) -> str:
    if not run.answers:
        return "No answer was kept."
    return f"Kept so far: {len(run.answers):,} of {counted(run.header.requests, 'answer')}, for {spent(run)}."


def run_json(run: LiveRun) -> dict[str, Any]:
    settings = msgspec.to_builtins(run.settings, str_keys=True)
    is_rerun = isinstance(run.settings, RerunSettings)
    return {
        "id": run.id,
        "kind": settings.pop("type"),
        "session": run.job.session_id,
        "title": run.settings.title,
        "model": run.settings.model,
        "api": run.settings.api,
        "base_url": run.sent_calls[-1].sent.url if run.sent_calls else None,
        "started": run.job.started.isoformat(timespec="seconds"),
        "status": run.job.status,
        "stopped": run_problem(run) or None,
        "verdict": run_verdict(run),
        "planned": run.header.requests,
        "answered": len(run.answers),
        "cost_usd": run.cost,
        "possibly_billed_usd": run.possible_cost,
        "settings": {name: value for name, value in settings.items() if name != "turns" or not is_rerun},
        "logged": [logged_json(turn) for turn in run.settings.turns] if is_rerun else [],
        "answers": [_answer_json(answer) for answer in run.outcomes],
        "results": [_result_json(result, run.settings.model) for result in run.results],
    }


def logged_json(turn: LoggedTurn) -> dict[str, Any]:
    return {"turn": turn.number, "model": turn.model, **_blocks_json(turn.answer)}


def attempt_json(attempt: Attempt, model: str) -> dict[str, Any]:
    about = {"turn": attempt.turn, "window": attempt.arm, "sample": attempt.sample, "model": model}
    return about | {"agreement": attempt.agreement} | _answer_json(attempt.answer)


def _result_json(result: Any, model: str) -> dict[str, Any]:
    if isinstance(result, Attempt):
        return attempt_json(result, model)
    fields = asdict(result)
    answer = _answer_json(fields.pop("answer")) if "answer" in fields else {}
    trial = fields.pop("trial")._asdict() if "trial" in fields else {}
    return {**trial, **msgspec.to_builtins(fields), **answer}


def _answer_json(answer: Answer) -> dict[str, Any]:
    return _blocks_json(answer.blocks) | {
        "failure": answer.failure and answer.failure.kind,
        "usage": answer.usage and asdict(answer.usage),
        "cost_usd": answer.cost,
        "possibly_billed_usd": answer.possible_cost,
    }


def _blocks_json(blocks: Sequence[Block]) -> dict[str, Any]:
    return {"text": Answer(tuple(blocks)).text, "tool_calls": [call._asdict() for call in calls_in(blocks)]}


def _amount(cost: float | None, usage: Usage) -> str:
    return f"{size(usage.prompt + usage.output)} tokens, unpriced" if cost is None else money(cost)
