"""A pi session's tree of entries as a thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder, add_side_calls
from ctxlab.formats.charges import Charge
from ctxlab.formats.pi.entries import PiEntry, PiMessage, PiTokens, content_blocks, message_blocks
from ctxlab.formats.pi.prompt import Prompt
from ctxlab.formats.report import Report
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, SideCall, Usage
from ctxlab.wire.blocks import moment, text_blocks

NOT_CONTEXT = ("thinking_level_change", "label", "custom")
INTACT_PREFIX = 0.9
"""A call that reads this share of the last prompt from the cache began as the last one did."""


@dataclass
class Node:
    entry: PiEntry
    parent: "Node | None" = None
    mark: Mark = field(default_factory=Mark)
    prompt: Prompt = field(default_factory=Prompt)
    leading: Prompt = field(default_factory=Prompt)
    """The prompt at the top of the window. It lags behind `prompt` where changes are sent as messages."""
    has_pending_edits: bool = False
    """Edits come in runs, so they are applied together at the next reply."""
    blocks: list[Block] = field(default_factory=list)
    """What the entry adds to the conversation. For an edit, what it puts in its target's place."""

    def child(self, entry: PiEntry) -> "Node":
        return Node(entry, self, self.mark, self.prompt, self.leading, self.has_pending_edits)


class Tree:
    """Builds the thread. Only earlier entries can be parents, so a cycle or a lost line reads as a list."""

    def __init__(self, entries: Sequence[PiEntry], report: Report) -> None:
        self.builder = ThreadBuilder()
        self.title = self.project = self._model = ""
        self.charges: list[Charge] = []
        self._report = report
        self._created: datetime | None = None
        self._nodes: dict[str | None, Node] = {}
        self._side_calls: list[SideCall] = []
        self._has_usage = any(entry.billed for entry in entries)
        last = None
        for entry, next_usage in zip(entries, _next_usages(entries), strict=True):
            if entry.type == "session":
                self.project, self._created = entry.cwd, moment(entry.timestamp)
            elif not (entry.id and entry.id in self._nodes):
                parent = None if entry.parent_id is None else self._nodes.get(entry.parent_id, last)
                last = parent.child(entry) if parent else Node(entry)
                self.builder.mark = last.mark
                self._apply(last, next_usage)
                last.mark, self._nodes[entry.id] = self.builder.mark, last
        self._bill_side_calls()

    def _apply(self, node: Node, next_usage: Usage | None) -> None:
        entry, message = node.entry, node.entry.message
        match entry.type:
            case "message" if message and message.role == "assistant":
                self._reply(node, message)
            case "message" if message and message.role == "system":
                self._change_prompt(node, message, next_usage)
            case "message" if message:
                self._say(node, message_blocks(message, self._report))
                self._side_call(entry, f"tool:{message.tool_name}", message.usage)
            case "custom_message":
                self._say(node, content_blocks(entry.content, "injected"))
            case "branch_summary":
                self._bill_summary(entry, [])
                self._say(node, text_blocks("summary", entry.summary))
            case "compaction":
                self._compact(node)
            case "context_edit":
                self._edit(node)
            case "usage":
                self._side_call(entry, entry.model, entry.usage)
            case "session_info":
                self.title = entry.name or ""
            case "model_change":
                self._model = entry.model_id
            case other if other not in NOT_CONTEXT:
                self._report.unknown(other)

    def _say(self, node: Node, blocks: list[Block]) -> None:
        node.blocks = blocks
        self.builder.add(*blocks)

    def _reply(self, node: Node, message: PiMessage) -> None:
        if node.has_pending_edits:
            self.builder.restate(self._context(node))
            node.has_pending_edits = False
        output, usage = content_blocks(message.content, "assistant"), node.entry.billed
        self._model = message.response_model or message.model or self._model
        if usage or not (self._has_usage or message.failed):
            time = moment(message.timestamp) or moment(node.entry.timestamp)
            key = _call_key(message.response_id, time, usage=usage, output=output)
            facts = self._call(node.entry, usage, message.usage)
            self.builder.turn(output, time, call_key=key, reply_id=message.response_id or "", **facts)
            self._bill_side_calls()
            if message.failed:
                self.builder.discard_output()
            else:
                node.blocks = output
        elif not message.failed:
            self._say(node, output)

    def _change_prompt(self, node: Node, message: PiMessage, next_usage: Usage | None) -> None:
        """Applies a prompt change: as a message if the next call's cache held, else as a new prompt."""
        node.prompt = node.prompt.patched(message)
        last = self.builder.turns[node.mark.parent - 1].usage if node.mark.parent else None
        if last and next_usage and next_usage.cache_read >= INTACT_PREFIX * last.prompt:
            self._say(node, Prompt().patched(message).blocks())
        else:
            node.leading = node.prompt
            self.builder.restate(self._context(node))

    def _compact(self, node: Node) -> None:
        entry = node.entry
        self._bill_summary(entry, self._context(node.parent)[1:] if node.parent else [])
        if entry.system_message:
            node.prompt = Prompt().patched(entry.system_message)
        node.leading = node.prompt
        self.builder.restate(self._context(node), "compaction")

    def _edit(self, node: Node) -> None:
        """Replaces or omits an earlier message, on this branch alone."""
        if not (target := self._nodes.get(node.entry.target_id)) or not target.blocks:
            return
        if replacement := node.entry.replacement:
            message = replace(target.entry.message or PiMessage("custom"), content=replacement.content)
            node.blocks = message_blocks(message, self._report)
        node.has_pending_edits = True

    def _context(self, leaf: Node) -> list[list[Block]]:
        """Returns what a call after `leaf` is sent: the prompt first, then the last summary, if any."""
        path, node = [], leaf
        while node.entry.type != "compaction" and node.parent:
            path.append(node)
            node = node.parent
        opening: list[list[Block]] = []
        if node.entry.type == "compaction":
            tail = [message_blocks(message, self._report) for message in node.entry.retained_tail or ()]
            opening = [[Block("summary", node.entry.summary)], *tail]
            path += [] if tail else _kept_by(node)
        else:
            path.append(node)
        path.reverse()
        edits = {step.entry.target_id: step.blocks for step in path if step.entry.type == "context_edit"}
        messages = [
            edits.get(step.entry.id or "", step.blocks)
            for step in path
            if step.entry.type != "context_edit"
            and (step.entry.role != "system" or step.leading is leaf.leading)
        ]
        return [leaf.leading.blocks(), *opening, *messages]

    def _bill_summary(self, entry: PiEntry, shown: list[list[Block]]) -> None:
        if entry.usage and (usage := entry.usage.normalised()).prompt:
            time, output = moment(entry.timestamp), text_blocks("assistant", entry.summary)
            key = _call_key(time, usage=usage, output=output)
            self.builder.summarise(
                shown, output, time=time, call_key=key, **self._call(entry, usage, entry.usage)
            )

    def _call(self, entry: PiEntry, usage: Usage | None, tokens: PiTokens | None) -> dict[str, Any]:
        """Notes a call's charge, and returns its turn's fields."""
        if usage and tokens:
            self.charges.append(tokens.charge(self._model))
        return {"usage": usage, "model": self._model, "copied": self._is_copied(entry)}

    def _side_call(self, entry: PiEntry, model: str, tokens: PiTokens | None) -> None:
        """Bills a call outside the conversation: one that keeps the cache warm, or that a tool made."""
        if not tokens or (usage := tokens.normalised()) == Usage():
            return
        self.charges.append(tokens.charge(model))
        self._side_calls.append(SideCall("other", model, usage))
        # A fork's own call waits for the fork's first turn, since a copied turn counts in another session.
        if self.builder.turns and self.builder.turns[-1].copied == self._is_copied(entry):
            self._bill_side_calls()

    def _bill_side_calls(self) -> None:
        if self._side_calls and self.builder.turns:
            add_side_calls(self.builder, self._side_calls)
            self._side_calls = []

    def _is_copied(self, entry: PiEntry) -> bool:
        """Whether a fork copied the entry from its parent. Such entries are older than the header."""
        time = moment(entry.timestamp)
        return bool(time and self._created and time < self._created)


def _call_key(*identity: object, usage: Usage | None, output: list[Block]) -> str:
    """Makes a call's key. It leaves out long-lived writes, to equal those that version 1 stored."""
    return fingerprint("pi", *identity, usage and replace(usage, cache_write_1h=0), output)


def _kept_by(compaction: Node) -> list[Node]:
    """Returns the entries before a compaction that stay in the window, last first."""
    kept, node = [], compaction
    while node.entry.id != compaction.entry.first_kept_entry_id:
        if not node.parent:
            return []
        node = node.parent
        kept.append(node)
    return kept


def _next_usages(entries: Sequence[PiEntry]) -> list[Usage | None]:
    """Returns, for each entry, the usage of the first call from there on."""
    usages: list[Usage | None] = [None]
    for entry in reversed(entries):
        usages.append(entry.billed or usages[-1])
    return usages[:0:-1]
