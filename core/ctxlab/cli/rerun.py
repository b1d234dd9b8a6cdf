"""`ctxlab rerun`: sends a replayed window to a model."""

import json
from dataclasses import replace
from functools import partial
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
    optional_store,
    replay_stored,
    store_for,
)
from ctxlab.cli.sending import (
    BaseUrl,
    CapDollars,
    CapTokens,
    KeyEnv,
    Timeout,
    Yes,
    confirm,
    endpoint_from,
    finish,
    make_runner,
    raise_problems,
)
from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.errors import CtxlabError
from ctxlab.names import tool_name
from ctxlab.paths import expanded
from ctxlab.private_files import write_private
from ctxlab.text import clipped, counted, money, size

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ctxlab.live.reruns import Attempt, Rerun
    from ctxlab.live.runs import LiveRun
    from ctxlab.store import Store

MAX_ARGUMENT_CHARACTERS = 48
OPENAI_FLAG = "--api openai-responses"
API_HELP = "anthropic, openai-responses or openai-chat. Default: anthropic, if that can be sent."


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
    model: Annotated[str | None, option("--model", "M", "Default: the logged one, or Claude.")] = None,
    api_name: Annotated[str, option("--api", "API", API_HELP)] = "",
    base_url: BaseUrl = "",
    key_env: KeyEnv = "",
    max_tokens: Annotated[int | None, option("--max-tokens", "N", "The longest answer.", min=1)] = None,
    cap: CapDollars = 5.0,
    cap_tokens: CapTokens = 1_000_000,
    timeout: Timeout = 120,
    export: Annotated[str, option("--export", "FILE", "Write the request, send nothing. - prints it.")] = "",
    yes: Yes = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Send a turn's window under a policy to a model, and compare the answer with the log's."""
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.live.cost_estimate import CostEstimate
    from ctxlab.live.endpoint import default_api, default_model
    from ctxlab.live.reruns import Rerun
    from ctxlab.live.runs import LiveRun
    from ctxlab.live.summaries import Summarising, replay_with
    from ctxlab.live.windows import HandEdits, Windows, parse_tools
    from ctxlab.prices.notes import ModelUse, price_notes
    from ctxlab.providers import OPENAI_NAME
    from ctxlab.wire.protocols import ANTHROPIC, api_named

    if export and summarise:
        raise CtxlabError(
            "--export sends nothing, so it cannot write summaries. It uses those that are stored."
        )
    policy, api = load_policy(preset_or_file, settings or ()), api_named(api_name) if api_name else None
    if summarise:
        store = open_store(db)
    elif log.startswith("sample-") and not export:
        store = optional_store(db, creates=True)
    else:
        store = store_for(db, log, saves=not export)
    session, prices = find_session(store, log), store.prices()
    thread, turns = find_thread(session, thread_id), range(turn, (last or turn) + 1)
    if not turns or turns[-1] > len(thread.turns):
        raise CtxlabError(f"Choose turns from 1 to {len(thread.turns):,}, with --to not before --turn.")
    logged, model = thread.turn(turn).model, model or policy.model or ""
    if not api:
        api = ANTHROPIC if export else default_api(logged, model, partial(endpoint_from, base_url, key_env))
        if api is ANTHROPIC and OPENAI_NAME.search(model or logged):
            tell(f"The request is in {api.title}. For {model or logged} in OpenAI's API, add {OPENAI_FLAG}.")
    model = model or default_model(logged, api)
    replayer, outcome, _ = replay_stored(store, session, policy)
    supplied = _read(system) if system else None, parse_tools(_read(tools)) if tools else ()
    edits = HandEdits(frozenset(without or ()))
    windows = Windows(thread, replayer.baseline, outcome, model, max_tokens, *supplied, edits, api)
    if absent := edits.off - {entry.block.id for number in turns for entry in windows.assembled(number)}:
        raise CtxlabError(f"Block {min(absent)} is not in the window.")
    plan = Rerun(windows, turns, samples, control)
    for note in windows.request(turn).notes:
        tell(note)
    if control:
        tell(windows.control_note(turn))
    if export:
        _export(plan, export)
        return

    runner = make_runner(prices, model, api, base_url, key_env, cap, cap_tokens, timeout)
    summaries = Summarising(replayer, policy, store, model, until=(thread.id, turns[-1]), api=api)
    summary_calls = summaries.calls() if summarise else []
    calls, is_priced = plan.calls(), bool(runner.pricing)
    run = LiveRun.new(session, plan.settings, len(calls), is_priced)
    if not store.database.path:
        tell("This run will not be stored.")
    confirm(runner, run, CostEstimate.of([*summary_calls, *calls], runner.pricing), prices, yes)

    earlier = []
    if summarise:
        writing = LiveRun.new(session, summaries.settings, len(summary_calls), is_priced)
        earlier.append(writing := finish(runner, store, writing, summaries))
        tell(f"Summaries written: {len(writing.results):,}.")
        outcome, _ = replay_with(replayer, policy, summaries.cached())
        plan = replace(plan, windows=replace(windows, outcome=outcome))
    if not any(writing.can_resume for writing in earlier):
        run = finish(runner, store, LiveRun.new(session, plan.settings, len(calls), is_priced), plan, earlier)
    if as_json:
        notes = price_notes(prices, [ModelUse(model, needs_window=True)])
        print_json(_as_json(run, earlier, store) | {"price_notes": notes})
    else:
        print_rerun(run, earlier)
    raise_problems(store, *earlier, run)


def _read(path: Path) -> str:
    return expanded(path).read_text(encoding="utf-8-sig", errors="replace")


def _export(plan: "Rerun", target: str) -> None:
    requests = [request.params for _, _, request in plan.requests()]
    text = json.dumps(requests[0] if len(requests) == 1 else requests, indent=2)
    if target == "-":
        print(text)
    else:
        write_private(expanded(target), f"{text}\n".encode())
        tell(f"Wrote {counted(len(requests), 'request')} to {target}. Nothing was sent.")


def _as_json(run: "LiveRun", earlier: "Sequence[LiveRun]", store: "Store") -> dict[str, Any]:
    from ctxlab.live.describing import run_json
    from ctxlab.replay.results import total

    described, runs = run_json(run), [*earlier, run]
    logged, attempts = described["logged"], described["results"]
    return {
        "run": run.id if store.database.path and not run.is_running else None,
        "logged": logged[0],
        "rerun": attempts[0] if attempts else None,
        "turns": [
            {"logged": turn, "reruns": [attempt for attempt in attempts if attempt["turn"] == turn["turn"]]}
            for turn in logged
        ],
        "verdict": described["verdict"],
        "cost_usd": total(other.cost for other in runs),
        "possibly_billed_usd": total(other.possible_cost for other in runs),
        "stopped": next((other.job.problem for other in runs if other.job.problem), None),
    }


def print_rerun(run: "LiveRun", earlier: "Sequence[LiveRun]" = ()) -> None:
    from ctxlab.live.comparing import arguments
    from ctxlab.live.reruns import verdict
    from ctxlab.replay.results import total

    if not any(attempt.answer.blocks or not attempt.answer.failure for attempt in run.results):
        return
    say(f"{verdict(run.results)} Spent: {money(total(other.cost for other in (*earlier, run)))}.")
    first, logged = run.results[0], run.settings.turns[0].answer
    for title, blocks in (("Logged", logged), ("Rerun", first.answer.blocks)):
        say(f"\n{title}, turn {first.turn:,}:")
        for block in blocks:
            if block.kind != "thinking":
                say(f"{tool_name(block.tool)} {block.text}".strip())
    if first.agreement and (compared := arguments(logged, first.answer.blocks)):
        say()
        rows = [
            (
                tool_name(argument.tool),
                argument.name,
                *map(_short, (argument.logged, argument.rerun)),
                "yes" if argument.is_same else "no",
            )
            for argument in compared
        ]
        columns = ["Tool", "Argument", "Logged", "Rerun", "Same"]
        print_table(columns, rows, words=columns)
    if len(run.results) > 1:
        say()
        columns = ["Turn", "Window", "Sample", "Prompt", "Cost", "Against the log"]
        print_table(columns, map(_row, run.results), words=["Window", "Against the log"])


def _short(value: str | None) -> str:
    return "(absent)" if value is None else clipped(value, MAX_ARGUMENT_CHARACTERS)


def _row(attempt: "Attempt") -> list[object]:
    from ctxlab.live.describing import answer_cost

    answer = attempt.answer
    prompt = size(answer.usage.prompt) if answer.usage else ""
    return [attempt.turn, attempt.arm, attempt.sample, prompt, answer_cost(answer), attempt.outcome]
