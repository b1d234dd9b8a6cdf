"""A task long enough to be compacted, and a replay's prediction of it beside what a client really sent."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from ctxlab.importer import import_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from tests.clients.sandbox import start
from tests.clients.scenario import MATERIAL, gate_log, invoices
from tests.clients.wire import Reply, count_tokens

REQUEST = "Follow the trail of harbour files to its end, and report any fault."
PROSE, CODE = (
    (MATERIAL / path).read_text(encoding="utf-8") for path in ("research/web.txt", "coding/session.txt")
)


@dataclass(frozen=True)
class Trail:
    """Each file's first line names the next file, so each call uses a value from the result before it."""

    sizes: tuple[int, ...]
    """Of the files, in characters."""
    delegated: int = 0
    """How many of the files a sub-agent reads, after the main thread has read two."""
    new_requests: tuple[int, ...] = ()
    """The model stops before each of these files, until the user sends another message."""
    summary_tokens: int = 3_000
    """What the presets assume. No replay can know how much a model will write."""

    def files(self):
        return {
            f"project/{_path(at)}": f"next: {_path(at + 1)}\n{_text(at, size)}"[: size - 1] + "\n"
            for at, size in enumerate(self.sizes)
        }

    def script(self, client, held=()):
        """Each `held` reply, such as ("main", 3), waits for a file such as "main-3" in the run's folder."""
        reads = [Reply("Reading on.", [client.shell(f"cat {_path(at)}")]) for at in range(len(self.sizes))]
        main = []
        for at, read in enumerate(reads):
            if at == 2 and self.delegated:
                main += [Reply(calls=[call]) for call in client.delegate("Check the first files again.")]
            main += [*[Reply("No fault so far.")] * (at in self.new_requests), read]
        summary = PROSE[: len(PROSE) * self.summary_tokens // count_tokens(PROSE)]
        tag = "state_snapshot" if client.name == "gemini-cli" else "summary"
        script = {
            "main": [*main, Reply("No fault.")],
            "subagent": [*reads[: self.delegated], client.hand_back("They agree.")],
            "summariser": [Reply(f"<{tag}>{summary}</{tag}>")] * len(reads),
        }
        for role, turn in held:
            script[role][turn - 1] = replace(script[role][turn - 1], waits_for=f"{role}-{turn}")
        return script

    def start(self, client, folder, held=(), **options):
        messages = [REQUEST, *["Go on."] * len(self.new_requests)]
        return start(client, folder, self.script(client, held), messages, files=self.files(), **options)

    def run(self, client, folder, **options):
        with self.start(client, folder, **options) as run:
            return run.wait()


def _path(number):
    return f"trail/quay_{number:03}.txt"


def _text(number, characters):
    """In turn prose, code, a log and JSON, which have very different numbers of characters to a token."""
    lines = characters // 40
    text = PROSE * 9, CODE * 2, gate_log(number, lines), invoices(number, lines)
    return text[number % 4][number * 200 * (number % 4 < 2) :]


class Course(NamedTuple):
    """How a session went."""

    compactions: list[int]
    """The main thread's turns whose prompts were the first after a compaction."""
    prompts: list[int]
    """Of the main thread's turns."""
    tokens: int
    """In all prompts: those of the sub-agents and the summariser too."""


def predicted(run, policy):
    """The course of the run's session under the policy, from its log alone."""
    store = Store()
    (session_id,) = import_logs(store, [run.logs]).session_ids
    threads = Replayer(store.load(session_id)).replay(policy).result.threads
    turns = [turn for thread in threads for turn in thread.turns]
    return Course(
        [turn.number for turn in threads[0].turns if turn.extra_calls],
        [turn.assembly.tokens for turn in threads[0].turns],
        sum(turn.assembly.tokens + sum(call.usage.prompt for call in turn.extra_calls) for turn in turns),
    )


def observed(run):
    """The course of the run, from the requests that the model received."""
    calls = run.billed("main", "summariser")
    before = [earlier for earlier, request in pairwise(calls) if request.role == "main"]
    return Course(
        [number for number, request in enumerate(before, 2) if request.role == "summariser"],
        [request.bill.prompt for request in run.billed("main")],
        sum(request.bill.prompt for request in run.billed("main", "subagent", "summariser")),
    )


def assert_as_predicted(real, prediction):
    assert prediction.compactions
    assert real.compactions == pytest.approx(prediction.compactions, abs=1)
    assert len(real.prompts) == len(prediction.prompts)
    assert sum(real.prompts) == pytest.approx(sum(prediction.prompts), rel=0.05)
    assert real.tokens == pytest.approx(prediction.tokens, rel=0.05)
