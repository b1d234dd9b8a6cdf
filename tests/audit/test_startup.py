import pytest

from ctxlab.assembler.policy import Policy
from ctxlab.audit.listings import Item, listed_in
from ctxlab.audit.startup import startup_items, startup_summary
from ctxlab.model import Block
from tests.audit.scripting import READ, WRITE, Script

SKILLS = (
    "Skills on offer:\n\n- moor: Ties a boat up.\nAlso on two lines.\n- yard:paint: Paints a hull.\n- sail"
)
SERVERS = "# Servers\n\n## tide tables\nAsk first.\n## Limits\nTen a day.\n\n## fees\nIn cents."
RULES = "/harbour/AGENTS.md\nRun scripts/check_fees.sh before you finish."


def harbour(**options):
    script = Script(**options)
    for tool, tokens in (("read", 300), ("mcp__fees__quote", 400), ("mcp__fees__refund", 600)):
        script.add("tool_schema", "{}", tokens, tool=tool)
    script.add("injected", "On demand:\nfetch\nmcp__tide_tables__high\nmcp__tide_tables__low", 60)
    script.add("injected", SERVERS, 80, source="mcp_instructions_delta")
    script.add("injected", SKILLS, 200, source="skill_listing")
    return script.add("note", RULES, 500, source="/harbour/AGENTS.md").user()


def items_of(script, *children):
    replayer = script.replayer(*children)
    return {item.name or item.kind: item for item in startup_items(replayer, replayer.session.main)}


def test_the_items_add_up_to_the_first_prompt_less_the_conversation():
    script = harbour().say().add("injected", "A later reminder.", 70).chat(2)
    items = items_of(script)
    assert {name: item.kind for name, item in items.items() if item.name} == {
        **{"read": "tool", "fees": "mcp_server", "tide_tables": "mcp_server"},
        **{"moor": "skill", "yard:paint": "skill", "sail": "skill", "/harbour/AGENTS.md": "instruction_file"},
    }
    opening = script.thread().prompt_sizes()[0] - 50
    assert sum(item.tokens for item in items.values()) == opening
    assert sum(item.saving_tokens for item in items.values()) == 3 * opening
    assert items["fees"].tokens == pytest.approx(1000 + 80 * len("## fees\nIn cents.") / len(SERVERS), abs=1)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "<s>\n### Available skills\n- moor: (file: a/SKILL.md)\n### Rules\n- Note: no skill\n</s>",
            ["moor"],
        ),
        ("<available_skills>\n<skill>\n<name>moor</name>\n</skill>\n</available_skills>", ["moor"]),
        (r'{"description":"<available_skills>\n<skill>\n<name>\nmoor\n</name></skill>"}', ["moor"]),
        ("<tools>\n- goals: Built in.\n- mcp__fees: Quotes a berth.\n</tools>", ["fees"]),
        ("Servers:\n- mcp__fees (by search): Quotes a berth.", ["fees"]),
        ("Call it as mcp__fees__quote if you must.\n- moor: not a list of skills", []),
    ],
)
def test_each_way_of_listing(text, names):
    assert [item.name for item in listed_in(Block("system", text))] == names


def test_a_heading_in_a_servers_instructions_is_no_server():
    block = Block("injected", SERVERS, source="mcp_instructions_delta")
    assert [item.name for item in listed_in(block, [Item("mcp_server", "fees")])] == ["tide_tables", "fees"]


@pytest.mark.parametrize(
    ("tool", "arguments", "used"),
    [
        ("mcp__fees__quote", {}, {"fees"}),
        ("exec", {"code": "await tools.mcp__tide_tables__high({})"}, {"tide_tables"}),
        ("ReadMcpResourceTool", {"server": "tide tables"}, {"tide_tables"}),
        ("Skill", {"skill": "yard:paint"}, {"yard:paint"}),
        ("read", {"path": "/skills/paint/SKILL.md"}, {"yard:paint", "read"}),
        ("shell", {"command": "scripts/check_fees.sh"}, {"/harbour/AGENTS.md"}),
        ("ToolSearch", {"query": "select:mcp__tide_tables__high moor"}, set()),
    ],
)
def test_what_counts_as_a_use(tool, arguments, used):
    items = items_of(harbour().call(tool, arguments).say())
    assert {name for name, item in items.items() if item.uses} == used


def test_a_skill_that_the_user_types_is_used():
    assert items_of(harbour().add("injected", "<command-name>/moor</command-name>").say())["moor"].uses == 1


def test_the_saving_is_what_a_replay_without_the_item_saves():
    script = Script(billed=True).add("tool_schema", "{}", 1000, tool="mcp__fees__quote").chat(5)
    replayer = script.replayer()
    without = replayer.replay(Policy.model_validate({"select_tools": {"keep": 0}})).result.totals.cost_usd
    saving = items_of(script)["fees"].saving_usd
    assert saving == pytest.approx(1000 * (WRITE + 4 * READ))
    assert saving == pytest.approx(replayer.baseline.totals.cost_usd - without)


def test_sub_agents_copies_and_uses_count_for_the_session():
    child = harbour().call("mcp__fees__quote", {}).say().thread("child", role="subagent", parent="main")
    alone, together = items_of(harbour().say())["fees"], items_of(harbour().say(), child)["fees"]
    assert (alone.uses, together.uses) == (0, 1)
    assert (together.tokens, together.saving_tokens) == (alone.tokens, 3 * alone.saving_tokens)


def test_the_summary_names_what_was_never_used_and_no_price_that_is_unknown():
    items = list(items_of(harbour(model="unheard-of").call("mcp__fees__quote", {}).say()).values())
    assert {item.saving_usd for item in items} == {None}
    assert "1 MCP server and 3 skills were never used" in startup_summary(items)
    assert "$" not in startup_summary(items)


def test_the_finding_says_what_was_never_used():
    script = harbour(system=20_000).chat(4)
    assert "2 MCP servers and 3 skills were never used" in script.finding("startup-overhead").summary


def test_a_call_that_a_fork_took_over_is_not_counted_again():
    parent, fork = harbour().call("mcp__fees__quote", {}).say(), harbour()
    fork.add("tool_call", "{}", tool="mcp__fees__quote", call_id="old").add(
        "tool_result", "ok", call_id="old"
    )
    assert items_of(parent, fork.say().thread("fork", role="subagent", parent="main"))["fees"].uses == 1
