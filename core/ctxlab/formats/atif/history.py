"""One agent's steps as a thread."""

from datetime import datetime

from msgspec.structs import replace

from ctxlab.builder import ThreadBuilder, content
from ctxlab.formats.atif.steps import Agent, AtifMetrics, AtifStep
from ctxlab.formats.report import Report
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind
from ctxlab.wire.blocks import moment, tool_schema


class AtifHistory:
    """Builds one agent's thread from its steps, which `take` is given in order."""

    def __init__(self, agent: Agent, run: str, billed: bool) -> None:
        self.builder = ThreadBuilder()
        self.builder.add(*map(tool_schema, agent.tool_definitions or ()))
        self.opening = ""
        self._model = agent.model_name or agent.model or ""
        self._run, self._billed = run, billed
        self._last_input: datetime | None = None
        self._replacement: list[list[Block]] | None = None
        """What has been said since a compaction. It becomes the context when the next call is made."""

    def take(self, step: AtifStep, report: Report) -> None:
        if step.replaces_context:
            self.apply_compaction()
            self._replacement = [step.observed("summary")]
        elif step.source == "agent":
            self._reply(step)
        elif step.source in ("user", "system"):
            harness: Kind = "injected" if self.opening and not step.is_copied_context else "system"
            said = step.said("user" if step.source == "user" else harness)
            self.opening = self.opening or next((block.text for block in said if block.kind == "user"), "")
            self._add(said + step.observed("injected"))
        else:
            report.unknown(step.source)
        self._last_input = moment(step.timestamp) if step.source != "agent" else None

    def start_continuation(self) -> None:
        """Starts an empty context, since a continuation file repeats the whole of its own."""
        self._replacement = []

    def apply_compaction(self) -> None:
        if self._replacement is None:
            return
        window, messages, self._replacement = self.builder.window(), self._replacement, None
        if not any(block.kind == "summary" for message in messages for block in message):
            known = set(map(content, window))
            messages = [[_summary_if_new(block, known) for block in message] for message in messages]
        restated = {block.kind for message in messages for block in message}
        head = [block for block in window if block.kind in {"system", "tool_schema"} - restated]
        self.builder.restate([head, *messages], "compaction")

    def _reply(self, step: AtifStep) -> None:
        output, results = step.reply(spare_id=f"step-{len(self.builder.turns) + 1}")
        if step.is_copied_context or step.llm_call_count == 0 or (self._billed and not step.metrics):
            self._add(output)
        else:
            self.apply_compaction()
            billing = (step.metrics or AtifMetrics()).billing(step.model_name or self._model)
            when = step.timestamp or len(self.builder.turns)
            key = fingerprint("atif", self._run, when, billing["usage"], output)
            self.builder.turn(output, self._last_input or moment(step.timestamp), call_key=key, **billing)
        self._add(results)

    def _add(self, message: list[Block]) -> None:
        if self._replacement is None:
            self.builder.add(*message)
        else:
            self._replacement.append(message)


def _summary_if_new(block: Block, known: set[tuple[object, ...]]) -> Block:
    is_new = block.kind in ("user", "assistant") and content(block) not in known
    return replace(block, kind="summary") if is_new else block
