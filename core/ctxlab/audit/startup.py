"""Breaks the start-up overhead down by MCP server, skill, instruction file and tool."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ctxlab.audit.block_costs import Lifetime
from ctxlab.audit.context import Impact
from ctxlab.audit.listings import Item, ItemKind, count_uses, listed_in, server_of
from ctxlab.audit.tracing import lifetimes
from ctxlab.audit.wording import times
from ctxlab.model import Block, Kind, Thread
from ctxlab.names import tool_name
from ctxlab.replay import Replayer
from ctxlab.replay.results import total
from ctxlab.text import counted, money, size
from ctxlab.tokens.sizing import apportion

KIND_OF_BLOCK: dict[Kind, ItemKind] = {
    "overhead": "unlogged",
    "system": "system",
    "tool_schema": "tool",
    "note": "instruction_file",
    "injected": "injected",
}
KIND_NAMES: dict[ItemKind, str] = {
    "mcp_server": "MCP server",
    "skill": "Skill",
    "instruction_file": "Instruction file",
    "tool": "Tool",
    "system": "System prompt",
    "injected": "Other agent text",
    "unlogged": "Not in the log",
}
EXTENSIONS: dict[ItemKind, str] = {"mcp_server": "MCP server", "skill": "skill"}
"""The kinds that a user can switch off, and whose every use shows in the log."""
METHOD = (
    "Sizes are estimated. A saving is what the item cost to carry, at the rates that each turn paid and, for "
    "the main thread, in its sub-agents too. It "
    "assumes that the agent would have acted the same without it. Uses are those of this session. An "
    "instruction file counts as used on a turn that repeats a name or path from it; it may be obeyed without."
)


@dataclass(frozen=True)
class StartupItem:
    kind: ItemKind
    name: str
    """May quote the log. Empty where all of a kind are one item."""
    turn: int
    """The first turn that held it. Servers and nested instruction files can arrive after turn 1."""
    tokens: int
    """Its size on that turn."""
    blocks: tuple[int, ...]
    uses: int | None
    """Uses in the whole session. None for what is never called or quoted, such as the system prompt,
    and where the log lacks content."""
    saving_tokens: int
    saving_usd: float | None
    """What leaving it out would save over all turns. For the main thread, sub-agents' copies count too."""

    @property
    def shown_name(self) -> str:
        return tool_name(self.name) if self.kind == "tool" else self.name

    @property
    def is_unused(self) -> bool:
        return self.kind in EXTENSIONS and self.uses == 0

    @property
    def use_in_words(self) -> str:
        if self.uses is None:
            return ""
        if self.kind == "instruction_file":
            return f"on {counted(self.uses, 'turn')}" if self.uses else "no sign"
        return times(self.uses) if self.uses else "never"


@dataclass(frozen=True)
class Share:
    """An item's part of one block, for one stay in the window."""

    stay: Lifetime
    tokens: int

    @property
    def fraction(self) -> float:
        return self.tokens / max(1, self.stay.tokens)

    @property
    def impact(self) -> Impact:
        cost = self.stay.cost_usd
        return Impact(round(self.stay.token_turns * self.fraction), cost and cost * self.fraction)


def startup_items(
    replayer: Replayer, thread: Thread, stays: Sequence[Lifetime] | None = None
) -> list[StartupItem]:
    """Lists what the thread's prompts held besides the conversation, the most expensive first.

    Pass the thread's `stays`, in order of entry, if they are already priced.
    """
    agents = replayer.session.agents
    own = item_shares(_stays(replayer, thread) if stays is None else stays)
    children = agents[1:] if thread.id == agents[0].id else ()
    others = [item_shares(_stays(replayer, child)) for child in children]
    uses = sum(
        (count_uses(_own_blocks(agent), own) + _file_uses(replayer, agent) for agent in agents), Counter()
    )
    items, is_known = [], not replayer.session.lacks("content")  # or an item may be in use unseen
    for item, shares in own.items():
        first_turn = shares[0].stay.entered
        carried = shares + [share for child in others for share in child.get(item, ())]
        items.append(
            StartupItem(
                *item,
                turn=first_turn,
                tokens=sum(share.tokens for share in shares if share.stay.entered == first_turn),
                blocks=tuple(dict.fromkeys(share.stay.block for share in shares)),
                uses=uses[item] if item.name and is_known else None,
                saving_tokens=round(sum(share.stay.token_turns * share.fraction for share in carried)),
                saving_usd=total(share.impact.cost_usd for share in carried) if is_known else None,
            )
        )
    return sorted(items, key=lambda item: (-(item.saving_usd or 0), -item.saving_tokens))


def startup_summary(items: Sequence[StartupItem]) -> str:
    """Says how large the overhead is and what was never used. Quotes nothing from the log."""
    tokens = sum(item.tokens for item in items if item.turn == 1)
    opening = f"The first prompt held {size(tokens)} tokens besides the conversation."
    if not any(item.kind in EXTENSIONS for item in items):
        return f"{opening} The log names no MCP server or skill."
    if all(item.uses is None for item in items):
        return f"{opening} The log does not show which were used."
    return f"{opening} {unused_in_words(items) or 'Every MCP server and skill was used.'}"


def unused_in_words(items: Sequence[StartupItem]) -> str:
    """Says which servers and skills were never used and what they cost, or returns ""."""
    if not (unused := [item for item in items if item.is_unused]):
        return ""
    kinds = Counter(item.kind for item in unused)
    subject = " and ".join(counted(kinds[kind], noun) for kind, noun in EXTENSIONS.items() if kinds[kind])
    verb, pronoun = ("was", "it") if len(unused) == 1 else ("were", "them")
    dollars = total(item.saving_usd for item in unused)
    saving = f"{size(sum(item.saving_tokens for item in unused))} prompt tokens"
    saving += "" if dollars is None else f" ({money(dollars)})"
    return f"{subject} {verb} never used. Leaving {pronoun} out would save {saving} over the session."


def _own_blocks(thread: Thread) -> list[Block]:
    """Returns the blocks, except tool calls that were copied from a parent or by a compaction."""
    written = {block for turn in thread.turns for block in turn.output}
    return [block for block in thread.blocks if block.kind != "tool_call" or block.id in written]


def _stays(replayer: Replayer, thread: Thread) -> list[Lifetime]:
    return lifetimes(replayer.baseline.holding(thread.id), replayer.prices)


def item_shares(stays: Sequence[Lifetime]) -> dict[Item, list[Share]]:
    """Returns each item's shares of blocks, in order of entry."""
    stays = [stay for stay in stays if stay.tokens and stay.entry.block.kind in KIND_OF_BLOCK]
    blocks = {stay.block: stay.entry.block for stay in stays}
    servers = {item for block in blocks.values() for item in _characters(block, ())}
    characters = {block_id: _characters(block, servers) for block_id, block in blocks.items()}
    shares = defaultdict(list)
    for stay in stays:
        parts = characters[stay.block]
        for item, tokens in zip(parts, apportion(stay.tokens, list(parts.values())), strict=True):
            # Later reminders and notes are part of the conversation.
            if tokens and (item.kind != "injected" or stay.entered == 1):
                shares[item].append(Share(stay, tokens))
    return shares


def _characters(block: Block, servers: Collection[Item]) -> dict[Item, int]:
    """Divides a block's characters among the items that it lists. The rest go to the block itself."""
    listed = listed_in(block, servers) if block.kind != "note" else Counter()
    return listed + Counter({_item_of(block): max(1, len(block.text) - listed.total())})


def _item_of(block: Block) -> Item:
    if block.kind == "tool_schema":
        return server_of(block.tool) or Item("tool", block.tool)
    if block.kind == "note":
        is_file = block.source.lower().endswith((".md", ".mdc", ".txt"))
        return Item("instruction_file", block.source) if is_file else Item("injected")
    return Item(KIND_OF_BLOCK[block.kind])


def _file_uses(replayer: Replayer, thread: Thread) -> Counter[Item]:
    """Counts, for each instruction file, the turns that used a value which it introduced."""
    evidence = replayer.evidence(thread.id)
    # A file's heading names the working directory, as the rest of the first prompt does.
    others = (block for block in thread.window(1) if block.kind != "note")
    given = {value for block in others for value in evidence.holds[block.id]}
    uses = Counter[Item]()
    for needs in evidence.needs:
        origins = [thread.blocks[need.origin] for need in needs if need.value not in given]
        uses.update({_item_of(block) for block in origins if block.kind == "note"})
    return uses
