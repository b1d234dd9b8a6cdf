"""Anthropic's usage: passes, side calls, tiers and server tools."""

import msgspec
import pytest

from ctxlab.model import Block, SideCall, Usage
from ctxlab.wire.anthropic.usage import AnthropicUsage, split_at_last_pass
from ctxlab.wire.types import Billing


def billing(**usage):
    return msgspec.convert(usage, AnthropicUsage).billing("sonnet")


def step(kind, prompt, output, **fields):
    return {"type": kind, "input_tokens": prompt, "output_tokens": output} | fields


def test_the_window_is_the_last_pass_and_the_rest_are_side_calls_on_their_own_models():
    steps = [step("message", 100, 5), step("advisor_message", 120, 40, model="opus"), step("message", 150, 7)]
    assert billing(input_tokens=250, output_tokens=12, iterations=steps) == Billing(
        "sonnet",
        Usage(input=150, output=7),
        (
            SideCall("pass", "sonnet", Usage(input=100, output=5)),
            SideCall("advisor", "opus", Usage(input=120, output=40)),
        ),
    )


def test_a_single_pass_is_the_response_itself():
    found = billing(input_tokens=100, output_tokens=9, iterations=[step("message", 100, 1)])
    assert found == Billing("sonnet", Usage(input=100, output=9))


@pytest.mark.parametrize("stated", [0, 20])
def test_a_compaction_is_never_the_window_even_when_it_comes_last(stated):
    found = billing(input_tokens=stated, iterations=[step("message", 20, 0), step("compaction", 900, 5)])
    assert found.usage == Usage(input=20)
    assert found.side_calls == (SideCall("compaction", "sonnet", Usage(input=900, output=5)),)


@pytest.mark.parametrize(("written", "billed"), [(0, []), (3, [("fable", 100)])])
def test_a_model_that_declined_is_billed_only_if_it_had_begun_to_answer(written, billed):
    steps = [step("message", 100, written, model="fable"), step("fallback_message", 103, 8, model="opus")]
    found = billing(input_tokens=103, output_tokens=8, iterations=steps)
    assert (found.model, found.usage) == ("opus", Usage(input=103, output=8))
    assert [(call.model, call.usage.prompt) for call in found.side_calls] == billed


def test_an_iteration_of_a_new_type_is_still_billed():
    found = billing(input_tokens=9, iterations=[step("message", 9, 0), step("review", 50, 2, model="haiku")])
    assert found.side_calls == (SideCall("other", "haiku", Usage(input=50, output=2)),)


def test_passes_inherit_the_cache_lifetime_that_only_the_total_states():
    steps = [step("message", 1, 1, cache_creation_input_tokens=size) for size in (30, 10)]
    found = billing(
        cache_creation_input_tokens=40, cache_creation={"ephemeral_1h_input_tokens": 40}, iterations=steps
    )
    assert (found.side_calls[0].usage.cache_write_1h, found.usage.cache_write_1h) == (30, 10)


@pytest.mark.parametrize(
    ("speed", "service_tier", "tier"),
    [(None, None, ""), ("standard", "standard", ""), ("fast", "standard", "fast"), (None, "batch", "batch")],
)
def test_the_tier_is_the_speed_or_else_the_service_tier(speed, service_tier, tier):
    assert billing(speed=speed, service_tier=service_tier).tier == tier


def test_server_tools_that_were_used_are_counted():
    uses = {"web_search_requests": 2, "web_fetch_requests": 0, "note": None}
    assert billing(server_tool_use=uses).server_tools == (("web_search", 2),)


def test_the_last_pass_read_what_server_tools_returned():
    output = [Block("tool_call"), Block("tool_result"), Block("assistant")]
    two = billing(iterations=[step("message", 10, 1), step("message", 90, 1)])
    assert split_at_last_pass(output, two) == (output[:2], output[2:])
    assert split_at_last_pass(output, billing(input_tokens=10)) == ([], output)
