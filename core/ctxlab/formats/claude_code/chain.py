"""One thread's lines as a tree: which call each call follows on from, and what came between."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ctxlab.formats.claude_code.calls import LoggedCall, group_calls
from ctxlab.formats.claude_code.lines import ClaudeLine


class Chain:
    def __init__(self, lines: Sequence[ClaudeLine], forked_at: str | None = None) -> None:
        """`forked_at` is the uuid of the parent's line whose window a forked sub-agent starts with."""
        self.lines, self.forked_at = lines, forked_at
        self._unbill_copies()
        self.owners = group_calls(lines)
        self.calls = list(dict.fromkeys(call for call in self.owners if call))
        self.index_of = {line.uuid: index for index, line in enumerate(lines) if line.uuid}
        self.starts_midway = bool(lines[0].parent_uuid) and lines[0].parent_uuid not in self.index_of
        self.parents = _without_cycles(self._past_compactions([*map(self._parent_of, range(len(lines)))]))
        self.results = self._results_by_call()

    def up_to(self, last: int | None, end: int) -> tuple[LoggedCall | None, list[ClaudeLine]]:
        """Returns the last call on the way to line `last`, and the lines since, all before `end`."""
        parent: LoggedCall | None = None
        walked: set[int] = set()
        index = last
        while index is not None and (parent is None or index > parent.start):
            owner = self.owners[index]
            if parent is None and owner and owner.start < end:
                parent = owner
            walked.add(index)
            index = self.parents[index]
        # With parallel tools the chain forks, so some results are not on the way.
        walked.update(result for result in self.results[parent] if result < end)
        return parent, [self.lines[at] for at in sorted(walked) if not self.owners[at]]

    def preserved(self, boundary: ClaudeLine) -> list[ClaudeLine]:
        """Returns the earlier lines that outlive a compaction and are not written again after it."""
        stated, end = boundary.preserved, self.index_of.get(boundary.uuid or "", 0)
        indices: Sequence[int] = [self.index_of.get(uuid, end) for uuid in stated.uuids]
        if not indices:
            indices = range(
                self.index_of.get(stated.head_uuid, end), self.index_of.get(stated.tail_uuid, -1) + 1
            )
        return [self.lines[index] for index in indices if index < end]

    def _unbill_copies(self) -> None:
        """Marks as not billed the replies that a compaction or a forked sub-agent copied."""
        preserved: set[str | None] = set()
        is_inherited = self.forked_at is not None
        for line in self.lines:
            is_inherited &= line.type == "assistant"
            if line.is_boundary:
                preserved.update(line.preserved.uuids)
            elif is_inherited or line.uuid in preserved:
                line.is_call = False

    def _parent_of(self, index: int) -> int | None:
        """Returns the index of a line's parent. The line before stands in for one that is missing."""
        line = self.lines[index]
        if line.parent_uuid is None and not (line.is_boundary or line.is_compact_summary):
            return None
        previous = index - 1 if index else None
        return self.index_of.get(line.parent_uuid or line.logical_parent_uuid or "", previous)

    def _past_compactions(self, parents: list[int | None]) -> list[int | None]:
        """Reattaches lines that name a preserved line as their parent straight after a compaction."""
        preserved: set[ClaudeLine] = set()
        for index, (line, parent) in enumerate(zip(self.lines, parents, strict=True)):
            if line.is_boundary:
                preserved = set(self.preserved(line))
            elif parent is not None and self.lines[parent] in preserved:
                parents[index] = index - 1
            if line.is_call:
                preserved = set()
        return parents

    def _results_by_call(self) -> dict[LoggedCall | None, list[int]]:
        """Returns, by call, the lines with its tools' results, and what hooks attached to those."""
        results: dict[LoggedCall | None, list[int]] = defaultdict(list)
        caller: dict[str, LoggedCall] = {}
        answered: dict[int | None, LoggedCall] = {}
        latest: LoggedCall | None = None
        for index, (line, owner) in enumerate(zip(self.lines, self.owners, strict=True)):
            if owner:
                latest = owner
                caller |= {block.call_id: owner for block in line.blocks if block.kind == "tool_call"}
            calls = [call for call_id in line.answered_calls if (call := caller.pop(call_id, None))]
            if line.type == "attachment" and latest and answered.get(self.parents[index]) is latest:
                calls = [latest]
            for call in calls:
                results[call].append(index)
                answered[index] = call
        return results


def _without_cycles(parents: list[int | None]) -> list[int | None]:
    """Breaks cycles: each link that points forward is replaced by one to the line before."""
    forward = [at for at, parent in enumerate(parents) if parent is not None and parent >= at]
    try:
        TopologicalSorter({at: [parent] for at, parent in enumerate(parents)} if forward else {}).prepare()
    except CycleError:
        for at in forward:
            parents[at] = at - 1 if at else None
    return parents
