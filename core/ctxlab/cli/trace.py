"""`ctxlab trace`: where a text entered the window, and where and why it left."""

from typing import Annotated, Any

import typer

from ctxlab.cli.options import (
    Db,
    Json,
    Log,
    PresetOrFile,
    Settings,
    ThreadId,
    open_log,
    replay_stored,
)
from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.errors import CtxlabError


def trace(
    log: Log,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="An id, a path, a few words. Case is ignored.")],
    preset_or_file: PresetOrFile = "as-logged",
    settings: Settings = None,
    thread_id: ThreadId = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show where a text entered the window, and where and why it left."""
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.audit import tracing
    from ctxlab.explain.verdicts import warnings
    from ctxlab.location import holders
    from ctxlab.search import Search

    if not (search := Search(text)).text:
        raise CtxlabError("Give some text to trace.")
    policy = load_policy(preset_or_file, settings or ())
    store, session, thread = open_log(db, log, thread_id)
    replayer, outcome, _ = replay_stored(store, session, policy)
    result = outcome.holding(thread.id)
    for caution in (
        *(gap.message for gap in session.gaps),
        *warnings(replayer.baseline.totals, outcome.totals),
    ):
        tell(caution)
    number = [0, *(turn.number for turn in result.turns)]  # the log's numbers, by the replay's
    stays = [
        {
            "block": sighting.block,
            "kind": sighting.entry.block.kind,
            "entered": number[sighting.entered],
            "left": sighting.left and number[sighting.left],
            "reason": sighting.reason,
            "excerpt": search.snippet(sighting.entry.block.text),
        }
        for sighting in tracing.trace(result, text)
    ]
    absences = [
        {"first": number[gap.first], "last": number[gap.last], "unknown_summary": gap.has_unknown_summary}
        for gap in tracing.absences(result, text)
    ]
    places = {other.id: holders(session.id, other, search) for other in session.agents}
    threads = {other: found[0].turn for other, found in places.items() if found}
    if as_json:
        about = {"session": session.id, "thread": thread.id, "text": search.text}
        first_turns = [{"thread": other, "turn": turn} for other, turn in threads.items()]
        print_json(about | {"stays": stays, "absences": absences, "threads": first_turns})
        return
    if stays:
        _print_stays(stays, absences)
    elif thread.id in threads:
        say(f"That text is in the log on turn {threads[thread.id]:,}, but no window of this thread held it.")
    else:
        say("No window of this thread held that text." + " Try fewer words." * (not threads))
    for other in sorted(threads.keys() - {thread.id}):
        say(f"Another thread has it from turn {threads[other]:,}: add --thread {other}")


def _print_stays(stays: list[dict[str, Any]], absences: list[dict[str, Any]]) -> None:
    opening = f"It came in on turn {stays[0]['entered']:,}"
    if absences:
        say(f"{opening}, and was missing from these windows:")
    elif left := stays[0]["left"]:
        say(f"{opening}. That block left on turn {left:,}, but every later window still held a copy.")
    elif any(stay["left"] for stay in stays):
        say(f"{opening}, and that block stayed to the end. Some later copies left.")
    else:
        say(f"{opening}, and never left.")
    for gap in absences:
        first, last = _turn(gap["first"]), _turn(gap["last"])
        turns = f"turn {first}" if first == last else f"turns {first} to {last}"
        doubt = ", unless a summary whose text is not known kept it" * gap["unknown_summary"]
        say(f"  {turns}{doubt}")
    say("\nThe blocks that held it:")
    rows = [
        (stay["block"], stay["kind"], _turn(stay["entered"]), _turn(stay["left"]), stay["reason"])
        for stay in stays
    ]
    columns = ["Block", "Kind", "Entered", "Left", "What became of it"]
    print_table(columns, rows, words=["Kind", "What became of it"])


def _turn(number: int | None) -> str:
    return f"{number:,}" if number else ""
