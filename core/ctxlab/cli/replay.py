"""`ctxlab replay`, `fidelity` and `presets`: what a policy would do, and how far to trust that."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctxlab.cli.options import Db, Json, Log, PresetOrFile, Settings, ThreadId, open_log, replay_stored
from ctxlab.cli.recorded import print_recorded, recorded_json
from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.model import COMPONENTS
from ctxlab.text import counted, money, percent, size

if TYPE_CHECKING:
    from ctxlab.assembler.policy import Policy
    from ctxlab.prices.notes import PriceNote
    from ctxlab.replay.results import ThreadResult, TurnResult


def replay(
    log: Log,
    preset_or_file: PresetOrFile = "as-logged",
    settings: Settings = None,
    thread_id: ThreadId = None,
    every_turn: Annotated[bool, typer.Option("--turns", help="Add a row for each turn.")] = False,
    every_miss: Annotated[bool, typer.Option("--misses", help="Add a row for each missing value.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Replay a session under a policy, and compare it with the log."""
    from ctxlab.assembler.policy_files import load_policy, policy_data
    from ctxlab.explain import verdicts
    from ctxlab.explain.hindsight import hindsight_notes
    from ctxlab.explain.policy_warnings import idle_rules, undone, unknown_tools
    from ctxlab.live.summaries import in_use
    from ctxlab.prices.comparison import agent_total
    from ctxlab.replay.fidelity import output_stubs
    from ctxlab.replay.recorded import compare_windows
    from ctxlab.replay.savings import break_even_turns

    policy = load_policy(preset_or_file, settings or ())
    store, session, thread = open_log(db, log, thread_id)
    replayer, outcome, written = replay_stored(store, session, policy)
    before, after = replayer.baseline.totals, outcome.totals
    turns = [turn for turn in outcome.turns(thread.id) if not turn.inherited]
    misses = _misses_json(outcome.holding(thread.id))
    recorded = compare_windows(thread)
    stated = agent_total(session, replayer.prices)
    notes = list(dict.fromkeys([*replayer.baseline.price_notes, *outcome.price_notes]))
    cautions = [
        *verdicts.warnings(before, after),
        *unknown_tools(session, policy),
        *undone(session, policy),
        *(f"{rule}: {why}" for rule, why in idle_rules(session, outcome).items()),
        *hindsight_notes(replayer, outcome),
        *map(_with_advice, notes),
        *in_use(written),
        *verdicts.caveats(session, replayer.prices),
    ]
    if not as_json:  # the answer comes before its cautions
        if thread.policy:
            print_recorded(recorded, thread, every_turn)
        say("Replaying that recording: " * bool(thread.policy) + verdicts.verdict(before, after))
    for caution in cautions:
        tell(caution)
    if as_json:
        print_json(
            {
                "session": session.id,
                "thread": thread.id,
                "estimated": session.estimated,
                "policy": policy_data(policy),
                "verdict": verdicts.verdict(before, after),
                "warnings": cautions,
                "baseline": before.as_json() | {"break_even_turns": break_even_turns(before, before)},
                "result": after.as_json() | {"break_even_turns": break_even_turns(before, after)},
                "price_notes": notes,
                "agent_total": stated,
                "output_stubs": output_stubs(session.threads, replayer.prices),
                "turns": [_turn_json(turn, policy) for turn in turns],
                "missed": misses,
                "recorded": recorded and recorded_json(recorded, thread),
            }
        )
        return
    say()
    logged, replayed = verdicts.figures(before), verdicts.figures(after)
    heading = ["", "Estimated" if session.estimated else "Logged", "Simulated"]
    print_table(heading, [(name, logged[name], replayed[name]) for name in logged], words=[""])
    if stated:
        say(f"\n{stated.sentence}")
    say(f"\n{verdicts.ASSUMPTION} {verdicts.BASELINE} {verdicts.CACHE_SETTINGS}")
    if every_turn and turns:
        _print_turns(turns)
    if every_miss and misses:
        _print_misses(misses)


def _with_advice(note: "PriceNote") -> str:
    if note.kind == "unpriced" and not note.model:
        return "The log names no model. Choose one with `--set model=NAME`."
    return note.text + " Give its prices with `ctxlab price`." * note.is_correctable


def _print_turns(turns: Sequence["TurnResult"]) -> None:
    used = [name for name in COMPONENTS if any(turn.assembly.components[name] for turn in turns)]
    rows = (
        (
            turn.number,
            size(turn.assembly.tokens),
            *(size(turn.assembly.components[name]) for name in used),
            money(turn.cost_usd, at_least=bool(turn.unpriced_calls)),
            ", ".join(turn.assembly.over_budget),
        )
        for turn in turns
    )
    say()
    print_table(["turn", "prompt", *used, "cost", "over budget"], rows)


def _print_misses(misses: Sequence[dict[str, Any]]) -> None:
    rows = (
        (
            *(miss[key] for key in ("entered_on", "removed_on", "used_on", "rule")),
            "name only" if miss["name_only"] else "nothing",
            "re-fetchable" if miss["refetchable"] else "gone",
            miss["value"],
        )
        for miss in misses
    )
    say()
    words = ["by", "left", "then", "value"]
    print_table(["came in", "removed", "used", *words], rows, words=words)


def _misses_json(result: "ThreadResult") -> list[dict[str, Any]]:
    entered_on = result.thread.first_turns()

    def logged(index: int) -> int:
        return result.turns[index - 1].number

    return [
        {
            "value": miss.need.value,
            "thread": result.turns[miss.need.turn - 1].thread,
            "entered_on": logged(entered_on[miss.need.origin]),
            "removed_on": logged(miss.removed_on),
            "used_on": logged(miss.need.turn),
            "action": miss.edit.action,
            "rule": str(miss.edit.reason),
            "refetchable": miss.source is not None,
            "name_only": miss.name_only,
            "edited_line": miss.need.is_edited_line,
            "maybe_summarised": miss.maybe_summarised,
        }
        for miss in result.misses
        if not miss.need.in_prose
    ]


def _turn_json(turn: "TurnResult", policy: "Policy") -> dict[str, Any]:
    assembly, budget = turn.assembly, policy.budget
    used = budget.used(assembly.components) if budget else {}
    return {
        "turn": turn.number,
        "prompt_tokens": assembly.tokens,
        "components": assembly.components,
        "over_budget": bool(assembly.over_budget),
        "infeasible": turn.is_infeasible,
        "budget": {name: {"used": used[name], "limit": budget.limits[name]} for name in used if budget},
        "cache_read_tokens": turn.usage.cache_read,
        "cache_write_tokens": turn.usage.cache_write,
        "cost_usd": turn.cost_usd,
        "side_cost_usd": turn.side_cost_usd,
        "unpriced_calls": turn.unpriced_calls,
        "input_limit": turn.limit,
    }


def fidelity(log: Log, thread_id: ThreadId = None, db: Db = None, as_json: Json = False) -> None:
    """Compare the simulator's tokens and cost with a log's real usage."""
    from ctxlab.prices.notes import model_uses, price_notes
    from ctxlab.replay import fidelity as measures

    store, session, thread = open_log(db, log, thread_id)
    prices = store.prices().for_session(session)
    found, notes = measures.fidelity(thread, prices), price_notes(prices, model_uses([thread]))
    for note in notes:
        tell(note.text)
    if as_json:
        print_json(asdict(found) | {"price_notes": notes})
        return
    growth = f"median over {found.growth_turns:,} turns of the second half, calibrated on the first"
    cost = f"{money(found.predicted_input_cost_usd)} predicted, {money(found.input_cost_usd)} billed"
    errors = percent(found.growth_error), percent(found.input_cost_error)
    rows = [
        ("Prompt growth", errors[0], growth if found.growth_turns else "too few billed turns"),
        ("Input cost", errors[1], cost if found.input_cost_usd else "no usage or no price"),
    ]
    print_table(["", "Error", "Basis"], rows, words=["", "Basis"])
    if found.unexplained_breaks:
        breaks, cost = counted(found.unexplained_breaks, "turn"), money(found.unexplained_break_cost_usd)
        say(f"\nThe cache broke on {breaks} where the provider's rules predict a hit, which cost {cost}.")
        say("A what-if charges such breaks on both sides. `ctxlab audit` gives their causes.")


def presets(
    name: Annotated[str | None, typer.Argument(help="Print this preset as a policy file.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the preset policies, or print one."""
    from ctxlab.assembler import policy_files

    if name:
        policy = policy_files.load_policy(name)
        print_json(policy_files.policy_data(policy)) if as_json else say(policy_files.policy_toml(policy))
    elif as_json:
        print_json(policy_files.presets())
    else:
        columns = ["Preset", "What it does"]
        print_table(columns, policy_files.presets().items(), words=columns)
