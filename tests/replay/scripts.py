"""Small sessions with sizes given by the test, and ways to look at their replays."""

import json
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from ctxlab.assembler.policy_files import load_policy
from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block, Session, Usage
from ctxlab.prices import Prices
from ctxlab.replay import Replayer, billed_usages

SONNET = "claude-sonnet-5"
"""$2 a million tokens in, $10 out, $0.20 read, $2.50 or $4 written. Caches from 1,024 tokens."""
START = datetime(2026, 12, 1, tzinfo=UTC)


class Script(ThreadBuilder):
    """Each of `call` and `say` is one turn. Methods return the script, so that they chain."""

    def __init__(self, model=SONNET, system=2_000):
        super().__init__()
        self.model, self.now = model, START
        if system:
            self.add(Block("system", "Be brief.", tokens=system))

    def given(self, *blocks):
        self.add(*blocks)
        return self

    def user(self, text="Go on.", tokens=100, **facts):
        return self.given(Block("user", text, tokens=tokens, **facts))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def respond(self, *output, thinking=0, **facts):
        thought = [Block("thinking", "Hmm.", tokens=thinking)] if thinking else []
        self.turn([*thought, *output], self.wait(1).now, model=self.model, **facts)
        return self

    def say(self, text="Done.", tokens=20, **facts):
        return self.respond(Block("assistant", text, tokens=tokens), **facts)

    def call(self, tool="Read", result="ok", tokens=1_000, thinking=0, **arguments):
        call_id = f"call-{len(self.turns) + 1}"
        call = Block("tool_call", json.dumps(arguments), tokens=20, tool=tool, call_id=call_id)
        self.respond(call, thinking=thinking)
        return self.given(Block("tool_result", result, tokens=tokens, call_id=call_id))

    def calls(self, count, **facts):
        for _ in range(count):
            self.call(**facts)
        return self

    def compacted(self, summary="So far.", tokens=300, reinjected=""):
        again = [Block("injected", reinjected, tokens=200)] if reinjected else []
        self.compact([Block("summary", summary, tokens=tokens), *again])
        return self

    def thread(self, thread_id="main", **facts):
        return self.build(thread_id, sized=True, **facts)

    def session(self, *others):
        return Session("scripted", threads=(self.thread(), *others))


def billed(thread, **changed):
    """The thread with the usage that its provider's rules give, but for `turn_3=Usage(...)` and the like."""
    usages = (changed.get(f"turn_{at}", usage) for at, usage in enumerate(billed_usages(thread), 1))
    return replace(thread, turns=tuple(replace(turn, usage=next(usages)) for turn in thread.turns))


def session_of(*threads):
    return Session("scripted", threads=threads)


def replayed(log, *settings, preset="as-logged", prices=None):
    session = log.session() if isinstance(log, Script) else log
    return Replayer(session, prices).replay(load_policy(preset, settings))


def main_of(log, *settings, **options):
    return replayed(log, *settings, **options).result.threads[0]


def last_window(log, *settings, **options):
    result = main_of(log, *settings, **options)
    return result.window(len(result.turns))


def texts(entries, *kinds):
    return [entry.block.text for entry in entries if entry.block.kind in kinds]


def sizes(result):
    return [turn.assembly.tokens for turn in result.turns]


def shown(entries):
    """All that a model would see of a window."""
    return [(it.block.kind, it.block.text, it.tokens, it.state, it.component) for it in entries]


def logged_cost(turn):
    """A turn's usage at list price, worked out without a replay."""
    prices = Prices()
    if not (pricing := prices.pricing_of(turn)) or not turn.usage:
        return None
    own = pricing.rates(turn.usage.prompt).cost(turn.usage + (turn.extra_usage or Usage()))
    return own + sum(filter(None, prices.side_costs(turn, turn.side_calls)))
