"""What ctxlab reads from each real client's logs, against what the model received from that client."""

from collections import Counter
from functools import cache

import pytest

from ctxlab.audit.startup import startup_items
from ctxlab.replay import Replayer
from ctxlab.wire.protocols import protocol_at
from tests.clients import scenario
from tests.clients.availability import require
from tests.clients.comparison import COMPONENTS, Comparison
from tests.clients.mcp_server import TICKET
from tests.clients.programs import CLAUDE_CODE, CLIENTS, CODEX, GEMINI_CLI, OPENCODE, PI
from tests.wire.editing import check_request

MAX_UNLOGGED, MAX_ERROR = 0.03, 0.10
# Tokens. Without the whole prompt to calibrate by, the framing of a few short results is a guess.
FRAMING_SLACK = 20
# The other two log neither their system prompt nor their tools.
LOG_WHOLE_PROMPT = (CLAUDE_CODE, CODEX, PI)
LOGGED_COMPONENTS = [
    (client, component)
    for client in CLIENTS.values()
    for component in (COMPONENTS if client in LOG_WHOLE_PROMPT else ["tool_output"])
]
# The calls whose usage is in the log, where that is not all of them.
LOGGED_ROLES = {GEMINI_CLI: ("main", "subagent"), OPENCODE: ("main", "subagent", "summariser")}


def name(value):
    return getattr(value, "name", value)


every_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=name)
whole_prompt = pytest.mark.parametrize("client", LOG_WHOLE_PROMPT, ids=name)
logged_components = pytest.mark.parametrize(("client", "component"), LOGGED_COMPONENTS, ids=name)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Runs each client once, when a test first asks for it."""

    @cache
    def compare(client):
        with scenario.start_scenario(require(client), tmp_path_factory.mktemp(client.name)) as run:
            return Comparison(run.wait())

    return compare


@every_client
def test_the_client_goes_through_the_whole_scenario(compared, client):
    """If this fails, the client has changed how it is driven, and the other tests prove little."""
    run, script = compared(client).run, scenario.script(client)
    assert [request.reply for request in run.billed("main")] == script["main"]
    assert [request.reply for request in run.billed("subagent")] == (
        [] if client is PI else script["subagent"]
    )
    sent = "\n".join({part.text for request in run.billed("main") for part in request.parts})
    for text in (TICKET, scenario.SKILL.splitlines()[-1], scenario.INSTRUCTIONS.splitlines()[-1]):
        assert text in sent
    gate_log = (run.project / "gate.log").read_text().splitlines()
    assert 0 < len(set(gate_log) & set(sent.splitlines())) < len(gate_log) / 2, "the long output is capped"
    assert compared(client).true_compactions() > 0
    resumed = next(request for request in run.billed("main") if scenario.MESSAGES[1] in request.text("rest"))
    assert resumed.tokens("tool_output"), "the second message continues the session"
    assert any(request.bill.cache_read for request in run.billed())


@every_client
def test_the_logs_are_one_session_and_every_record_is_known(compared, client):
    report = compared(client).imported.report
    assert (report.problems, dict(report.unknown_records)) == ([], {})
    assert len(compared(client).sessions) == 1


@every_client
def test_each_turns_prompt_is_what_was_sent(compared, client):
    pairs = compared(client).pairs()
    assert [pair.prompt for pair in pairs] == [pair.request.bill.prompt for pair in pairs]
    assert [pair.turn.model for pair in pairs] == [pair.request.model for pair in pairs]


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX, OPENCODE, PI], ids=name)
def test_each_summarisers_prompt_is_what_was_sent(compared, client):
    sent = [request.bill.prompt for request in compared(client).run.billed("summariser")]
    assert compared(client).summariser_prompts() == sent


@whole_prompt
def test_little_is_unlogged_on_any_turn(compared, client):
    pairs = compared(client).pairs()
    assert {pair.label: pair.unlogged for pair in pairs if pair.unlogged > MAX_UNLOGGED} == {}


@logged_components
def test_a_component_is_close_to_the_truth_on_every_turn(compared, client, component):
    slack = 0 if client in LOG_WHOLE_PROMPT else FRAMING_SLACK
    for pair in compared(client).pairs():
        truth = pytest.approx(pair.request.tokens(component), rel=MAX_ERROR, abs=slack)
        assert pair.tokens(component) == truth, pair.label


@every_client
def test_the_window_holds_the_tool_output_that_was_sent_and_no_other(compared, client):
    for pair in compared(client).pairs():
        assert pair.missing_lines("tool_output") == [], pair.label
        assert pair.unsent_lines("tool_output") == [], pair.label


@whole_prompt
def test_the_window_holds_the_system_prompt_and_tools_that_were_sent(compared, client):
    for pair in compared(client).pairs():
        assert pair.missing_lines("system") == [], pair.label
        assert pair.unsent_lines("system") == [], pair.label
        assert pair.our_tools() == pair.true_tools(), pair.label


@whole_prompt
def test_the_users_own_texts_are_in_the_window_as_often_as_they_were_sent(compared, client):
    texts = [*scenario.MESSAGES, *scenario.SKILLS.values(), scenario.INSTRUCTIONS.splitlines()[-1]]
    for pair in compared(client).pairs():
        ours, sent = ("\n".join(part.text for part in parts) for parts in (pair.window, pair.request.parts))
        assert {text: ours.count(text) for text in texts} == {text: sent.count(text) for text in texts}, (
            pair.label
        )


@every_client
def test_the_bill_has_every_token_that_the_model_billed(compared, client):
    assert compared(client).our_bill() == compared(client).true_bill(*LOGGED_ROLES.get(client, ()))
    assert compared(client).summaries[0].cost_usd > 0


@every_client
def test_compactions_are_counted(compared, client):
    assert compared(client).our_compactions() == compared(client).true_compactions()


@whole_prompt
def test_the_start_up_breakdown_tells_what_was_used(compared, client):
    (session,) = compared(client).sessions
    items = startup_items(Replayer(session), session.main)
    used = {(item.kind, item.name): bool(item.uses) for item in items}
    assert (used["mcp_server", "tickets"], used["mcp_server", "weather"]) == (True, False)
    assert (used["skill", "check-fees"], used["skill", "plan-dredging"]) == (True, False)
    assert [item.name.endswith(".md") for item in items if item.kind == "instruction_file"] == [True]


@pytest.mark.parametrize("client", [CLAUDE_CODE, CODEX], ids=name)
def test_its_requests_differ_by_exactly_a_policys_edits(compared, client):
    counts = Counter()
    for request in compared(client).run.billed():
        counts += check_request(protocol_at(request.path), request.body, request.path)
    print(client.name, dict(counts))
    assert all(counts[name] for name in ("removed", "rewritten"))
