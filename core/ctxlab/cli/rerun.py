"""`ctxlab rerun`: sends a replayed window to a model."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ctxlab.cli.options import (
    Db,
    Json,
    Log,
    PresetOrFile,
    Settings,
    ThreadId,
    find_session,
    find_thread,
    open_store,
    option,
    store_for,
)
from ctxlab.cli.terminal import plain, print_json, print_table, say, tell
from ctxlab.errors import CtxlabError
from ctxlab.private_files import write_private
from ctxlab.text import counted, money, size

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ctxlab.live.reruns import Attempt, Rerun
    from ctxlab.live.runs import Run
    from ctxlab.model import Block

MAX_ARGUMENT_CHARACTERS = 48


def rerun(
    log: Log,
    turn: Annotated[int, option("--turn", "N", "The turn to rerun.", min=1)],
    preset_or_file: PresetOrFile = "as-logged",
    settings: Settings = None,
    thread_id: ThreadId = None,
    last: Annotated[int | None, option("--to", "N", "Rerun every turn up to this one.", min=1)] = None,
    samples: Annotated[int, option("--samples", "N", "Answers for each turn.", min=1, max=100)] = 1,
    control: Annotated[bool, option("--control", None, "Also rerun the window as logged.")] = False,
    without: Annotated[list[int] | None, option("--without", "BLOCK", "Leave a block out, by id.")] = None,
    system: Annotated[Path | None, option("--system", "FILE", "The real system prompt.")] = None,
    tools: Annotated[Path | None, option("--tools", "FILE", "The real tool schemas, as JSON.")] = None,
    summarise: Annotated[bool, option("--summarise", None, "First write the missing summaries.")] = False,
    model: Annotated[str | None, option("--model", "M", "Default: the logged Claude model.")] = None,
    base_url: Annotated[str, option("--base-url", "URL", "Default: ANTHROPIC_BASE_URL, or Anthropic.")] = "",
    key_env: Annotated[str, option("--key-env", "NAME", "The variable with this server's key.")] = "",
    max_tokens: Annotated[int | None, option("--max-tokens", "N", "The longest answer.", min=1)] = None,
    cap: Annotated[float, option("--cap", "DOLLARS", "Stop before spending more.", min=0)] = 5.0,
    cap_tokens: Annotated[int, option("--cap-tokens", "N", "The cap if unpriced.", min=0)] = 1_000_000,
    timeout: Annotated[float, option("--timeout", "SECONDS", "The longest silence.", min=0.01)] = 120,
    export: Annotated[str, option("--export", "FILE", "Write the request, send nothing. - prints it.")] = "",
    yes: Annotated[bool, option("--yes", None, "Send without asking.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Send a turn's window under a policy to a model, and compare the answer with the log's."""
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.live.client import Caller
    from ctxlab.live.cost_estimate import Cap, CostEstimate
    from ctxlab.live.endpoint import default_model, find_endpoint
    from ctxlab.live.reruns import HandEdits, Rerun, Windows, parse_tools
    from ctxlab.live.runs import Run
    from ctxlab.live.summaries import Summarising, replay_with
    from ctxlab.prices.notes import ModelUse, price_notes
    from ctxlab.replay import Replayer
    from ctxlab.store.summaries import written_summaries

    if export and summarise:
        raise CtxlabError(
            "--export sends nothing, so it cannot write summaries. It uses those that are stored."
        )
    policy = load_policy(preset_or_file, settings or ())
    store = open_store(db) if summarise else store_for(db, log)  # summaries are stored
    session, prices = find_session(store, log), store.prices()
    thread, turns = find_thread(session, thread_id), range(turn, (last or turn) + 1)
    if not turns or turns[-1] > len(thread.turns):
        raise CtxlabError(f"Choose turns from 1 to {len(thread.turns):,}, with --to not before --turn.")
    model = model or policy.model or default_model(thread.turn(turn).model)
    replayer = Replayer(session, prices)
    outcome, _ = replay_with(replayer, policy, written_summaries(store, session.id))
    supplied = _read(system) if system else None, parse_tools(_read(tools)) if tools else ()
    edits = HandEdits(frozenset(without or ()))
    windows = Windows(thread, replayer.baseline, outcome, model, max_tokens, *supplied, edits)
    if absent := edits.off - {it.block.id for number in turns for it in windows.assembled(number)}:
        raise CtxlabError(f"Block {min(absent)} is not in the window.")
    plan = Rerun(windows, turns, samples, control)
    for note in windows.request(turn).notes:
        tell(note)
    if control:
        tell(windows.control_note(turn))
    if export:
        _export(plan, export)
        return

    if key_env and not os.environ.get(key_env):
        # Not quoted: it may be a key, given by mistake.
        raise CtxlabError("The variable that --key-env names is not set.")
    endpoint = find_endpoint(base_url, os.environ.get(key_env, ""), key_env)
    if not endpoint.can_send:
        lacking = endpoint.withheld or "ANTHROPIC_API_KEY is not set."
        raise CtxlabError(f"{lacking} Name a key with --key-env, or see the request with --export -.")
    summaries = (
        Summarising(replayer, policy, store, model, until=(thread.id, turns[-1])) if summarise else None
    )
    caller = Caller(endpoint, prices.tariff(model, None), Cap(cap, cap_tokens), timeout)
    quote = CostEstimate.of([*(summaries.calls() if summaries else ()), *plan.calls()], caller.tariff)
    for name, value in quote.terms(endpoint, model, caller.cap).items():
        tell(f"{name + ':':<10}{value}")
    for caution in (*endpoint.cautions, *quote.cautions(caller.cap, prices.limits(model).input)):
        tell(caution)
    if not yes:
        _confirm()

    if summaries:
        written = Run(summaries, caller).finish()
        tell(f"Summaries written: {len(written.results):,}.")
        caller.halted = written.problem
        outcome, _ = replay_with(replayer, policy, summaries.cached())
        plan = replace(plan, windows=replace(windows, outcome=outcome))
    if sys.stderr.isatty():
        caller.on_text = lambda piece: print(plain(piece), end="", file=sys.stderr, flush=True)
    run = Run(plan, caller).finish()
    if as_json:
        notes = price_notes(prices, [ModelUse(model, needs_window=True)])
        print_json(_as_json(plan, run) | {"price_notes": [vars(note) for note in notes]})
    else:
        _print(plan, run)
    failures = (it.answer.failure.message for it in run.results if it.answer.failure)
    if problems := dict.fromkeys(filter(None, (*failures, run.problem))):
        raise CtxlabError("\n".join(problems))


def _read(path: Path) -> str:
    return path.expanduser().read_text(encoding="utf-8-sig", errors="replace")


def _export(plan: "Rerun", target: str) -> None:
    requests = [request.params for _, _, request in plan.requests()]
    text = json.dumps(requests[0] if len(requests) == 1 else requests, indent=2)
    if target == "-":
        print(text)
    else:
        write_private(Path(target).expanduser(), f"{text}\n".encode())
        tell(f"Wrote {counted(len(requests), 'request')} to {target}. Nothing was sent.")


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise CtxlabError("Nothing was sent: there is no terminal to ask on. Add --yes to send.")
    print("Send? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CtxlabError("Nothing was sent.")


def _said(blocks: "Sequence[Block]") -> dict[str, Any]:
    from ctxlab.live.comparing import calls_in

    text = "\n".join(block.text for block in blocks if block.kind == "assistant")
    return {"text": text, "tool_calls": [call._asdict() for call in calls_in(blocks)]}


def _as_json(plan: "Rerun", run: "Run[Attempt]") -> dict[str, Any]:
    from msgspec.structs import asdict

    from ctxlab.live.reruns import verdict

    thread = plan.windows.thread
    logged = [
        {"turn": it, "model": thread.turn(it).model, **_said(plan.windows.logged_answer(it))}
        for it in plan.turns
    ]
    attempts = [
        {
            "turn": it.turn,
            "window": it.arm,
            "sample": it.sample,
            "model": plan.model,
            **_said(it.answer.blocks),
        }
        | {"agreement": it.agreement, "failure": it.answer.failure and it.answer.failure.kind}
        | {"usage": it.answer.usage and asdict(it.answer.usage), "cost_usd": it.answer.cost}
        for it in run.results
    ]
    return {
        "logged": logged[0],
        "rerun": attempts[0] if attempts else None,
        "turns": [
            {"logged": it, "reruns": [a for a in attempts if a["turn"] == it["turn"]]} for it in logged
        ],
        "verdict": verdict(run.results),
        "cost_usd": run.caller.spent,
        "stopped": run.problem or None,
    }


def _print(plan: "Rerun", run: "Run[Attempt]") -> None:
    from ctxlab.live.comparing import arguments
    from ctxlab.live.reruns import verdict

    if not any(it.answer.blocks or not it.answer.failure for it in run.results):
        return
    if sys.stderr.isatty():
        tell("\n")
    say(f"{verdict(run.results)} Spent: {money(run.caller.spent)}.")
    first, logged = run.results[0], plan.windows.logged_answer(plan.turns[0])
    for title, blocks in (("Logged", logged), ("Rerun", first.answer.blocks)):
        say(f"\n{title}, turn {first.turn:,}:")
        for block in blocks:
            if block.kind != "thinking":
                say(f"{block.tool} {block.text}".strip())
    if first.agreement and (compared := arguments(logged, first.answer.blocks)):
        say()
        rows = [
            (
                it.tool,
                it.name,
                *(_short(value) for value in (it.logged, it.rerun)),
                "yes" if it.is_same else "no",
            )
            for it in compared
        ]
        columns = ["Tool", "Argument", "Logged", "Rerun", "Same"]
        print_table(columns, rows, words=columns)
    if len(run.results) > 1:
        say()
        columns = ["Turn", "Window", "Sample", "Prompt", "Cost", "Against the log"]
        print_table(columns, map(_row, run.results), words=["Window", "Against the log"])


def _short(value: str | None) -> str:
    value = "(absent)" if value is None else value
    return value if len(value) <= MAX_ARGUMENT_CHARACTERS else f"{value[: MAX_ARGUMENT_CHARACTERS - 1]}…"


def _row(attempt: "Attempt") -> list[object]:
    answer = attempt.answer
    prompt = size(answer.usage.prompt) if answer.usage else ""
    return [attempt.turn, attempt.arm, attempt.sample, prompt, money(answer.cost), attempt.outcome]
