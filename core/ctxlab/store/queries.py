"""Totals over many sessions, each billed call counted once."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial

from ctxlab.model import Gap, Missing, Usage
from ctxlab.names import agent_name
from ctxlab.prices import Prices
from ctxlab.prices.book import billed_as
from ctxlab.prices.comparison import AgentTotal, LogFacts, ModelBill, compared
from ctxlab.prices.notes import ModelUse, PriceNote, price_notes
from ctxlab.store.gaps import decoded_gaps
from ctxlab.store.owners import RECORDED_CALLS
from ctxlab.store.pricing import BILLED_MODEL, USAGE, create_priced_views
from ctxlab.store.rows import IN_LIST, decoded_labels, rows_of
from ctxlab.store.store import Store

SUMMARIES = f"""
WITH totals AS (
    SELECT session_id, count(*) AS turns,
        sum(COLUMNS('^(input|cache_write|cache_read|output|prompt)_tokens$')) FILTER (NOT is_guess),
        max(prompt_tokens) FILTER (role != 'summariser') AS peak_prompt_tokens,
        sum(COLUMNS('^side_.*_tokens$')) FILTER (NOT is_guess),
        round(coalesce(sum(cost_usd) FILTER (NOT is_guess), 0), 8) AS known_usd,
        sum(unpriced_calls) AS unpriced_calls,
        bool_or(usage_source != 'logged') AS estimated,
        count(*) FILTER (is_guess) AS guessed_turns,
        sum(prompt_tokens) FILTER (is_guess) AS guessed_prompt_tokens,
        round(sum(cost_usd) FILTER (is_guess), 8) AS guessed_cost_usd
    FROM priced_turns JOIN (SELECT session_id, thread, role FROM threads) USING (session_id, thread)
    GROUP BY session_id
), named AS (
    SELECT session_id, list_sort(list(DISTINCT name) FILTER (name != '')) AS models
    FROM (SELECT session_id, {BILLED_MODEL} AS name FROM calls WHERE NOT inherited) GROUP BY session_id
), cuts AS (
    SELECT session_id, sum(compactions) AS compactions FROM turns WHERE NOT inherited GROUP BY session_id
), agents AS (
    SELECT session_id, count(*) FILTER (role != 'summariser') AS threads, sum(late_compactions) AS late
    FROM threads GROUP BY session_id
), recorded AS (
    SELECT session_id, arg_max(recorded_as, (thread = 0, number)) AS recorded_as
    FROM ({RECORDED_CALLS}) GROUP BY session_id
)
SELECT id, format, title, agent, project, scripted, started, threads,
    coalesce(COLUMNS('^turns$|^(input|cache_write|cache_read|output|prompt|peak_prompt)_tokens$'), 0)::BIGINT,
    (coalesce(compactions, 0) + late)::BIGINT AS compactions,
    if(unpriced_calls > 0 AND known_usd = 0, NULL, coalesce(known_usd, 0)) AS cost_usd,
    coalesce(estimated, false) AS estimated, coalesce(models, []) AS models, sparkline,
    coalesce(unpriced_calls > 0 AND known_usd > 0, false) AS cost_is_partial,
    coalesce(COLUMNS('^(unpriced_calls|side_.*_tokens|guessed_turns|guessed_prompt_tokens)$'), 0)::BIGINT,
    coalesce(guessed_cost_usd, 0) AS guessed_cost_usd,
    proxied, gaps, session_labels.labels, coalesce(recorded_as, '') AS recorded_as
FROM sessions JOIN agents ON agents.session_id = id
LEFT JOIN totals USING (session_id) LEFT JOIN named USING (session_id) LEFT JOIN cuts USING (session_id)
LEFT JOIN recorded USING (session_id) JOIN session_labels USING (session_id)
ORDER BY started DESC NULLS LAST, id
"""

USES = """
SELECT session_id, model, tier, '', '', coalesce(window_limit, 0) = 0 FROM turns WHERE NOT inherited
UNION SELECT session_id, model, tier, side_model, '', false FROM calls WHERE is_side AND NOT inherited
UNION SELECT session_id, model, tier, '', tool, false FROM priced_tools
"""

MODEL_BILLS = f"""
SELECT session_id, name, coalesce(sum(cost_usd), 0), coalesce(sum(fees_usd), 0),
    coalesce(sum(COLUMNS('_tokens$')), 0)::BIGINT
FROM (
    SELECT session_id, usage_source, {BILLED_MODEL} AS name, cost_usd,
        {", ".join(f"{name}_tokens + coalesce(extra_usage.{name}, 0) AS {name}_tokens" for name in USAGE)}
    FROM priced_calls
    UNION ALL BY NAME SELECT session_id, usage_source, model AS name, cost_usd AS fees_usd FROM priced_tools
) WHERE usage_source != 'simulated' AND session_id {IN_LIST} GROUP BY session_id, name
"""

LOG_FACTS = f"""
SELECT session_id, count(*) FILTER (inherited),
    count(*) FILTER (usage_source = 'simulated' AND NOT inherited),
    sum(if(role = 'summariser' AND usage_source != 'simulated' AND NOT inherited, prompt_tokens, 0))::BIGINT
FROM turns JOIN threads USING (session_id, thread) WHERE session_id {IN_LIST} GROUP BY session_id
"""


@dataclass(frozen=True)
class Summary:
    """A session as logged, over all its threads. Without logged usage, the figures are `estimated`."""

    id: str
    format: str
    title: str
    agent: str
    project: str
    scripted: bool
    started: datetime | None
    threads: int
    turns: int
    input_tokens: int
    cache_write_tokens: int
    cache_read_tokens: int
    output_tokens: int
    prompt_tokens: int
    peak_prompt_tokens: int
    compactions: int
    cost_usd: float | None
    """The known part, with side calls and fees. None if no part is known."""
    estimated: bool
    models: list[str]
    sparkline: list[int]
    cost_is_partial: bool
    unpriced_calls: int
    side_prompt_tokens: int
    side_output_tokens: int
    """Of side calls, which are in none of the counts above."""
    guessed_turns: int
    guessed_prompt_tokens: int
    guessed_cost_usd: float
    """Of turns without usage among turns that have it. These are in neither the tokens nor the cost above."""
    price_notes: list[PriceNote]
    agent_total: AgentTotal | None
    proxied: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    recorded_as: str = ""
    """For a client's own log, the id of the proxy's recording that owns some or all of its calls."""
    gaps: tuple[Gap, ...] = ()

    def lacks(self, *missing: Missing) -> bool:
        """Whether the log lacks any of these."""
        return any(gap.missing in missing for gap in self.gaps)

    @property
    def is_duplicate(self) -> bool:
        """Whether it is a client's log that adds nothing to the proxy's recording. Lists leave it out."""
        return bool(self.recorded_as) and not self.turns

    @property
    def agent_name(self) -> str:
        return agent_name(self.agent, "proxy" if self.proxied else self.format)

    @property
    def source(self) -> str:
        """The agent's name, marked if the proxy recorded the session."""
        return self.agent_name + " (proxy)" * bool(self.proxied and self.agent)

    @property
    def label_text(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.labels.items())

    @property
    def is_approximate(self) -> bool:
        """Whether the tokens and cost are themselves estimates."""
        return self.estimated and not self.guessed_turns


def summaries(store: Store, prices: Prices) -> list[Summary]:
    """Returns a summary of each stored session, newest first."""
    uses: dict[str, set[ModelUse]] = defaultdict(set)
    bills: dict[str, dict[str, ModelBill]] = defaultdict(dict)
    with store.database.reading() as connection:
        stating = create_priced_views(connection, prices)
        rows = rows_of(connection, SUMMARIES)
        for session, model, tier, side_model, tool, needs_window in connection.execute(USES).fetchall():
            uses[session].add(ModelUse(*billed_as(model, tier, side_model), tool, needs_window))
        chosen = [list(stating)]
        for session, model, cost, fees, *tokens in connection.execute(MODEL_BILLS, chosen).fetchall():
            bills[session][model] = ModelBill(Usage(*tokens), cost, fees)
        facts = {key: LogFacts(*counts) for key, *counts in connection.execute(LOG_FACTS, chosen).fetchall()}
    usual_notes = cache(partial(price_notes, prices))  # most sessions use the same few models
    for row in rows:
        session = row["id"]
        row["labels"], row["gaps"] = decoded_labels(row["labels"]), decoded_gaps(row["gaps"])
        if session in stating:
            stated, own_prices = stating[session]
            row["price_notes"] = price_notes(own_prices, uses[session])
            row["agent_total"] = compared(stated, bills[session], own_prices, facts.get(session, LogFacts()))
        else:
            row["price_notes"], row["agent_total"] = usual_notes(frozenset(uses[session])), None
    return [Summary(**row) for row in rows]
