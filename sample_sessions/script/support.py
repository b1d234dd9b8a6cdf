"""A broadband provider's support agent, given every tool and 50 chunks for each question."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from math import sqrt
from typing import Any

from msgspec.structs import replace

from ctxlab.demo.dice import Dice
from ctxlab.model import Block, Session
from ctxlab.wire.blocks import as_text
from sample_sessions.script.search import ranked
from sample_sessions.script.stage import Stage, cues

CHUNKS_PER_RETRIEVAL = 50
LOWEST_SCORE = 0.55
# The index holds each public article three times. Material writes a changed figure as {now|last year}.
EDITIONS = {"help": "Help centre", "app": "In-app help", "archive/2025": "Help centre (2025)"}
CHANGED = re.compile(r"\{(.+?)\|(.+?)\}")


def knowledge_base() -> Iterator[Block]:
    """Chunks of two paragraphs, each overlapping the next."""
    for cue in cues("support/articles.txt"):
        title, *paragraphs = cue.body.split("\n\n")
        editions = EDITIONS if cue.verb == "public" else {"handbook": "Agent handbook"}
        for folder, label in editions.items():
            for pair in pairwise(paragraphs):
                text = CHANGED.sub(r"\2" if folder.startswith("archive") else r"\1", "\n\n".join(pair))
                yield Block("chunk", f"{label} > {title}\n\n{text}", source=f"{folder}/{cue.argument}.md")


def retrieve(query: str, chunks: list[Block]) -> list[Block]:
    """Word overlap, stretched over the narrow range in which embedding cosines tend to fall."""
    hits = ranked(query, [chunk.text for chunk in chunks])[:CHUNKS_PER_RETRIEVAL]
    best, worst = hits[0][0], hits[-1][0]
    span = Dice(query).between(880, 920) / 1000 - LOWEST_SCORE
    return [
        replace(chunks[at], score=round(LOWEST_SCORE + span * sqrt((cosine - worst) / (best - worst)), 3))
        for cosine, at in hits
    ]


def daily_telemetry() -> Iterator[dict[str, Any]]:
    """A healthy fibre behind a hub that overheats, apart from a three-day outage."""
    dice = Dice("telemetry")
    for day in (date(2026, 10, 27) + timedelta(days=n) for n in range(14)):
        down = date(2026, 10, 28) <= day <= date(2026, 10, 30)
        yield {
            "date": day.isoformat(),
            "rx_power_dbm": None if down else -dice.between(181, 189) / 10,
            "sync_down_mbps": 0 if down else dice.between(508, 521),
            "sync_up_mbps": 0 if down else dice.between(108, 112),
            "latency_ms": None if down else dice.between(6, 9),
            "downloaded_gb": 0 if down else dice.between(90, 410) / 10,
            "hub_restarts": 0 if down else dice.between(3, 7),
            "hub_peak_temp_c": dice.between(48, 53) if down else dice.between(86, 93),
        }


def session() -> Session:
    stage = Stage("support", "claude-haiku-4-5", datetime(2026, 11, 10, 18, 41, 5, tzinfo=UTC))
    chunks = list(knowledge_base())
    for cue in (*cues("support/agent.txt"), *cues("support/session.txt")):
        match cue.verb:
            case "retrieve":
                # In two steps, so that a chunk which is retrieved again has its new score.
                stage.builder.restate([[block for block in stage.builder.window() if block.kind != "chunk"]])
                stage.builder.add(*retrieve(cue.argument, chunks))
            case "pinned":
                stage.builder.add(Block("injected", cue.body, pinned=True, source=cue.argument))
            case "call" | "call!":
                result = json.loads(cue.body)
                if "daily" in result:
                    result["daily"] = list(daily_telemetry())
                stage.play(cue._replace(body=as_text(result)))
            case _:
                stage.play(cue)
    return Session(
        "sample-support",
        threads=(stage.builder.build("main"),),
        title="A high bill, an outage, a failing hub and a house move",
        agent="Support agent",
        project="fernway-support",
        scripted=True,
    )
