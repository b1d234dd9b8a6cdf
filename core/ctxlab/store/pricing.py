"""Prices the stored turns in SQL, with the prices that a replay of each session would use."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import msgspec

from ctxlab.model import StatedTotal, Usage
from ctxlab.prices import Prices, Rates
from ctxlab.prices.book import billed_as
from ctxlab.store.database import Connection

USAGE = Usage.__struct_fields__
TERMS = "session_id, model, tier, day, side_model"
TERM_TYPES = "sessions VARCHAR[], model VARCHAR, tier VARCHAR, day DATE, side_model VARCHAR"
STATING = "FROM sessions WHERE stated::VARCHAR != '[]'"

# One row for each turn's own pass, and one for each of its side calls.
CALLS = f"""
CREATE OR REPLACE TEMP VIEW calls AS
WITH dated AS (SELECT *, coalesce(time::DATE, DATE '0001-01-01') AS day FROM turns)
SELECT session_id, thread, number, inherited, usage_source, model, tier, day, '' AS side_model,
    false AS is_side, prompt_tokens, {", ".join(f"{name}_tokens" for name in USAGE)}, extra_usage
FROM dated
UNION ALL SELECT session_id, thread, number, inherited, usage_source, model,
    if(side.purpose = 'other', '', tier), day, side.model,
    true, side.usage.input + side.usage.cache_write + side.usage.cache_read,
    {", ".join(f"side.usage.{name}" for name in USAGE)}, NULL
FROM (SELECT *, unnest(side_calls) AS side FROM dated)
"""
BILLED_MODEL = "if(side_model = '', model, side_model)"

# Sessions share their rates, except those whose logs may state prices of their own.
SHARED_TERMS = f"""
SELECT list(session_id), model, tier, day, side_model FROM (SELECT DISTINCT {TERMS} FROM calls)
GROUP BY model, tier, day, side_model, if(session_id IN (SELECT id {STATING}), session_id, NULL)
"""

RATES = f"""
CREATE OR REPLACE TEMP TABLE rates AS SELECT unnest(sessions) AS session_id, * EXCLUDE (sessions) FROM (
    SELECT unnest(?::JSON::STRUCT(
        {TERM_TYPES}, above BIGINT, up_to BIGINT, fees MAP(VARCHAR, DOUBLE),
        {", ".join(f"{name} DOUBLE" for name in Rates.__dataclass_fields__)}
    )[], max_depth := 2)
)
"""

# `Rates.cost` and `Prices.side_costs` in SQL. A cost is NULL where it is unknown.
PRICED = f"""
CREATE OR REPLACE TEMP VIEW priced_calls AS
SELECT *, fresh_usd + cached_usd + output_usd AS cost_usd FROM (
    SELECT calls.*, fees,
        (input_tokens * rates.input + (cache_write_tokens - cache_write_1h_tokens) * rates.cache_write
            + cache_write_1h_tokens * rates.cache_write_1h) / 1e6 AS fresh_usd,
        cache_read_tokens * rates.cache_read / 1e6 AS cached_usd,
        (output_tokens * rates.output + coalesce(
            extra_usage.input * rates.input + extra_usage.cache_read * rates.cache_read
            + (extra_usage.cache_write - extra_usage.cache_write_1h) * rates.cache_write
            + extra_usage.cache_write_1h * rates.cache_write_1h + extra_usage.output * rates.output, 0
        )) / 1e6 AS output_usd
    FROM calls LEFT JOIN rates
        ON {" AND ".join(f"rates.{term} = calls.{term}" for term in TERMS.split(", "))}
        AND prompt_tokens > above AND prompt_tokens <= up_to
    WHERE NOT inherited
);

CREATE OR REPLACE TEMP VIEW priced_tools AS
SELECT session_id, thread, number, usage_source, model, tier,
    used.tool, used.uses * fees[used.tool] AS cost_usd
FROM (SELECT session_id, thread, number, unnest(server_tools) AS used FROM turns)
JOIN priced_calls USING (session_id, thread, number)
WHERE NOT is_side AND used.uses > 0;

CREATE OR REPLACE TEMP VIEW priced_turns AS
WITH sides AS (
    SELECT session_id, thread, number, sum(cost_usd) AS side_usd, count(*) - count(cost_usd) AS unpriced,
        sum(prompt_tokens) AS side_prompt_tokens, sum(output_tokens) AS side_output_tokens
    FROM (
        SELECT session_id, thread, number, cost_usd, prompt_tokens, output_tokens
        FROM priced_calls WHERE is_side
        UNION ALL SELECT session_id, thread, number, cost_usd, 0, 0 FROM priced_tools
    ) GROUP BY ALL
)
SELECT session_id, thread, number, usage_source, COLUMNS('_tokens$'), fresh_usd, cached_usd, output_usd,
    (own.cost_usd IS NULL)::INTEGER + coalesce(unpriced, 0) AS unpriced_calls,
    nullif(coalesce(own.cost_usd, 0) + coalesce(side_usd, 0), if(unpriced_calls > 0, 0, NULL)) AS cost_usd,
    usage_source = 'simulated'
        AND bool_or(usage_source != 'simulated') OVER (PARTITION BY session_id) AS is_guess
FROM priced_calls AS own LEFT JOIN sides USING (session_id, thread, number)
WHERE NOT is_side
"""

IS_LOGGED = "is_side OR usage_source != 'simulated'"
USED = f"""
SELECT session_id, {BILLED_MODEL},
    {", ".join(f"sum(if({IS_LOGGED}, {name}_tokens, 0))::BIGINT" for name in USAGE)}
FROM calls WHERE session_id IN (SELECT id {STATING}) GROUP BY ALL
"""


class StatedSession(NamedTuple):
    """A session whose agent reports its own totals."""

    totals: list[StatedTotal]
    prices: Prices


def create_priced_views(connection: Connection, prices: Prices) -> dict[str, StatedSession]:
    """Creates `priced_calls`, `priced_tools` and `priced_turns`, which leave out inherited turns."""
    connection.execute(CALLS)
    stating = _stated_sessions(connection, prices)
    rows = [
        row
        for ids, *terms in connection.execute(SHARED_TERMS).fetchall()
        for row in _rate_rows(stating[ids[0]].prices if ids[0] in stating else prices, ids, *terms)
    ]
    connection.execute(RATES, [msgspec.json.encode(rows).decode()])
    connection.execute(PRICED)
    return stating


def _stated_sessions(connection: Connection, prices: Prices) -> dict[str, StatedSession]:
    used: dict[str, dict[str, Usage]] = defaultdict(dict)
    for session, model, *tokens in connection.execute(USED).fetchall():
        used[session][model] = Usage(*tokens)
    found = {}
    for session, stated in connection.execute(f"SELECT id, stated {STATING}").fetchall():
        if totals := msgspec.json.decode(stated, type=list[StatedTotal]):
            found[session] = StatedSession(totals, prices.with_stated(totals, used[session]))
    return found


def _rate_rows(
    prices: Prices, sessions: list[str], model: str, tier: str, day: date, side_model: str
) -> Iterator[dict[str, Any]]:
    billed_model, billed_tier = billed_as(model, tier, side_model)
    if pricing := prices.pricing(billed_model, None if day == date.min else day, billed_tier):
        terms = {"sessions": sessions, "model": model, "tier": tier, "day": day, "side_model": side_model}
        ends = [start for start, _ in pricing.tiers[1:]] + [2**62]
        for (start, rates), end in zip(pricing.tiers, ends, strict=True):
            yield terms | {"above": start or -1, "up_to": end, "fees": pricing.fees} | vars(rates)
