"""A policy: budgets and strategies as validated data. A table that is missing switches its rule off."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ctxlab.assembler.ranking_models import Embedder, Reranker
from ctxlab.assembler.strategies.budget import Budget
from ctxlab.assembler.strategies.cap_tool_output import CapToolOutput
from ctxlab.assembler.strategies.clear_superseded import ClearSuperseded
from ctxlab.assembler.strategies.clear_tool_results import ClearToolResults
from ctxlab.assembler.strategies.clear_when_cold import ClearWhenCold
from ctxlab.assembler.strategies.compaction import Compaction
from ctxlab.assembler.strategies.drop_thinking import DropThinking
from ctxlab.assembler.strategies.isolate import Isolate
from ctxlab.assembler.strategies.json_fields import JsonFields
from ctxlab.assembler.strategies.placement import Placement
from ctxlab.assembler.strategies.prune import Prune
from ctxlab.assembler.strategies.recall import Recall
from ctxlab.assembler.strategies.retrieval import Retrieval
from ctxlab.assembler.strategies.rolling_summary import RollingSummary
from ctxlab.assembler.strategies.scratch import Scratch
from ctxlab.assembler.strategies.select_history import SelectHistory
from ctxlab.assembler.strategies.select_tools import SelectTools
from ctxlab.assembler.strategies.thin import Thin
from ctxlab.assembler.strategy import CommaSeparated, Names, Number, PolicyTable, Strategy

POLICY_VERSION = 1
# In running order: caps on entry, write, isolate, select, clear, compact, budgets, placement.
STRATEGIES: tuple[type[Strategy], ...] = (
    *(JsonFields, CapToolOutput, Scratch, Isolate, Retrieval, SelectTools, SelectHistory),
    *(ClearSuperseded, ClearWhenCold, ClearToolResults, Prune, Thin, DropThinking, Compaction),
    *(RollingSummary, Budget, Recall, Placement),
)
Breakpoint = Literal["tools", "system", "summary", "request", "previous", "last"]
LoggedEdits = Literal["keep", "undo-compactions", "undo"]
Lifetime = Literal["5m", "30m", "1h", "12h", "24h"]


class Components(PolicyTable):
    """Names the tools whose results count as retrieval or memory instead of tool output."""

    retrieved: Names = ()
    """Tools whose results count as retrieved text."""
    memory: Names = ()
    """Tools whose results count as memory."""


class Cache(PolicyTable):
    """Overrides the prompt cache's settings. Those left unset are inferred from the log."""

    lifetime: Lifetime | None = None
    """How long cache entries live, rounded up to what the model offers. Claude offers 5m and 1h."""
    head_lifetime: Lifetime | None = None
    """A longer lifetime for the `tools` and `system` breakpoints alone."""
    breakpoints: Annotated[tuple[Breakpoint, ...], Field(max_length=4), CommaSeparated] | None = None
    """Where to put up to four breakpoints. `previous` is the last prompt's end. Empty turns caching off."""


class Policy(PolicyTable):
    version: Number = POLICY_VERSION
    """The version of the policy format."""
    logged_edits: LoggedEdits | None = None
    """Which of the agent's own cuts to undo. Default: its compactions if the policy compacts, else none."""
    apply_to: Literal["main", "all"] = "main"
    """Whether the policy applies to the main thread only, or to sub-agents too."""
    model: str | None = None
    """Replays those threads on another model, with its prices, window, cache rules and tokenizer."""
    server_side: bool = False
    """Whether the provider makes the edits, in which case they do not invalidate signed thinking."""
    components: Components = Components()
    cache: Cache = Cache()
    embedder: Embedder | None = None
    reranker: Reranker | None = None

    budget: Budget | None = None
    scratch: Scratch | None = None
    recall: Recall | None = None
    retrieval: Retrieval | None = None
    select_tools: SelectTools | None = None
    select_history: SelectHistory | None = None
    compaction: Compaction | None = None
    rolling_summary: RollingSummary | None = None
    cap_tool_output: CapToolOutput | None = None
    json_fields: JsonFields | None = None
    clear_tool_results: ClearToolResults | None = None
    clear_superseded: ClearSuperseded | None = None
    clear_when_cold: ClearWhenCold | None = None
    prune: Prune | None = None
    thin: Thin | None = None
    drop_thinking: DropThinking | None = None
    isolate: Isolate | None = None
    placement: Placement | None = None

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != POLICY_VERSION:
            raise ValueError(f"is not known to this ctxlab, which reads version {POLICY_VERSION}; upgrade it")
        return version

    @property
    def logged_edits_mode(self) -> LoggedEdits:
        """`logged_edits`, with its default filled in."""
        compacts = self.rolling_summary or (self.compaction and self.compaction.threshold is not None)
        return self.logged_edits or ("undo-compactions" if compacts else "keep")

    @property
    def undoes_logged_edits(self) -> bool:
        """Whether the policy undoes any of the agent's own edits."""
        return self.logged_edits_mode != "keep"

    def strategies(self) -> list[Strategy]:
        """Returns the strategies that are switched on, in running order."""
        chosen: dict[str, Any] = {strategy.rule: getattr(self, strategy.rule) for strategy in STRATEGIES}
        if self.retrieval and self.retrieval.tokens is None and self.budget:
            chosen["retrieval"] = self.retrieval.model_copy(
                update={"tokens": self.budget.limits.get("retrieved")}
            )
        return [strategy for strategy in chosen.values() if strategy]
