"""Under any policy, a context's requests are valid, and its recording gives back their windows."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import ctxlab
from ctxlab.assembler.summaries import text_of
from ctxlab.tokens.sizing import sized_thread
from tests.formats.reading import read_file
from tests.integrations.test_context import MODEL, prose
from tests.live.request_rules import Signatures, check, positions
from tests.live.server import text, thinking, tool_use
from tests.replay.generated import TOOLS, policies

event = st.tuples(
    st.sampled_from([*TOOLS, "chat", "pin", "note"]),
    st.sampled_from([3, 200, 1_500]),
    st.booleans(),
    st.sampled_from([2, 3, 5]),
)


def play(context, events):
    """Yields each sent window and its bill, which varies against the text as no real one would."""
    signatures = Signatures()
    context.add_user("Begin.")
    for turn, (action, words, thinks, characters_per_token) in enumerate(events):
        request, said = context.request(), f"{turn} {prose(words, turn)}"
        check(request, signatures)
        billed = sum(len(str(part)) for _, part in positions(request)) // characters_per_token
        yield context.report.window, billed
        answer = tool_use(action, path="a") | {"id": f"c{turn}"} if action in TOOLS else text("Yes.")
        signatures.sign(request, content := [thinking("Hm.")] * thinks + [answer])
        context.add_reply({"content": content, "usage": {"input_tokens": billed, "output_tokens": 80}})
        if action == "search":
            context.add_chunks(
                [ctxlab.Chunk(f"{score} {said}", score=score) for score in (0.8, 0.9)], call_id=f"c{turn}"
            )
        elif action in TOOLS:
            context.add_result(f"c{turn}", {"id": turn, "body": said})
        elif action == "note":
            context.add_note(said)
        else:
            context.add_user(said, pinned=action == "pin")


def shown(window):
    return [(entry.block.kind, text_of(entry), entry.tokens) for entry in window]


@settings(max_examples=50)
@given(policies(never=["isolate"]), st.lists(event, min_size=4, max_size=10), st.booleans())
def test_any_policy(policy, events, summarises):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "run.jsonl"
        context = ctxlab.Context(
            policy,
            model=MODEL,
            system=prose(200),
            tools=[{"name": name, "input_schema": {"type": "object"}} for name in TOOLS],
            summariser=(lambda params: prose(len(str(params)) % 500 + 1)) if summarises else None,
            scratch=folder,
            log=log,
        )
        sent, bills = zip(*play(context, events), strict=True)
        assert list(map(shown, ctxlab.replay_recording(log))) == list(map(shown, sent))
        (session,), report = read_file(log)
    assert not report.problems
    for number, window in enumerate(sent, 1):
        logged = [(block.kind, block.text, block.tokens) for block in session.main.window(number)]
        assert logged == shown(entry for entry in window if entry.component != "unlogged")
    assert sized_thread(session.main).prompt_sizes() == list(bills)
