"""The shapes of an ATIF trajectory, and one step as blocks."""

import re
from typing import Any

from msgspec import Struct, ValidationError, convert, field

from ctxlab.formats.charges import known_cost
from ctxlab.formats.counts import flattened, meaning_of, usage_from
from ctxlab.model import Block, Count, Kind, StatedTotal, Usage
from ctxlab.wire.anthropic.usage import AnthropicUsage, stated_tier
from ctxlab.wire.blocks import image, text_blocks, tool_call, tool_result
from ctxlab.wire.harness import attributed, with_command
from ctxlab.wire.openai.content import content_blocks
from ctxlab.wire.parsing import as_list

# Harbor's own agent names its continuation and summarising files after the run.
PART_OF_RUN = re.compile(r"-(?:cont-(\d{1,6})|(summarization)-\d+-\w+)$")


class AtifMetrics(Struct):
    prompt_tokens: Count | None = 0
    completion_tokens: Count | None = 0
    cached_tokens: Count | None = 0
    cost_usd: Any = None
    extra: dict[str, Any] | None = None
    """Whatever else the provider's usage held, under the provider's names."""

    def normalised(self) -> Usage | None:
        counts = {"input": self.prompt_tokens, "output": self.completion_tokens, "cached": self.cached_tokens}
        return usage_from(_details(self.extra or {}) | counts, includes_cache=True)

    def billing(self, model: str) -> dict[str, Any]:
        """Returns the fields of `Turn` that say what was billed."""
        extra = self.extra or {}
        counts = {"usage": self.normalised(), "model": model}
        try:
            anthropic = convert(extra, AnthropicUsage, strict=False)
        except ValidationError:
            anthropic = AnthropicUsage()
        billing = anthropic.billing(model)
        if billing.side_calls and billing.usage and billing.usage.prompt:  # The counts are a sum of passes.
            return billing._asdict()
        return counts | {"tier": stated_tier(extra), "server_tools": billing.server_tools}


def _details(extra: dict[str, Any]) -> dict[str, int]:
    """Returns the counts of cached and reasoning tokens in `extra`, which may hold anything."""
    counts = ((name, value) for name, value in flattened(extra) if type(value) is int and 0 < value < 10**12)
    return {name: count for name, count in counts if meaning_of(name).startswith(("cache", "reason"))}


class FinalMetrics(Struct):
    total_prompt_tokens: Count | None = 0
    total_completion_tokens: Count | None = 0
    total_cached_tokens: Count | None = 0
    total_cost_usd: Any = None
    extra: dict[str, Any] | None = None

    def stated(self) -> StatedTotal:
        counts = self.total_prompt_tokens, self.total_completion_tokens, self.total_cached_tokens
        return StatedTotal(
            "", AtifMetrics(*counts, extra=self.extra).normalised(), known_cost(self.total_cost_usd)
        )


class AtifToolCall(Struct):
    tool_call_id: str | None = None
    function_name: str | None = None
    arguments: Any = None
    id: str | None = None  # Some writers use OpenAI's names.
    name: str | None = None


class Reference(Struct):
    session_id: str | None = None
    trajectory_id: str | None = None


class Result(Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[Reference] | None = None
    extra: dict[str, Any] | None = None

    def blocks(self, call_id: str) -> list[Block]:
        extra, content = self.extra or {}, self.content
        match extra:  # The converter for Claude Code appends display copies to `content`.
            case {"tool_result_metadata": {"raw_tool_result": {"content": sent}}}:
                content = sent
        failed = bool(extra.get("tool_result_is_error") or extra.get("is_error"))
        return tool_result(_content(content, "tool_result"), self.source_call_id or call_id, failed)


class AtifObservation(Struct):
    results: list[Result] = []


class ContextManagement(Struct):
    boundary: str | None = None


class StepExtra(Struct):
    is_sidechain: bool | None = False
    agent_id: str | None = None
    context_management: ContextManagement | None = None


class AtifStep(Struct):
    source: str
    timestamp: Any = None
    message: Any = None
    model_name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[AtifToolCall] | None = None
    observation: AtifObservation | None = None
    metrics: AtifMetrics | None = None
    is_copied_context: bool | None = False
    llm_call_count: Count | None = None
    extra: StepExtra | None = None

    @property
    def results(self) -> list[Result]:
        return self.observation.results if self.observation else []

    @property
    def replaces_context(self) -> bool:
        management = self.extra.context_management if self.extra else None
        return management is not None and management.boundary == "replace"

    @property
    def sidechain(self) -> str:
        return self.extra.agent_id or "sidechain" if self.extra and self.extra.is_sidechain else ""

    def said(self, speaker: Kind) -> list[Block]:
        return attributed(_content(self.message, speaker))

    def observed(self, kind: Kind) -> list[Block]:
        return [block for result in self.results for block in _content(result.content, kind)]

    def reply(self, spare_id: str) -> tuple[list[Block], list[Block]]:
        """Returns what an agent step wrote, and what its tools answered."""
        output = text_blocks("thinking", self.reasoning_content) + self.said("assistant")
        output += [
            tool_call(call.function_name or call.name, call.arguments, call.tool_call_id or call.id)
            for call in self.tool_calls or ()
        ]
        results = [result for result in self.results if result.content is not None or result.source_call_id]
        if not results:
            return output, []
        output = with_command(output, "terminal", results[0].source_call_id or spare_id)
        calls = [block.call_id for block in output if block.kind == "tool_call"]
        answers = (result.blocks(calls[min(at, len(calls) - 1)]) for at, result in enumerate(results))
        return output, [block for answer in answers for block in answer]


class AgentExtra(Struct):
    continuation_index: Count | None = 0
    cwd: str | None = None
    cwds: list[str] | None = None
    git: Any = None
    git_branches: Any = None

    @property
    def branch(self) -> Any:
        match self.git, self.git_branches:
            case ({"branch": branch}, _) | (_, [branch, *_]):
                return branch
        return None


class Agent(Struct):
    name: str = ""
    version: Any = None
    model_name: str | None = None
    model: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None
    extra: AgentExtra | None = None


class Trajectory(Struct):
    steps: list[Any]
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: Agent = field(default_factory=Agent)
    subagent_trajectories: list[Any] | None = None
    final_metrics: Any = None

    @property
    def continuation(self) -> int:
        """0 for a run's first file."""
        suffix = PART_OF_RUN.search(self.session_id or "")
        return (self.agent.extra or AgentExtra()).continuation_index or int((suffix and suffix[1]) or 0)

    @property
    def summarises(self) -> bool:
        return bool((suffix := PART_OF_RUN.search(self.session_id or "")) and suffix[2])


def _content(content: Any, speaker: Kind) -> list[Block]:
    blocks = []
    for part in as_list(content):
        match part:
            case {"type": "image", "source": {"path": path}}:
                blocks.append(image(path))
            case _:
                blocks += content_blocks([part], speaker)
    return blocks
