"""Where the blocks that the user marked as wrong have spread."""

from ctxlab.audit.case import Case
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import Draft, Rule
from ctxlab.audit.tracing import spread
from ctxlab.audit.wording import listed
from ctxlab.text import counted


def find(case: Case) -> Draft | None:
    repeats = sorted(
        (it for block in case.wrong for it in spread(case.result, block)), key=lambda it: it.turn
    )
    if not repeats:
        return None
    found = [
        Occurrence(it.turn, it.block, listed(it.values), *stake, text=it.values[0])
        for it, stake in zip(repeats, case.billed_once(it.turn for it in repeats), strict=True)
    ]
    marked = [it for it in case.wrong if 0 <= it < len(case.thread.blocks)]
    return Draft(
        summary=f"Values from the {'block' if len(marked) == 1 else 'blocks'} that you marked were repeated "
        f"on {counted(len({it.turn for it in found}), 'turn')}, from turn {found[0].turn:,} to "
        f"{found[-1].turn:,}.",
        detail=f"Repeated: {listed(value for it in repeats for value in it.values)}.",
        evidence="Literal values that the block brought in, found again in the model's answers, thinking and "
        "calls, or in a summary. A paraphrase is not seen, and not every value in a wrong block is wrong.",
        advice="Check what those turns did, then state the correction or rewind to before the block entered.",
        stake="billed for the turns that repeated it",
        occurrences=found,
        lead=found[0],
        blocks=marked,
    )


RULE = Rule("marked-wrong", "What you marked as wrong spread", "quality", find)
