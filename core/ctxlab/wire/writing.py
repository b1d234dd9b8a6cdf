"""Writes a window as a request, by patching the request that it came from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from ctxlab.json_text import decoded
from ctxlab.model import Block
from ctxlab.wire.anthropic.cache import AUTOMATIC, Caching, changed_markers
from ctxlab.wire.layout import Layout
from ctxlab.wire.parsing import field
from ctxlab.wire.patching import marked, patched
from ctxlab.wire.protocols import ANTHROPIC
from ctxlab.wire.signatures import ThinkingSignatures
from ctxlab.wire.types import HistoryItem, Json, Message, Part, Request, WrittenRequest


def write(
    request: Request,
    window: Sequence[Block],
    parts: Mapping[int, Part],
    caching: Caching | None = None,
    signatures: ThinkingSignatures | None = None,
) -> WrittenRequest:
    """Returns the request with the window as its content. The request itself is never changed.

    A block with a part in `parts` is sent as that JSON, patched if its text differs. A part of the request
    without a block is removed. Any other block is written anew. All that no block was read from stays.
    """
    caching, signatures = caching or Caching(), signatures or ThinkingSignatures()
    shown = [block for block in window if block.component != "unlogged"]
    is_marked = request.protocol is ANTHROPIC and caching != Caching()
    if not (is_marked or signatures.signed) and _is_unedited(request, shown, parts):
        editable = [block for block in shown if parts[block.id].path is not None]
        return WrittenRequest(request.body, (), editable, request)
    layout = Layout(request, shown, parts, signatures)
    markers = changed_markers(layout, caching) if request.protocol is ANTHROPIC else {}
    return WrittenRequest(_Writer(layout, markers).body(), layout.notes, layout.blocks, request)


def _is_unedited(request: Request, blocks: Sequence[Block], parts: Mapping[int, Part]) -> bool:
    """Whether the blocks are the request's own. It is then sent as it is, even if it is not valid."""
    own = [(part, part.block.text) for part in request.parts]
    return bool(request.messages) and [(parts.get(block.id), block.text) for block in blocks] == own


class _Writer:
    """Writes a layout and its cache markers as the request's body."""

    def __init__(self, layout: Layout, markers: Mapping[int, Json | None]) -> None:
        self.layout, self.markers = layout, markers
        self.request, self.protocol = layout.request, layout.request.protocol

    def body(self) -> Json:
        request, protocol, parts = self.request, self.protocol, self.layout.parts
        body = self._patched(request.head, [block for block in self.layout.head if block.id in parts])
        new = [block for block in self.layout.head if block.id not in parts]
        if tools := self._tools([block for block in new if block.kind == "tool_schema"]):
            body = body | {"tools": [*(body.get("tools") or ()), *tools]}
        history = self._history()
        while self._drop_stranded_thinking(history):
            history = self._history()
        if [id(sent.json) for sent in history] != [id(message.json) for message in request.messages]:
            items = protocol.repaired(history, self.layout.sources, self.layout.repairs)
            body = body | {protocol.history: items}
        if system := [self._part(block) for block in new if block.kind == "system"]:
            body = protocol.with_system(body, system)
        return marked(body, self.markers[AUTOMATIC]) if AUTOMATIC in self.markers else body

    def _drop_stranded_thinking(self, history: list[HistoryItem]) -> int:
        """Drops thinking that has lost the message that must follow it. Returns how many blocks."""
        cut_off = [sent for sent, following in pairwise(history) if following.follows_gap]
        stranded = {sent.source for sent in cut_off if self.protocol.needs_next(sent.json)}
        if not stranded:
            return 0
        return self.layout.drop_thinking(lambda block: self.layout.parts[block.id].message in stranded)

    def _tools(self, schemas: list[Block]) -> list[Json]:
        """Writes new tool definitions. Of several with one name, the last is sent."""
        by_name = {}
        for block in schemas:
            for tool in self.protocol.tools(decoded(block.text), block.tool):
                name = tool.get("name") or field(tool, "function", "name") or block.tool or block.id
                by_name[name] = self._marked(tool, [block])
        return list(by_name.values())

    def _history(self) -> list[HistoryItem]:
        """Writes the messages. One that no edit can reach stays behind the nearest earlier one sent."""
        runs = self._runs()
        last_run = {source: at for at, (source, _) in enumerate(runs)}
        following: dict[int, list[Message]] = defaultdict(list)
        reachable = {part.message for part in self.layout.order}
        unplaced, at = len(reachable - {self.request.head}), -1
        for message in self.request.messages:
            if message in reachable:
                unplaced, at = unplaced - 1, last_run.get(message, at)
            else:  # one that ends the request, such as a call for compaction, still does
                following[at if unplaced else len(runs) - 1].append(message)
        items: list[tuple[Message | None, Json]] = [(message, message.json) for message in following[-1]]
        for at, (source, blocks) in enumerate(runs):
            jsons = [self._patched(source, blocks)] if source else self._new(blocks)
            items += [(source, json) for json in jsons]
            items += [(message, message.json) for message in following[at]]
        neighbours = set(pairwise([None, *self.layout.sources]))
        history: list[HistoryItem] = []
        for source, json in items:
            previous = history[-1].source if history else None
            follows_new = bool(history) and not previous
            history.append(HistoryItem(json, source, follows_new or (previous, source) not in neighbours))
        return history

    def _runs(self) -> list[tuple[Message | None, list[Block]]]:
        """Groups neighbouring blocks that are new, or come from one message and keep its order."""
        runs: list[tuple[Message | None, list[Block]]] = []
        previous: Part | None = None
        for block in self.layout.history:
            part = self.layout.parts.get(block.id)
            source = part.message if part else None
            if not runs or runs[-1][0] is not source or (part and previous and part.number < previous.number):
                runs.append((source, []))
            runs[-1][1].append(block)
            previous = part
        return runs

    def _patched(self, message: Message, blocks: list[Block]) -> Json:
        return patched(message, {self.layout.parts[block.id].number: block for block in blocks}, self.markers)

    def _new(self, blocks: list[Block]) -> Iterator[Json]:
        for is_reply, side in groupby(blocks, self.layout.is_reply):
            parts: list[Json] = []
            for call, group in groupby(side, lambda block: block.answers):
                members = list(group)
                parts += map(self._part, members) if call is None else [self._result(members)]
            yield from self.protocol.messages(parts, is_reply)

    def _part(self, block: Block) -> Json:
        return self._marked(self.protocol.part(block), [block])

    def _result(self, answers: list[Block]) -> Json:
        content = [self.protocol.part(block) for block in answers if block.text.strip() or block.media]
        answer = max(answers, key=lambda block: block.is_error)
        return self._marked(self.protocol.result(answer, content), answers)

    def _marked(self, part: Json, blocks: list[Block]) -> Json:
        marker = next((self.markers[block.id] for block in blocks if block.id in self.markers), None)
        return marked(part, marker) if marker else part
