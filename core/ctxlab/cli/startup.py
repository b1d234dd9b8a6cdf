"""`ctxlab startup`: what the prompt holds before the conversation."""

from dataclasses import asdict

from ctxlab.cli.options import Db, Json, Log, ThreadId, find_session, find_thread, store_for
from ctxlab.cli.terminal import print_json, print_table, say, tell


def startup(log: Log, thread_id: ThreadId = None, db: Db = None, as_json: Json = False) -> None:
    """Break the start-up overhead down by MCP server, skill and instruction file."""
    from ctxlab.audit.startup import KIND_NAMES, METHOD, startup_items, startup_summary
    from ctxlab.explain import verdicts
    from ctxlab.replay import Replayer
    from ctxlab.replay.fidelity import output_stubs

    store = store_for(db, log)
    session, prices = find_session(store, log), store.prices()
    thread = find_thread(session, thread_id)
    items = startup_items(replayer := Replayer(session, prices), thread)
    for caveat in verdicts.caveats(session, output_stubs(session.threads, replayer.prices)):
        tell(caveat)
    notes = replayer.baseline.price_notes
    for note in notes:
        tell(note.text)
    if as_json:
        about = {"session": session.id, "thread": thread.id, "price_notes": [asdict(note) for note in notes]}
        print_json(about | {"items": [asdict(item) for item in items]})
        return
    say(f"{startup_summary(items)}\n")
    rows = [
        (
            KIND_NAMES[item.kind],
            item.name,
            f"{item.turn:,}",
            f"{item.tokens:,}",
            item.use_in_words,
            "unpriced" if item.saving_usd is None else f"${item.saving_usd:,.4f}",
        )
        for item in items
    ]
    columns = ["Kind", "Name", "From turn", "Tokens", "Used", "Saving if left out"]
    print_table(columns, rows, words=["Kind", "Used", "Name"])
    say(f"\n{METHOD}")
