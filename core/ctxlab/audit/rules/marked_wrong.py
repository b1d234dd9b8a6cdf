"""Finds where values from the blocks that the user marked as wrong were repeated."""

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import DraftFinding, Rule
from ctxlab.audit.tracing import spread
from ctxlab.audit.wording import listed
from ctxlab.text import counted


def find(context: AuditContext) -> DraftFinding | None:
    repeats = [repeat for block in context.wrong for repeat in spread(context.result, block)]
    if not repeats:
        return None
    repeats.sort(key=lambda repeat: repeat.turn)
    impacts = context.billed_once(repeat.turn for repeat in repeats)
    found = [
        Occurrence(repeat.turn, repeat.block, listed(repeat.values), *impact, text=repeat.values[0])
        for repeat, impact in zip(repeats, impacts, strict=True)
    ]
    marked = [block for block in context.wrong if 0 <= block < len(context.thread.blocks)]
    return DraftFinding(
        summary=f"Values from the {'block' if len(marked) == 1 else 'blocks'} that you marked were repeated "
        f"on {counted(len({repeat.turn for repeat in found}), 'turn')}, from turn {found[0].turn:,} to "
        f"{found[-1].turn:,}.",
        detail=f"Repeated: {listed(value for repeat in repeats for value in repeat.values)}.",
        evidence="Literal values that the block brought in, found again in the model's answers, thinking and "
        "calls, or in a summary. A paraphrase is not seen, and not every value in a wrong block is wrong.",
        advice="Check what those turns did, then state the correction or rewind to before the block entered.",
        stake="billed for the turns that repeated it",
        occurrences=found,
        blocks=marked,
    )


RULE = Rule("marked-wrong", "What you marked as wrong spread", "quality", find)
