"""The calls that Claude Code makes for itself, such as for a summary, and logs in a file of their own."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from ctxlab.formats.claude_code.lines import ClaudeLine
from ctxlab.formats.claude_code.records import ClaudeSpan, ModelCall
from ctxlab.json_text import fingerprint
from ctxlab.model import Block
from ctxlab.wire.types import Billing

OWN_CALLS = "model-calls"
"""The agent id that they are logged under."""


class OwnCall(NamedTuple):
    billing: Billing
    time: datetime | None
    key: str
    is_summary: bool = True
    agent_id: str | None = None
    """The sub-agent whose history it was shown. None for the main agent."""
    last_shown: str = ""
    """The uuid of that history's last line."""
    prompt: Sequence[Block] = ()


def own_calls(lines: Sequence[ClaudeLine]) -> Iterator[OwnCall]:
    """Yields the calls. Each is logged as a chain of lines: what was sent, the prompt, and the answer."""
    chains: dict[object, list[ClaudeLine]] = {}
    for line in lines:
        chain = chains[line.uuid] = [*chains.pop(line.parent_uuid, ()), line]
        match chain[0].detail, line.detail:
            case ModelCall(sent=sent, source=source), ModelCall(came=came) if sent and came and came.usage:
                shown = sent.origin.runs[0] if sent.origin and sent.origin.runs else ClaudeSpan()
                yield OwnCall(
                    came.usage.billing(sent.model),
                    chain[0].timestamp,
                    fingerprint(OWN_CALLS, line.uuid),
                    source == "compact",
                    shown.agent_id,
                    shown.last,
                    [block for link in chain if link.type == "user" for block in link.blocks],
                )
