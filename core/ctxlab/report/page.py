"""Gathers what the report shows. The template takes log text from `quotes` and `policy` alone."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined, Template

from ctxlab import palette, text
from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import load_policy, policy_toml, presets
from ctxlab.audit import Audit, Occurrence, audit
from ctxlab.audit.block_costs import Lifetime
from ctxlab.audit.lanes import Lane, lanes
from ctxlab.audit.tracing import costliest_first
from ctxlab.audit.wording import quoted
from ctxlab.explain import verdicts
from ctxlab.explain.hindsight import IN_GENERAL, hindsight_notes
from ctxlab.explain.policy_warnings import idle_rules
from ctxlab.names import agent_name, tool_name
from ctxlab.prices.notes import note_texts
from ctxlab.replay import Replayer
from ctxlab.replay.misses import Miss
from ctxlab.replay.results import Outcome, Replay, TurnResult, total
from ctxlab.report import charts
from ctxlab.report.redaction import redacted_toml

MAX_ROWS = 10


class Quotes(NamedTuple):
    """All that the report takes from the log in words. The lists follow the rows that they belong to."""

    title: str
    about: list[str]
    messages: list[str]
    notes: list[list[str]]
    blocks: list[str]
    lanes: list[str]
    missed: list[str]


def html_report(
    replayer: Replayer,
    policy: Policy,
    *,
    include_text: bool = False,
    usable_window: int | None = None,
    outcome: Outcome | None = None,
) -> str:
    """Returns the report, a page with no script and no outside request. Unless `include_text`, it has nothing
    from the log but numbers: no title, id, path, value, or name of a tool or a model.

    Give the policy's `outcome` if it has real summaries.
    """
    session = replayer.session
    replay = Replay(replayer.baseline, outcome) if outcome else replayer.replay(policy)
    before, after = replay.baseline.totals, replay.result.totals
    audited, children = audit(replayer, usable_window=usable_window), lanes(replayer)
    costliest = costliest_first(replay.baseline.holding(session.main.id), replayer.prices)[:MAX_ROWS]
    models = {turn.model for thread in session.threads for turn in thread.turns}
    hindsight = hindsight_notes(replayer, replay.result)
    style = _resource("report.css")
    return _template().render(
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        quotes=_quotes(replayer, replay, audited, costliest, children) if include_text else None,
        is_what_if=policy != Policy(),
        policy_name=policy_name(policy),
        verdict=verdicts.verdict(before, after),
        warnings=verdicts.warnings(before, after),
        price_notes=note_texts([*replay.baseline.price_notes, *replay.result.price_notes], include_text),
        before=before,
        after=after,
        miss_range=verdicts.miss_range(after),
        figures=[
            (name, was, verdicts.figures(after)[name]) for name, was in verdicts.figures(before).items()
        ],
        basis="Estimated" if session.estimated else "Logged",
        audit=audited,
        occurrences=[_leading(finding.occurrences) for finding in audited.lossless_first],
        costliest=costliest,
        lanes=children,
        misses=_misses(replay.result, session.main.id),
        policy=policy_toml(policy) if include_text else redacted_toml(policy, models),
        idle_rules=idle_rules(session, replay.result),
        assumptions=[
            verdicts.ASSUMPTION,
            verdicts.BASELINE,
            verdicts.CACHE_SETTINGS,
            *(hindsight if include_text or not hindsight else [IN_GENERAL]),  # the notes may name a model
            *verdicts.caveats(session, replayer.prices),
        ],
        chart=_charts(replay, session.main.id, audited),
    )


def policy_name(policy: Policy) -> str:
    """Names a policy by its preset or its techniques, and so with no text from a log."""
    if preset := next((name for name in presets() if load_policy(name) == policy), None):
        return f"the preset {preset}"
    titles = [strategy.title.lower() for strategy in STRATEGIES if getattr(policy, strategy.rule)]
    return f"a custom policy ({', '.join(titles)})" if titles else "a custom policy"


def _leading(occurrences: Sequence[Occurrence]) -> tuple[Occurrence, ...]:
    chosen = sorted(occurrences, key=lambda case: (-(case.cost_usd or 0), -case.tokens))[:MAX_ROWS]
    return tuple(sorted(chosen, key=lambda case: case.turn))


def _misses(outcome: Outcome, thread_id: str) -> list[Miss]:
    return [miss for miss in outcome.holding(thread_id).misses if not miss.need.in_prose][:MAX_ROWS]


def _quotes(
    replayer: Replayer,
    replay: Replay,
    audited: Audit,
    costliest: Sequence[Lifetime],
    children: Sequence[Lane],
) -> Quotes:
    session = replayer.session
    models = dict.fromkeys(turn.model for turn in session.main.turns)
    blocks = (stay.entry.block for stay in costliest)
    about = agent_name(session.agent, session.format), session.project, *models, session.id
    return Quotes(
        title=session.title or session.id,
        about=[fact for fact in about if fact],
        messages=[finding.message for finding in audited.lossless_first],
        notes=[[case.note for case in _leading(finding.occurrences)] for finding in audited.lossless_first],
        blocks=[f"{tool_name(block.tool)} {block.text and quoted(block.text)}".strip() for block in blocks],
        lanes=[lane.title or lane.thread for lane in children],
        missed=[miss.need.value for miss in _misses(replay.result, session.main.id)],
    )


def _charts(replay: Replay, thread_id: str, audited: Audit) -> dict[str, Any] | None:
    logged, replayed = (_own_turns(outcome, thread_id) for outcome in (replay.baseline, replay.result))
    if not logged:
        return None
    peak = max(turn.assembly.tokens for turn in (*logged, *replayed))
    sizes = charts.Axes(logged[0].number, logged[-1].number, peak * 1.05)
    bills = [total(turn.cost_usd for turn in turns) for turns in (logged, replayed)]
    costs = replace(sizes, highest=1.05 * max(bill or 0 for bill in bills))
    result = replay.result.holding(thread_id)
    missed = [result.turns[miss.need.turn - 1] for miss in result.misses if not miss.need.in_prose]
    areas = [charts.stacked_areas(turns, sizes) for turns in (logged, replayed)]
    return {
        "turn_ticks": sizes.turn_ticks(),
        "size_ticks": sizes.value_ticks(text.size, 1),
        "cost_ticks": costs.value_ticks(text.money, 0.01),
        "usable": sizes.y(audited.usable_window) if audited.usable_window <= sizes.highest else None,
        "areas": areas,
        "components": [part for part in palette.COLOURS if any(part in dict(layers) for layers in areas)],
        "findings": sizes.badges([finding.turn for finding in audited.lossless_first]),
        "misses": sizes.marks(turn.number for turn in missed if turn.thread == thread_id),
        "costs": [charts.running_cost(turns, costs) for turns in (logged, replayed)] if all(bills) else None,
    }


def _own_turns(outcome: Outcome, thread_id: str) -> list[TurnResult]:
    return [turn for turn in outcome.turns(thread_id) if not turn.inherited]


def _resource(name: str) -> str:
    return (files("ctxlab.report") / name).read_text(encoding="utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=text.size, money=text.money, counted=text.counted)
    return environment.from_string(_resource("report.html"), {"palette": palette, "frame": charts})
