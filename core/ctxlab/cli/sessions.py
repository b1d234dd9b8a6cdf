"""`ctxlab sessions`: lists the stored sessions."""

from typing import TYPE_CHECKING

from ctxlab.cli.filters import NO_SESSIONS, with_filters
from ctxlab.cli.options import Db, Demo, Json, demo_store, existing_store, tell_about_store
from ctxlab.cli.terminal import print_json, print_table, say
from ctxlab.filters import Filters
from ctxlab.paths import sample_logs
from ctxlab.text import clipped, counted, money, size

if TYPE_CHECKING:
    from ctxlab.store.queries import Summary

LABELS_WIDTH = 40


@with_filters
def sessions(*, filters: Filters, demo: Demo = False, db: Db = None, as_json: Json = False) -> None:
    """List the stored sessions, as logged."""
    from ctxlab.explain.gaps import gap_warnings
    from ctxlab.prices.notes import note_texts
    from ctxlab.store.queries import summaries

    store = demo_store(sample_logs()) if demo else existing_store(db)
    tell_about_store(store)
    found = filters.apply(stored := summaries(store, store.prices()))
    if as_json:
        listed = (vars(session).items() for session in found)
        print_json([{key: value for key, value in row if key != "sparkline"} for row in listed])
    elif not found:
        say(filters.why_none_pass(stored) if stored else NO_SESSIONS)
    else:
        ids = _short_ids([session.id for session in stored])  # so that other commands accept them
        rows = [_row(session, ids[session.id]) for session in found if not session.is_duplicate]
        if rows:
            columns = [name for name in rows[0] if name != "Labels" or any(row[name] for row in rows)]
            cells = ([row[name] for name in columns] for row in rows)
            print_table(
                columns,
                cells,
                words=["Id", "Agent", "Labels", "Title"],
                optional=["Labels", "Peak", "Turns", "Date"],
            )
        if duplicates := len(found) - len(rows):
            say(f"Not listed: {counted(duplicates, 'client log')} that the proxy recorded in full.")
        if any(session.estimated for session in found):
            say("~ The log lacks usage: tokens are estimated and cost is simulated.")
        for warning in gap_warnings(session.gaps for session in found):
            say(f"! {warning}")
        priced = [session for session in found if session.cost_usd is not None]
        if notes := note_texts(note for session in priced for note in session.price_notes):
            say("\n".join(f"* {note}" for note in notes))
            say("`ctxlab price MODEL --input N --output N` sets a model's prices.")


def _row(session: "Summary", short_id: str) -> dict[str, object]:
    return {
        "Id": short_id,
        "Agent": session.source,
        "Date": session.started.date() if session.started else "",
        "Turns": f"{session.turns:,}",
        "Peak": "~" * session.estimated + size(session.peak_prompt_tokens),
        "Cost": _cost(session),
        "Labels": clipped(session.label_text, LABELS_WIDTH),
        "Title": "! " * bool(session.gaps) + session.title,
    }


def _cost(session: "Summary") -> str:
    if session.cost_usd is None:
        return money(None)
    cost = "~" * session.is_approximate + money(session.cost_usd, session.cost_is_partial)
    if session.guessed_cost_usd:
        cost += f" + ~{money(session.guessed_cost_usd)}"
    return cost + " *" * bool(session.price_notes)


def _short_ids(ids: list[str]) -> dict[str, str]:
    """Shortens the ids to the least common length that tells them apart."""
    lengths = range(16, 17 + max(map(len, ids)))
    length = next(length for length in lengths if len({key[:length] for key in ids}) == len(ids))
    return {key: key[:length] for key in ids}
