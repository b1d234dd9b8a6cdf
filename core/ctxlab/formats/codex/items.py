"""A rollout's items as the model read them: tool output capped, and each text put down to its author."""

import math
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.model import Block, Count
from ctxlab.wire.harness import attributed
from ctxlab.wire.openai.content import content_blocks, message_blocks
from ctxlab.wire.parsing import field

BYTES_PER_TOKEN = 4
# Codex allows a fifth more than a model's stated limit, for the framing around a tool's output.
OUTPUT_ALLOWANCE = 1.2
FAILURE = re.compile(
    r"^(Process exited with code|Exit code:) -?[1-9]"
    r"|\A(Script failed|apply_patch verification failed|aborted|failed to parse function|\w+ failed:)",
    re.MULTILINE,
)
FAILURE_IN_JSON = re.compile(r'"metadata": ?\{"exit_code": ?-?[1-9]')
BASE_INSTRUCTIONS = "base_instructions"
"""The `source` of the system prompt, where the history holds it as a message."""


class OutputCap(Struct):
    """Codex's limit on a tool's output. The log has the whole output, and the model got this much."""

    mode: str = "tokens"
    limit: Count = 10_000

    @property
    def with_allowance(self) -> "OutputCap":
        return replace(self, limit=int(self.limit * OUTPUT_ALLOWANCE))

    def applied(self, output: Any) -> Any:
        """Caps an output. Its parts share the limit in order: one is cut, and later text is left out."""
        if not self.limit or not isinstance(output, str | list):
            return output
        if isinstance(output, str):
            return self._without_middle(output, self.limit)
        room, parts, omitted = self.limit, [], 0
        for part in output:
            text = field(part, "text")
            if not isinstance(text, str):
                parts.append(part)
            elif room > 0:
                parts.append(part | {"text": self._without_middle(text, room)})
                room -= math.ceil(len(text.encode()) / self._unit)
            else:
                omitted += 1
        return [*parts, f"[omitted {omitted} text items ...]"] if omitted else parts

    @property
    def _unit(self) -> int:
        return 1 if self.mode == "bytes" else BYTES_PER_TOKEN

    def _without_middle(self, text: str, limit: int) -> str:
        budget = limit * self._unit
        if len(text) * 4 <= budget or len(data := text.encode()) <= budget:
            return text
        head, tail = (end.decode(errors="ignore") for end in (data[: budget // 2], data[-budget // 2 :]))
        cut = math.ceil((len(data) - budget) / self._unit)
        return f"{head}…{cut} {'chars' if self._unit == 1 else 'tokens'} truncated…{tail}"


class Metadata(Struct):
    """What Codex notes beside an item."""

    fallback_token_limit_override: Count | None = None
    """The cap on this output, with the allowance already in it."""


def item_blocks(item: dict[str, Any], metadata: Metadata | None, policy: OutputCap) -> list[Block] | None:
    """Returns an item's blocks, or None for an unknown type. `policy` applies if the line states no cap."""
    if "output" in item:
        stated = metadata.fallback_token_limit_override if metadata else None
        cap = OutputCap(limit=stated) if stated else policy.with_allowance
        item = item | {"output": cap.applied(item["output"])}
    if (blocks := _labelled_parts(item) or message_blocks(item)) is None:
        return None
    return attributed(_with_outcome(block) if block.kind == "tool_result" else block for block in blocks)


def _labelled_parts(item: dict[str, Any]) -> list[Block]:
    """Reads a message whose parts newer versions label, as in "user.text". Empty if it has no labels."""
    match item:
        case {
            "role": "user" | "developer" as role,
            "content": list(parts),
            "internal_chat_message_metadata_passthrough": {"content_item_kinds": list(labels)},
        } if len(labels) == len(parts):
            return [
                _labelled(block, str(label))
                for part, label in zip(parts, labels, strict=True)
                for block in attributed(content_blocks(part, "user" if role == "user" else "system"))
            ]
    return []


def _labelled(block: Block, label: str) -> Block:
    if label == "model.base_instructions":
        return replace(block, source=BASE_INSTRUCTIONS)
    if block.kind == "user" and "." in label and not label.startswith("user."):
        return replace(block, kind="injected", source=label)
    return block


def _with_outcome(result: Block) -> Block:
    header = result.text[:4000].partition("Output:")[0]
    failed = FAILURE.search(header) or FAILURE_IN_JSON.search(result.text[-120:])
    return replace(result, is_error=bool(failed))
