"""Turns a session's spans into model calls, and notes what they lack."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ctxlab.formats.traces import gaps
from ctxlab.formats.traces.bills import model_of, service_tier
from ctxlab.formats.traces.documents import RetrievedDocuments
from ctxlab.formats.traces.naming import UNIQUE_ID_LENGTH, conversation_of
from ctxlab.formats.traces.spans import TOOL_KINDS, TraceSpan
from ctxlab.formats.traces.tree import SpanTree
from ctxlab.formats.traces.vocabulary import (
    HIDDEN,
    head_of,
    input_of,
    is_truncated,
    lost_its_start,
    output_of,
    response_of,
)
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Gap
from ctxlab.runtime.call import Call
from ctxlab.wire.blocks import as_text, moment, text_blocks, tool_result
from ctxlab.wire.parsing import field as nested

CALL_IDS = ("gen_ai.tool.call.id", "ai.toolCall.id")
TOOL_NAMES = ("gen_ai.tool.name", "tool.name")
TOOL_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "output.value", "ai.toolCall.result")


@dataclass
class _Agent:
    """One agent's progress, or that of one run of a sub-agent."""

    latest: Call | None = None
    tool_runs: list[TraceSpan] = field(default_factory=list)
    """Those since the latest call."""
    seen: set[Hashable] = field(default_factory=set)
    """The `_identity` of each block that it has sent or received."""


class TracedCalls:
    """The calls of one session, in order, and the gaps in them."""

    def __init__(self, tree: SpanTree) -> None:
        self.calls: list[Call] = []
        self._tree, self._gaps = tree, dict[Gap, None]()
        self._documents = RetrievedDocuments()
        self._by_response: dict[str, str] = {}
        """Calls' ids, by the id of their response or of the conversation that the provider holds."""
        self._seen: set[Hashable] = set()
        """All that the agents have `seen`. They may share a history."""
        self._failed: set[Hashable] = set()
        """The `_identity` of each result whose tool's span failed."""
        agents: dict[tuple[str, str], _Agent] = defaultdict(_Agent)
        spans = []
        for span in tree.spans:
            self._documents.take(span)
            agent = agents[tree.agent(span), tree.launcher(span)]
            if span.kind in TOOL_KINDS:
                agent.tool_runs.append(span)
            if span.key in tree.call_keys:
                self._add(span, agent)
                spans.append(span)
        if spans:
            self._gaps |= dict.fromkeys(self._gaps_of_the_whole(spans))

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return tuple(self._gaps)

    def _add(self, span: TraceSpan, agent: _Agent) -> None:
        call, content = self._stated_call(span)
        self._link_to_response(call, content)
        blocks, previous = [block for message in call.messages for block in message], agent.latest
        is_cut = span.is_limited or lost_its_start(content)
        is_hidden = any(block.text == HIDDEN for block in (*blocks, *call.output))
        if previous and not call.continues and (is_cut or is_hidden or not blocks):
            # The call follows the agent's latest, with whatever this span or the tools' spans show to be new.
            call.continues, call.head = previous.id, call.head or previous.head
            new = [] if is_hidden else _unseen_end(call.messages, agent.seen)
            call.messages = new or [_results(previous.output, agent.tool_runs)]
        elif previous and self._skips_a_call(blocks, previous):
            self._gaps[gaps.LOST_CALLS] = None
        if is_cut or is_truncated(content):
            self._gaps[gaps.DROPPED if is_cut else gaps.TRUNCATED] = None
        elif is_hidden or not (_has_text(call.messages) or (call.continues and call.output and not blocks)):
            self._gaps[gaps.no_content(content)] = None
        if is_cut and not (call.usage and call.usage.output):
            self._gaps[gaps.DROPPED_USAGE] = None
        elif self._tree.usage and not call.usage:
            self._gaps[gaps.NO_USAGE] = None
        self._mark_failures(call, agent)
        identities = set(map(_identity, (*blocks, *call.output)))
        agent.seen |= identities
        self._seen |= identities
        call.head, *call.messages = map(self._documents.split, (call.head, *call.messages))
        agent.latest, agent.tool_runs = call, []
        self.calls.append(call)

    def _mark_failures(self, call: Call, agent: _Agent) -> None:
        """Marks the results of tools that failed, which only the tools' own spans tell."""
        asked = agent.latest.output if agent.latest else ()
        ids = {
            block.call_id for block in asked if block.kind == "tool_call" and _failed(block, agent.tool_runs)
        }
        for message in call.messages if ids or self._failed else ():
            for at, block in enumerate(message):
                if block.kind != "tool_result":
                    continue
                if block.call_id and block.call_id in ids and _identity(block) not in agent.seen:
                    self._failed.add(_identity(block))
                if _identity(block) in self._failed:
                    message[at] = replace(block, is_error=True)

    def _stated_call(self, span: TraceSpan) -> tuple[Call, TraceSpan]:
        """Returns the call as it was logged, and the span that has its content, which may be a wrapper."""
        tree, content = self._tree, span
        usage, wrapper = tree.usage.get(span.key), tree.parent(span)
        if not (messages := input_of(span)) and usage and wrapper and tree.usage.get(wrapper.key) == usage:
            content, messages = wrapper, input_of(wrapper)
        head, is_unique = head_of(content), len(span.trace) >= UNIQUE_ID_LENGTH
        if any(block.kind == "system" for message in messages for block in message):
            head = [block for block in head if block.kind != "system" or [block] not in messages]
        call = Call(
            head,
            messages,
            output_of(content),
            time=moment(span.start),
            usage=usage,
            model=model_of(span),
            tier=service_tier(span),
            call_key=fingerprint("span", span.trace, span.id, usage, "" if is_unique else span.start),
            agent=tree.agent(span),
            id=f"{span.trace}/{span.id}",
        )
        return call, content

    def _link_to_response(self, call: Call, span: TraceSpan) -> None:
        """Chains a Responses call whose history the provider holds to the call before it."""
        response = response_of(span)
        if call.messages[:1] == [text_blocks("system", response.get("instructions"))]:
            call.head += call.messages.pop(0)  # each call sends them anew, apart from the history
        conversation = as_text(nested(response, "conversation", "id"))
        if earlier := as_text(response.get("previous_response_id")):
            call.continues = self._by_response.get(earlier, earlier)
            if self.calls and earlier not in self._by_response and not span.is_limited:
                self._gaps[gaps.LOST_CALLS] = None
        elif conversation:
            call.continues = self._by_response.get(conversation, "")
        self._by_response |= dict.fromkeys(filter(None, (as_text(response.get("id")), conversation)), call.id)

    def _skips_a_call(self, prompt: Sequence[Block], previous: Call) -> bool:
        """Whether the prompt has, after the previous reply, a tool call that no span produced."""
        reply = {_identity(block) for block in previous.output if block.kind != "thinking"}
        end = max((at for at, block in enumerate(prompt) if _identity(block) in reply), default=len(prompt))
        return any(block.kind == "tool_call" and _identity(block) not in self._seen for block in prompt[end:])

    def _gaps_of_the_whole(self, spans: Sequence[TraceSpan]) -> Iterable[Gap]:
        first, last = self.calls[0], self.calls[-1]
        if any(block.kind == "tool_call" for block in last.output) and self._tree.is_unfinished(spans[-1]):
            yield gaps.UNFINISHED
        if self._tree.damaged:
            yield gaps.BAD_USAGE
        elif not self._tree.usage and gaps.DROPPED_USAGE not in self._gaps:
            yield gaps.ESTIMATED
        if spans[0].name.startswith("anthropic.messages.") and not spans[0].parent:
            yield gaps.SDK_ALONE
        cacheable = (
            span
            for span, call in zip(spans, self.calls, strict=True)
            if call.usage and call.usage.prompt >= gaps.MIN_CACHED_PROMPT and not span.is_limited
        )
        if sum(map(gaps.omits_cache_counts, cacheable)) > 1:
            yield gaps.NO_CACHE_COUNTS
        has_history = first.continues or any(
            block.kind in ("assistant", "tool_call") for block in first.blocks
        )
        if has_history and not any(map(conversation_of, self._tree.spans)):
            yield gaps.NO_CONVERSATION


def _identity(block: Block) -> Hashable:
    """Hashes a block. A tool call is known by its id, as producers reformat its arguments."""
    return hash(
        (block.kind, block.call_id, "" if block.kind == "tool_call" and block.call_id else block.text)
    )


def _unseen_end(messages: list[list[Block]], seen: set[Hashable]) -> list[list[Block]]:
    """Returns the messages after the last one that the agent had before."""
    for at in reversed(range(len(messages))):
        if any(block.kind != "thinking" and _identity(block) in seen for block in messages[at]):
            return messages[at + 1 :]
    return messages


def _has_text(messages: Iterable[Sequence[Block]]) -> bool:
    """Whether any content was recorded. Some producers keep the messages' structure and the tools' names."""
    return any(block.text and block.kind != "tool_call" for message in messages for block in message)


def _runs_of(call: Block, runs: Sequence[TraceSpan]) -> list[TraceSpan]:
    """Returns the spans that ran a tool call or, if none has its id, those that ran its tool."""
    by_id = [run for run in runs if _call_id(run) == call.call_id != ""]
    return by_id or [run for run in runs if (run.text(*TOOL_NAMES) or run.name) == call.tool]


def _call_id(run: TraceSpan) -> str:
    return run.text(*CALL_IDS) or as_text(nested(run.first("metadata"), "lc_tool_call_id"))


def _failed(call: Block, runs: Sequence[TraceSpan]) -> bool:
    """Whether every span that may be this call's failed. A retry that succeeded is a success."""
    own = _runs_of(call, runs)
    return bool(own) and all(run.failed for run in own)


def _results(output: Sequence[Block], runs: list[TraceSpan]) -> list[Block]:
    """Returns the results of a reply's tool calls, from the spans that ran them."""
    results = []
    for call in (block for block in output if block.kind == "tool_call"):
        if run := next(iter(_runs_of(call, runs)), None):
            runs.remove(run)
            text = text_blocks("tool_result", run.first(*TOOL_RESULTS))
            results += tool_result(text, call.call_id, run.failed)
    return results
