"""Every preset, on sampled turns of every public format, gives a request that the API's rules accept."""

import random

import pytest

from ctxlab.tokens.sizing import sized_thread
from tests.formats.reading import read_file
from tests.live.server import Server
from tests.runtime.sending import send_every_preset

FOLDERS = (
    *("api-captures", "atif", "claude-code", "codex", "gemini-cli", "langfuse", "messages"),
    *("mini-swe-agent", "opencode", "openhands", "otel", "pi", "swe-agent"),
)
LOGS, THREADS, TURNS = 6, 2, 3

pytestmark = pytest.mark.filterwarnings("ignore:The model .* is deprecated")


def test_every_format_is_listed(corpus):
    assert {it.name for it in corpus.iterdir() if it.is_dir()} - {"LICENSES"} == set(FOLDERS)


@pytest.mark.slow
@pytest.mark.parametrize("folder", FOLDERS)
def test_requests_are_accepted(corpus, folder):
    chance = random.Random(folder)
    files = (it for it in (corpus / folder).rglob("*") if it.is_file() and it.stat().st_size)
    paths = sorted(it for it in files if ".meta." not in it.name)
    paths = chance.sample(paths, min(LOGS, len(paths)))
    built = sent = 0
    with Server(window=10**7) as server, server.client() as client:
        for path in paths:
            threads = [it for session in read_file(path)[0] for it in session.threads if it.turns]
            for thread in map(sized_thread, threads[:THREADS]):
                last = len(thread.turns)
                numbers = {last, *(chance.randint(1, last) for _ in range(TURNS - 1))}
                counts = send_every_preset(client, thread, sorted(numbers), path.name)
                built, sent = built + counts[0], sent + counts[1]
                assert len(server.bodies) == counts[1]
                server.requests.clear()
    print(f"{folder}: {len(paths)} logs, {built} requests, {sent} distinct")
    assert sent
