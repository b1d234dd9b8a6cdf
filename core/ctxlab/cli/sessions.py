"""`ctxlab sessions`: lists the stored sessions."""

from dataclasses import asdict

from ctxlab.cli.options import Db, Json, open_store
from ctxlab.cli.terminal import print_json, print_table, say
from ctxlab.text import money, size


def sessions(db: Db = None, as_json: Json = False) -> None:
    """List the stored sessions, as logged."""
    from ctxlab.store.queries import summaries

    store = open_store(db)
    found = summaries(store, store.prices())
    if as_json:
        print_json([{key: value for key, value in asdict(it).items() if key != "sparkline"} for it in found])
    elif not found:
        say("No sessions yet. Add some with `ctxlab import PATH`.")
    else:
        ids = _short_ids([it.id for it in found])
        print_table(
            ["Id", "Format", "Date", "Turns", "Peak", "Cost", "Title"],
            (
                (
                    ids[it.id],
                    it.format,
                    it.started.date() if it.started else "",
                    f"{it.turns:,}",
                    "~" * it.estimated + size(it.peak_prompt_tokens),
                    "~" * (it.estimated and it.cost_usd is not None) + money(it.cost_usd),
                    it.title,
                )
                for it in found
            ),
            words=["Id", "Format", "Title"],
        )
        if any(it.estimated for it in found):
            say("~ The log lacks usage: tokens are estimated and cost is simulated.")


def _short_ids(ids: list[str]) -> dict[str, str]:
    """The shortest starts, of one length, that tell the ids apart."""
    length = next(n for n in range(16, 17 + max(map(len, ids))) if len({it[:n] for it in ids}) == len(ids))
    return {it: it[:length] for it in ids}
