"""Small logs with chosen labels and bills, and scripted sessions through the proxy's two arms."""

import random
from contextlib import contextmanager
from unittest import mock

from ctxlab.formats.builder import ThreadBuilder
from ctxlab.formats.native import write_native
from ctxlab.model import Block, Session, Usage
from tests.proxy.agent import Agent, ledger, proxy_to


def write_session(folder, name, labels, prompts=(1000,), model="claude-sonnet-4-5", time=None, **facts):
    """Writes a session with a user message and a turn for each of `prompts`, billed that many tokens."""
    builder = ThreadBuilder()
    for number, prompt in enumerate(prompts):
        builder.add(Block(kind="user", text=f"Request {number} of {name}"))
        usage = prompt and Usage(input=prompt)
        builder.turn([Block(kind="assistant", text="Done.")], usage=usage, model=model, time=time)
    write_thread(folder, name, labels, builder, **facts)


def write_thread(folder, name, labels, builder, **facts):
    session = Session(name, threads=(builder.build("main"),), labels=labels, **facts)
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.jsonl").write_bytes(b"".join(write_native(session)))


@contextmanager
def two_arms(server, folder, policy):
    """Yields the address of a proxy that leaves 6 of its first 12 sessions alone."""
    draws = mock.patch("ctxlab.integrations.recordings.sessions.random", random.Random(6))
    with draws, proxy_to(server.url, folder, policy=policy, control=0.5) as url:
        yield url


def read_ledgers(server, url, numbers, lines):
    """Runs a session for each number, in which the agent reads one ledger."""
    for number in numbers:
        agent = Agent(server, url, task=f"quay{number}")
        agent.step(ledger(f"quay{number}", lines + 5 * number))
        agent.step("Nothing else.")
