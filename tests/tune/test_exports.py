import json
import tomllib
from random import Random
from typing import get_args

import pytest
from anthropic.types import AnthropicBetaParam
from anthropic.types.beta import BetaContextManagementConfigParam
from pydantic import TypeAdapter, ValidationError

from ctxlab.assembler.policy_files import load_policy, parse_policy, policy_data, validated
from ctxlab.tune.describing import described
from ctxlab.tune.spaces import SUMMARY_TOKENS, Scale
from ctxlab.tune.targets import ANTHROPIC, CLAUDE_CODE, CODEX, CTXLAB, LANGCHAIN, TARGETS
from tests.replay.scripts import Script, main_of

SCALES = [Scale(5_000), Scale(600_000), Scale(300_000, 64_000)]
CONTEXT_MANAGEMENT = TypeAdapter(BetaContextManagementConfigParam)


def policies(target):
    """Each family's lowest and highest settings, and some between."""
    for family in (family for scale in SCALES for family in target.space(scale)):
        random, choices = Random(0), family.choices.values()
        drawn = [[random.randrange(len(it)) for it in choices] for _ in range(4)]
        for indices in ([0] * len(choices), [-1] * len(choices), *drawn):
            yield validated(family.policy(indices))


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_no_space_lets_the_search_cheat(target):
    for policy in policies(target):
        assert (policy.model, policy.cache, policy.budget) == (None, load_policy().cache, None)
        assert not policy.compaction or policy.compaction.summary_tokens == SUMMARY_TOKENS
        assert not policy.clear_tool_results or policy.clear_tool_results.keep >= 3


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_every_setting_that_is_searched_reaches_the_export(target):
    for family in target.space(Scale(600_000)):
        for at, values in enumerate(family.choices.values()):
            indices = (
                [index * (it == at) for it in range(len(family.choices))] for index in range(len(values))
            )
            assert len({target.export(validated(family.policy(it))) for it in indices}) == len(values)


@pytest.mark.parametrize(
    "target, default, lower",
    [
        (CLAUDE_CODE, "Compact 33k below the model's window", "Compact at 167k"),
        (CODEX, "Compact at 90% of the window", "Compact at 200k or 90% of the window"),
    ],
)
def test_an_agents_default_threshold_is_described_by_the_window(target, default, lower):
    (family,) = target.space(Scale(100_000))
    assert [described(family.policy([index, 0])).split(";")[0] for index in (0, 1)] == [default, lower]


@pytest.mark.parametrize(
    "setting, line",
    [
        ("prune.keep_recent=4", "Prune (turns kept: results 4) with 10% pointers, patience 12"),
        ("clear_tool_results.keep=10", "Clear all but the last 10 results"),
        ("compaction.keep_recent=3", "Never compact"),
        ("cap_tool_output.keep=tail", "Cap results at 4k"),
        ("scratch.over=1k", "Scratch store"),
        ("budget.total=50k", "Budgets"),
        ("logged_edits=undo", "No rule is on"),
        ("prune=off", "As logged"),
    ],
)
def test_any_policy_that_a_sweep_can_give_is_described(setting, line):
    assert described(policy_data(load_policy(settings=[setting]))) == line


def test_a_ctxlab_export_reads_back_as_the_same_policy():
    for policy in policies(CTXLAB):
        assert parse_policy(CTXLAB.export(policy).encode()).model_dump() == policy.model_dump()


def accepted(config):
    """The SDK's types check a list's items only as they are read, and pass over unknown keys in silence."""
    return list(CONTEXT_MANAGEMENT.validate_python(config, strict=True)["edits"])


def test_anthropic_s_own_types_accept_its_export():
    for policy in policies(ANTHROPIC):
        request = json.loads(ANTHROPIC.export(policy))
        edits = request["context_management"]["edits"]
        assert accepted(request["context_management"]) == edits
        assert set(request["betas"]) <= set(get_args(get_args(AnthropicBetaParam)[1]))
        rules = (
            policy.clear_tool_results and policy.clear_tool_results.trigger,
            policy.compaction and policy.compaction.threshold,
        )
        assert [it["trigger"]["value"] for it in edits] == [it for it in rules if it]
        assert policy.server_side and (not policy.compaction or policy.compaction.threshold >= 50_000)
    with pytest.raises(ValidationError):
        accepted({"edits": [{"type": "clear_tool_uses_20250919", "keep": 3}]})


def test_the_agents_exports_stay_in_their_ranges():
    for policy in policies(CLAUDE_CODE):
        variables = (settings := json.loads(CLAUDE_CODE.export(policy)))["env"]
        window = int(variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"])
        assert 100_000 <= window <= 1_000_000
        assert 4_000 <= settings["bashOutputMaxChars"] == policy.scratch.over_characters <= 30_000
        assert variables["BASH_MAX_OUTPUT_LENGTH"] == str(settings["bashOutputMaxChars"])
        assert policy.compaction.threshold_tokens(200_000) == min(window, 200_000) - 33_000
    for policy in policies(CODEX):
        config = tomllib.loads(CODEX.export(policy))
        assert policy.compaction.threshold_tokens(100_000) == min(
            config["model_auto_compact_token_limit"], 90_000
        )
        limit, cap = config["tool_output_token_limit"], policy.cap_tool_output
        assert limit <= 10_000 and (cap.tokens, set(cap.per_tool.values())) == (1.2 * limit, {limit})


@pytest.fixture(scope="module")
def langchain():
    pytest.importorskip("langchain", reason="needs the test extra")
    from langchain import agents, messages
    from langchain_core.language_models import GenericFakeChatModel

    class Scripted(GenericFakeChatModel):
        """Counts four characters as a token, and notes what it is sent."""

        prompts: list = []  # noqa: RUF012 (pydantic copies it)

        def bind_tools(self, tools, **_):
            return self

        def get_num_tokens_from_messages(self, messages, tools=None):
            return sum(len(it.content) // 4 + 20 * len(getattr(it, "tool_calls", ())) for it in messages)

        def _generate(self, messages, *arguments, **options):
            self.prompts.append(messages)
            result = super()._generate(messages, *arguments, **options)
            reply = result.generations[0].message
            prompt, output = (self.get_num_tokens_from_messages(it) for it in (messages, [reply]))
            reply.usage_metadata = {
                "input_tokens": prompt,
                "output_tokens": output,
                "total_tokens": prompt + output,
            }
            return result

    return agents, messages, Scripted


def middleware_of(policy, model):
    exec(LANGCHAIN.export(policy), exported := {})
    return exported["middleware"](model)


def test_langchain_builds_its_middleware_from_the_export(langchain):
    agents, _, scripted = langchain
    for policy in policies(LANGCHAIN):
        (built,) = middleware_of(policy, scripted(messages=iter(())))
        assert isinstance(built, agents.middleware.AgentMiddleware)
        if clearing := policy.clear_tool_results:
            assert [(it.trigger, it.keep, it.clear_at_least) for it in built.edits] == [
                (clearing.trigger, clearing.keep, 0)
            ]
        else:
            assert built.trigger == ("tokens", policy.compaction.threshold)
            assert built.keep == ("messages", policy.compaction.keep_recent)


@pytest.mark.parametrize("is_default", [True, False])
def test_the_preset_clears_the_same_results_as_a_real_langchain_agent(langchain, is_default):
    agents, messages, scripted = langchain
    sizes = [9_000, 30_000, 500, 22_000, 14_000, 20_000, 4_000, 800, 26_000, 3_000, 12_000, 100]
    settings = [] if is_default else ["clear_tool_results.trigger=62k", "clear_tool_results.keep=2"]

    def read(number: int) -> str:
        """Reads a file."""
        return "word" * sizes[number]

    calls = [{"name": "read", "args": {"number": at}, "id": f"call-{at + 1}"} for at in range(len(sizes))]
    model = scripted(messages=iter([*(messages.AIMessage("", tool_calls=[it]) for it in calls), "Done."]))
    stock = [agents.middleware.ContextEditingMiddleware(token_count_method="model")]
    middleware = stock if is_default else middleware_of(load_policy("langchain", settings), model)
    agent = agents.create_agent(model, [read], system_prompt="rule" * 2_000, middleware=middleware)
    agent.invoke({"messages": [messages.HumanMessage("task" * 100)]})
    theirs = [[it.tool_call_id for it in prompt if it.content == "[cleared]"] for prompt in model.prompts]

    script = Script().user()
    for tokens in sizes:
        script.call(tokens=tokens)
    result = main_of(script.say(), *settings, preset="langchain")
    ours = [
        [it.block.call_id for it in result.window(turn.number) if it.state == "cleared"]
        for turn in result.turns
    ]
    assert ours == theirs
    assert not theirs[3] and len(theirs[-1]) == len(sizes) - (3 if is_default else 2)
