"""What only a real service can confirm: that it accepts our requests, caches them and counts as we do.

Each test runs against the loopback server. It also runs against CTXLAB_TEST_URL, which may cost money, if
that and CTXLAB_TEST_KEY are both set. No other variable is read for an address or a key.
"""

import asyncio
import os
import secrets

import anthropic
import pytest

import ctxlab
from ctxlab.live.counting import Counting
from ctxlab.live.endpoint import DEFAULT_MODEL, Endpoint, find_endpoint
from ctxlab.live.reruns import Rerun
from ctxlab.live.windows import HandEdits
from ctxlab.wire.protocols import ANTHROPIC
from tests.live.asking import COMPACTING, finished, tickets, windows_of
from tests.live.server import API_KEY, Server, thinking, tool_use

# Read on import, since the tests themselves run without any CTXLAB_ variable.
URL, KEY = (os.environ.get(f"CTXLAB_TEST_{name}", "").strip() for name in ("URL", "KEY"))
MODEL = os.environ.get("CTXLAB_TEST_MODEL") or DEFAULT_MODEL
CAP_DOLLARS = 0.25
ESTIMATE_TOLERANCE = 0.25
CLEARING = ("clear_tool_results.trigger=300", "clear_tool_results.keep=1")
PAGE_TOOL = {
    "name": "read",
    "description": "Returns a page of the ledger.",
    "input_schema": {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]},
}
PUZZLE = (
    "Read four pages of the ledger, one call at a time. Start at the page whose number is the count of "
    "primes between 100 and 150. Each page says how to work out the next. Think before each call."
)


@pytest.fixture(params=["loopback", "given"])
def endpoint(request):
    if request.param == "loopback":
        with Server([thinking("The next page."), tool_use("read", page=10)]) as server:
            yield Endpoint(server.url, API_KEY)
    elif URL and KEY:
        yield find_endpoint(URL, KEY, "CTXLAB_TEST_KEY")
    else:
        pytest.skip("needs CTXLAB_TEST_URL and CTXLAB_TEST_KEY")


def ledger(lines):
    return "\n".join(
        f"Crate {number} left the harbour at noon, with tea for the north." for number in range(lines)
    )


def results_of(plan, endpoint):
    run = finished(plan, endpoint, key=endpoint.key, timeout=120, dollars=CAP_DOLLARS, tokens=100_000)
    assert (run.job.status, run.job.problem) == ("finished", "")
    return run.results


def windows(*settings, **changes):
    return windows_of(tickets(), *settings, model=MODEL, max_tokens=256, **changes)


def test_edited_windows_are_accepted(endpoint):
    by_hand = HandEdits(off=frozenset({4}), texts={3: "ticket_77 is open"})
    unedited = windows().request(8).params
    for edited in (windows(*COMPACTING), windows(*CLEARING), windows(edits=by_hand)):
        assert edited.request(8).params != unedited
        (attempt,) = results_of(Rerun(edited, [8]), endpoint)
        assert attempt.answer.usage, attempt.answer.failure


def test_a_repeated_request_is_read_from_the_cache(endpoint):
    # Longer than any model's shortest cached prefix, and unlike that of any earlier run of this test.
    system = f"Ledger {secrets.token_hex(8)}.\n{ledger(350)}"
    attempts = results_of(Rerun(windows(system=system), [8], samples=2), endpoint)
    first, second = (attempt.answer.usage for attempt in attempts)
    assert first.cache_write > 0.9 * first.prompt
    assert second.cache_read == first.cache_read + first.cache_write


def test_the_count_is_the_billed_prompt_and_near_our_estimate(endpoint):
    counted = windows(system=ledger(60))
    (count,) = results_of(Counting(counted, [8]), endpoint)
    (attempt,) = results_of(Rerun(counted, [8]), endpoint)
    assert count.exact == pytest.approx(attempt.answer.usage.prompt, rel=0.02)
    assert count.estimated == pytest.approx(count.exact, rel=ESTIMATE_TOLERANCE)


def test_signed_thinking_is_accepted_before_and_after_an_edit_and_a_forgery_is_not(endpoint):
    policy = ctxlab.load_policy("as-logged", CLEARING)
    context = ctxlab.Context(policy, model=MODEL, system="Be brief.", tools=[PAGE_TOOL])
    context.add_user(PUZZLE)
    signed, is_edited = [], False
    for _ in range(4):
        request = context.request() | {"thinking": {"type": "adaptive"}}
        calls = context.add_reply(create(endpoint, request))
        signed += [request] * any(block.signature for block in ANTHROPIC.request(request).blocks)
        is_edited |= bool(signed) and any(entry.state == "cleared" for entry in context.report.window)
        for call in calls:
            context.add_result(
                call.id, f"{ledger(20)}\nNext: the sum of the primes below this page's number."
            )
        if not calls:
            context.add_user("Read the next page.")
    assert signed, "The model never thought, so no signature was tested."
    assert is_edited, "Nothing was cleared after the model had thought, so no edit was tested."

    parts = ANTHROPIC.request(signed[0]).parts
    thought = next(part.value for part in parts if part.block.signature)
    thought["data" if "data" in thought else "signature"] = "Zm9yZ2Vk"
    with pytest.raises(anthropic.BadRequestError):
        create(endpoint, signed[0])


def create(endpoint, request):
    async def send():
        async with endpoint.client() as client:
            return await client.messages.create(**request)

    return asyncio.run(send())
