"""One Copilot agent's events as a thread."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ctxlab.builder import ThreadBuilder, add_side_calls
from ctxlab.formats.copilot.events import CallUsage, CopilotEvent, CopilotOutcome, Data
from ctxlab.json_text import fingerprint
from ctxlab.model import Block, Kind, SideCall
from ctxlab.wire.blocks import as_text, image, inline_image, text_blocks, tool_call, tool_result


@dataclass
class CopilotReply:
    """One call's output, which may be logged in several chunks."""

    event: CopilotEvent
    output: list[Block] = field(default_factory=list)


class CopilotHistory:
    def __init__(self, events: Iterable[CopilotEvent]) -> None:
        self.builder = ThreadBuilder()
        self._model = ""
        self._reply: CopilotReply | None = None
        self._bills: list[CallUsage] = []
        """Usage records that no reply has claimed yet. Each is logged just before its reply."""
        self._last_input: Any = None
        self._compaction: tuple[int, list[list[Block]]] | None = None
        """Where a running compaction began: the id of the first later block, and the context until then."""
        for event in events:
            self._take(event)
        self._end_reply()
        self._bill_unclaimed()

    def _take(self, event: CopilotEvent) -> None:
        data = event.data
        self._model = data.new_model or data.selected_model or data.model or self._model
        if event.type == "session.usage_record":
            # A compaction's usage is read from the compaction itself.
            if data.usage and "compact" not in (data.usage.interaction_type or ""):
                self._bills.append(data.usage)
        elif event.type == "assistant.message":
            if not (self._reply and _continues(self._reply.event.data, data)):
                self._end_reply()
            self._reply = self._reply or CopilotReply(event)
            self._reply.output += _output(data)
        else:
            self._end_reply()
            if event.type == "user.message":
                self._bill_unclaimed()
            self._change_context(event)
            self._last_input = event.timestamp

    def _change_context(self, event: CopilotEvent) -> None:
        builder, data = self.builder, event.data
        match event.type:
            case "system.message" if data.role != "developer":
                builder.restate([text_blocks("system", data.content), *self._conversation()])
            case "system.message" | "system.notification" | "skill.context_delivered":
                builder.add(*text_blocks("injected", data.content))
            case "user.message":
                builder.add(*_user_blocks(data))
            case "tool.user_requested":
                builder.add(tool_call(data.tool_name, data.arguments, data.tool_call_id))
            case "tool.execution_complete":
                builder.add(*_result(data))
            case "session.compaction_start":
                self._compaction = builder.next_id, builder.messages()
            case "session.compaction_complete":
                self._compact(event)
            case "session.truncation":
                self._truncate(data.messages_removed_during_truncation or 0)
            case "session.context_cleared":
                self._truncate(len(self._conversation()))

    def _end_reply(self) -> None:
        if not (reply := self._reply):
            return
        data = reply.event.data
        claimed = [at for at, bill in enumerate(self._bills) if bill.api_call_id == data.api_call_id]
        bill = self._bills.pop(claimed[0]) if claimed else CallUsage()
        self.builder.turn(
            reply.output,
            self._last_input or reply.event.timestamp,
            usage=bill.normalised(),
            model=data.model or bill.model or self._model,
            limit=bill.max_prompt_tokens or None,
            call_key=fingerprint("copilot", reply.event.id, reply.event.timestamp),
        )
        self._reply, self._last_input = None, None

    def _bill_unclaimed(self) -> None:
        """Puts calls that left no reply, such as an attempt that was retried, on the last turn's bill."""
        if self._bills and self.builder.turns:
            usages = ((bill.model or self._model, bill.normalised()) for bill in self._bills)
            calls = [SideCall("other", model, usage) for model, usage in usages if usage]
            add_side_calls(self.builder, calls)
            self._bills = []

    def _compact(self, event: CopilotEvent) -> None:
        """Applies a compaction. Messages that came while the summary was being written stay."""
        builder, data = self.builder, event.data
        first_kept, shown = self._compaction or (builder.next_id, builder.messages())
        self._compaction = None
        summary = text_blocks("summary", data.summary_content)
        if (bill := data.compaction_tokens_used) and (usage := bill.normalised()):
            key = fingerprint("copilot", event.id, event.timestamp)
            model = bill.model or self._model
            builder.summarise(shown, summary, time=event.timestamp, usage=usage, model=model, call_key=key)
        if data.success:
            builder.compact(summary, range(first_kept, builder.next_id))

    def _truncate(self, count: int) -> None:
        """Removes the oldest `count` messages. The log says only how many left."""
        system = [block for block in self.builder.window() if block.kind == "system"]
        self.builder.restate([system, *self._conversation()[count:]], "truncation")

    def _conversation(self) -> list[list[Block]]:
        return [message for message in self.builder.messages() if message[0].kind != "system"]


def _continues(first: Data, chunk: Data) -> bool:
    return bool(chunk.chunk_index or (chunk.api_call_id and chunk.api_call_id == first.api_call_id))


def _output(data: Data) -> list[Block]:
    thought, signature = data.reasoning_text or "", data.reasoning_opaque or data.encrypted_content or ""
    thinking = [Block("thinking", thought, signature=signature)] if thought or signature else []
    calls = [tool_call(call.name, call.arguments, call.tool_call_id) for call in data.tool_requests or ()]
    return thinking + text_blocks("assistant", data.content) + calls


def _user_blocks(data: Data) -> list[Block]:
    """Splits what was sent into the person's words and the time and reminders around them."""
    source, typed = as_text(data.source), as_text(data.content)
    is_injected = data.is_autopilot_continuation or source == "system" or source.startswith("skill-")
    speaker: Kind = "injected" if is_injected else "user"
    sent = data.transformed_content or typed
    before, words, after = sent.partition(typed) if typed and typed in sent else ("", sent, "")
    pieces: tuple[tuple[Kind, str], ...] = ("injected", before), (speaker, words), ("injected", after)
    return [Block(kind, text) for kind, text in pieces if text.strip()] + _images(data.attachments)


def _result(data: Data) -> list[Block]:
    outcome = data.result or (
        data.error if isinstance(data.error, CopilotOutcome) else CopilotOutcome(data.error)
    )
    text = text_blocks("tool_result", outcome.content or outcome.message)
    failed = data.success is False
    return tool_result(text + _images(outcome.binary_results_for_llm), data.tool_call_id, failed)


def _images(attachments: list[dict[str, Any]] | None) -> list[Block]:
    """Returns the inline attachments. Those given by path alone are named in the message's text."""
    return [
        inline_image(attachment["mimeType"], attachment["data"]) if attachment.get("data") else image("")
        for attachment in attachments or ()
        if "mimeType" in attachment
    ]
