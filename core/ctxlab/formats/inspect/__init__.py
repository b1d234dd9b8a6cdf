"""Inspect's evaluation logs: a `.json` log, or one sample of an `.eval` archive. A sample is a session."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.builder import main_first
from ctxlab.formats.charges import known_cost
from ctxlab.formats.conversations import threads_of
from ctxlab.formats.copies import document
from ctxlab.formats.inspect.calls import calls_of, usage_of
from ctxlab.formats.inspect.samples import InspectEvent, Sample, storable
from ctxlab.formats.reader import Reader
from ctxlab.formats.records import Record
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.json_text import fingerprint
from ctxlab.labels import labels_from
from ctxlab.model import Session, StatedTotal, Thread
from ctxlab.runtime.call import Call
from ctxlab.wire.blocks import as_text
from ctxlab.wire.parsing import as_list, field, mapping


class Inspect(Reader):
    name = "inspect"
    version = 2

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return _is_sample(head[0]) or _is_log(head[0])

    def split(self, path: str, records: Iterator[Record], report: Report) -> Iterable[Source]:
        for line, value in records:
            samples = value.get("samples") or [] if _is_log(value) else [value]
            for sample in as_list(samples):
                if not _is_sample(sample):
                    report.skip(path, "not a sample with events", line)
                    continue
                kept = storable(sample, report)
                calls = [event.get("timestamp") for event in kept["events"] if event["event"] == "model"]
                name = as_text(sample.get("uuid")) or fingerprint(kept["id"], kept["epoch"], calls[:1])
                if calls:
                    yield Source.of(f"inspect-{name}", path, [Record(line, kept)])

    def read(self, session_id: str, sources: Sequence[Source], report: Report) -> Session:
        place, sample = document(sources, Sample, report)
        events = place.each(sample.events, InspectEvent, "events")
        calls = list(calls_of(sample, events, place))
        solving = [call for call, is_scorer in calls if not is_scorer]
        threads = _threads(solving, [call for call, is_scorer in calls if is_scorer])
        question = next((block.text for block in threads[0].blocks if block.kind == "user"), "")
        title = f"Sample {as_text(sample.id)}, epoch {as_text(sample.epoch)}: {question[:200]}"
        return Session(
            session_id,
            self.name,
            threads,
            title,
            "Inspect",
            stated=tuple(_stated(sample, events)),
            labels=labels_from(task=sample.id, score=sample.score),
        )


def _is_log(value: Any) -> bool:
    return "task" in mapping(field(value, "eval")) and "version" in value


def _is_sample(value: Any) -> bool:
    return isinstance(field(value, "events"), list) and {"id", "epoch", "target"} <= value.keys()


def _threads(solving: list[Call], scoring: list[Call]) -> tuple[Thread, ...]:
    """Sorts calls into threads. Scorers' go apart, as their long prompts would pass for the main thread."""
    if not (solving and scoring):
        return threads_of(solving or scoring)
    scorers = (
        replace(thread, id=f"scorer/{thread.id}", parent=thread.parent and f"scorer/{thread.parent}")
        for thread in threads_of(scoring)
    )
    return main_first([*threads_of(solving), *scorers])


def _stated(sample: Sample, events: Sequence[InspectEvent]) -> Iterator[StatedTotal]:
    """Yields the sample's totals, under the model that answered and not the one that was asked for."""
    answered = {event.model: event.output.model for event in events}
    for model, counts in sample.model_usage.items():
        with suppress(msgspec.ValidationError):
            yield StatedTotal(
                answered.get(model) or model, usage_of(counts), known_cost(counts.get("total_cost"))
            )
