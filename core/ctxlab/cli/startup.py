"""`ctxlab startup`: what the prompt holds before the conversation."""

from ctxlab.cli.options import Db, Json, Log, ThreadId, open_log, tell_caveats
from ctxlab.cli.terminal import print_json, print_table, say


def startup(log: Log, thread_id: ThreadId = None, db: Db = None, as_json: Json = False) -> None:
    """Break the start-up overhead down by MCP server, skill and instruction file."""
    from ctxlab.audit.startup import KIND_NAMES, METHOD, startup_items, startup_summary
    from ctxlab.replay import Replayer

    store, session, thread = open_log(db, log, thread_id)
    replayer = Replayer(session, store.prices())
    items = startup_items(replayer, thread)
    tell_caveats(replayer)
    if as_json:
        about = {"session": session.id, "thread": thread.id}
        print_json(about | {"price_notes": replayer.baseline.price_notes, "items": items})
        return
    say(f"{startup_summary(items)}\n")
    unknown = "unknown" if session.lacks("content") else "unpriced"
    rows = [
        (
            KIND_NAMES[item.kind],
            item.shown_name,
            f"{item.turn:,}",
            f"{item.tokens:,}",
            item.use_in_words,
            unknown if item.saving_usd is None else f"${item.saving_usd:,.4f}",
        )
        for item in items
    ]
    columns = ["Kind", "Name", "From turn", "Tokens", "Used", "Saving if left out"]
    print_table(columns, rows, words=["Kind", "Used", "Name"], optional=["From turn"])
    say(f"\n{METHOD}")
