import pytest

from ctxlab.assembler.policy import STRATEGIES
from ctxlab.assembler.policy_files import load_policy, parse_policy, policy_toml, presets
from ctxlab.prices import Override, Prices
from tests.replay.scripts import SONNET, Script, main_of, replayed

WINDOW = Prices({SONNET: Override(window=200_000)})
# The most that a prompt may hold, and the rules that must have acted. A client that goes by its last
# bill can pass its threshold by one turn.
EXPECTED = {
    "as-logged": (700_000, set()),
    "unmanaged": (700_000, set()),
    "naive-truncation": (28_000, {"budget"}),
    "fixed-32k": (1_200 + 1_500 + 6_000 + 4_000, {"budget", "compaction"}),
    "shares-32k": (32_000, {"budget", "rolling_summary"}),
    "anthropic-clear": (125_000, {"clear_tool_results"}),
    "anthropic-compact": (150_000, {"compaction"}),
    "claude-code": (167_000, {"scratch", "compaction"}),
    "codex": (180_100, {"cap_tool_output", "compaction"}),
    "gemini-cli": (104_100, {"clear_tool_results", "compaction"}),
    "langchain": (170_000, {"clear_tool_results"}),
    "last-10-results": (170_000, {"clear_tool_results"}),
    "opencode": (172_100, {"cap_tool_output", "compaction"}),
    "openhands": (700_000, {"cap_tool_output", "rolling_summary"}),
    "recommended": (180_000, {"thin", "compaction"}),
    "swe-agent": (700_000, {"cap_tool_output"}),
}


@pytest.fixture(scope="module")
def session():
    script = Script().user().calls(8, tokens=50).call("Bash", "line " * 32_000, tokens=40_000)
    for _ in range(40):
        script.calls(3, result="line " * 3_200, tokens=4_000).say("word " * 2_000, 2_500).user()
    return script.say().session()


@pytest.mark.parametrize("name", presets())
def test_a_preset_does_what_it_says(session, name):
    outcome = replayed(session, preset=name, prices=WINDOW).result
    most, rules = EXPECTED[name]
    assert outcome.totals.peak_prompt_tokens <= most
    assert outcome.active_rules() == rules
    assert presets()[name].endswith(".")


@pytest.mark.parametrize("name", presets())
def test_a_preset_survives_download_and_upload(name):
    assert (
        parse_policy(policy_toml(load_policy(name)).encode()).model_dump() == load_policy(name).model_dump()
    )


@pytest.mark.parametrize(
    ("name", "tool", "at_the_cap"),
    [
        ("claude-code", "Bash", 30_000),
        ("codex", "exec_command", 40_150),
        ("codex", "exec", 48_030),
        ("opencode", "bash", 51_500),
        ("gemini-cli", "run_shell_command", 40_300),
    ],
)
def test_a_clients_preset_leaves_what_the_client_let_through_and_caps_more(name, tool, at_the_cap):
    def size_sent(characters):
        script = Script().user().call(tool, "x" * characters, tokens=25_000).say()
        return main_of(script, preset=name).turns[-1].assembly.components["tool_output"]

    assert size_sent(at_the_cap) == 25_000 > size_sent(at_the_cap + 500)


def test_claude_code_leaves_a_preview_of_a_long_output_and_the_rest_can_be_fetched():
    output = "see src/first_1.py\n" + "and so on\n" * 4_498 + "see src/last_1.py"
    script = Script().user().call("Bash", output, tokens=15_000, command="make")
    script.call(path="src/first_1.py").call(path="src/last_1.py").say()
    result = main_of(script, preset="claude-code")
    assert result.turns[1].assembly.components["tool_output"] == pytest.approx(15_000 / 20, abs=30)
    assert [(miss.need.value, bool(miss.fetch)) for miss in result.misses] == [("src/last_1.py", True)]


def test_the_two_32k_presets_share_out_the_window():
    components = ("system", "tools", "memory", "retrieved")
    fixed, shares = (load_policy(name).budget.limits for name in ("fixed-32k", "shares-32k"))
    assert [fixed[it] for it in (*components, "history", "tool_output")] == [
        1200,
        2000,
        1500,
        8000,
        6000,
        4000,
    ]
    assert [shares[it] for it in (*components, "conversation")] == [1600, 3200, 4800, 9600, 12800]


def test_techniques_run_in_order_however_the_file_lists_them():
    policy = load_policy(settings=[f"{strategy.rule}=on" for strategy in reversed(STRATEGIES)])
    order = [strategy.rule for strategy in policy.strategies()]
    landmarks = [
        "cap_tool_output",
        "scratch",
        "retrieval",
        "clear_tool_results",
        "compaction",
        "budget",
        "placement",
    ]
    assert [rule for rule in order if rule in landmarks] == landmarks
