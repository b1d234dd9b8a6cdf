"""What a recording shows of the policy's work: both windows, the misses, and the cache's breaks."""

import json

import pytest

from ctxlab.audit import cache_rewrites
from ctxlab.cli.replay import replay
from ctxlab.formats.native import write_native
from ctxlab.proxy_files import ProxyFiles
from ctxlab.replay import Replayer
from ctxlab.replay.recorded import compare_windows
from ctxlab.store import Store
from ctxlab.tune import wording
from ctxlab.tune.figures import Limits
from ctxlab.tune.replaying import Trial, score
from tests.importer.stored import upload
from tests.live.server import Server
from tests.proxy import agent as agents
from tests.proxy import ledgers
from tests.proxy.agent import Agent, ledger, proxy_to, read_next, recorded, results_in
from tests.proxy.ledgers import FILES, HEADERS, INVOICE, POLICY
from tests.tune.libraries import tuned


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    *_, agent = ledgers.steps(folder)
    (session,) = recorded(folder)
    return folder, agent, session


def test_each_edited_block_has_the_text_that_was_sent_and_the_one_that_arrived(run):
    _, agent, session = run
    sent, got = results_in({"messages": agent.messages}), results_in(agent.server.bodies[-1])
    edited = [(before, after) for before, after in zip(sent, got, strict=True) if before != after]
    assert len(edited) >= 5
    assert [(cut.sent.text, cut.got.text) for cut in compare_windows(session.main).cuts] == edited


def test_the_sent_sizes_are_those_of_the_same_run_without_a_policy(tmp_path):
    for name, policy in (("edited", POLICY), ("plain", None)):
        (tmp_path / name).mkdir()
        with Server(answer=read_next) as server, proxy_to(server.url, tmp_path / name, policy=policy) as url:
            agent = Agent(server, url)
            for turn in range(6):
                agent.step(ledger(f"quay {turn}", 600))
    (edited,), (plain,) = recorded(tmp_path / "edited"), recorded(tmp_path / "plain")
    comparison = compare_windows(edited.main)
    _, sent, got = zip(*comparison.sizes, strict=True)
    assert list(got) == [turn.usage.prompt for turn in edited.main.turns]
    assert list(sent) == pytest.approx([turn.usage.prompt for turn in plain.main.turns], rel=0.05)
    assert got[-1] < 0.7 * sent[-1]
    assert (comparison.misses, compare_windows(plain.main)) == ([], None)


def test_going_back_for_what_was_cut_is_a_miss_and_reading_a_changed_file_is_not(run):
    misses = compare_windows(run[2].main).misses
    assert [(miss.turn, miss.kind, miss.cut.turn, miss.cut.sent.text, miss.values) for miss in misses] == [
        (5, "reread", 4, FILES["south.txt"], ()),
        (6, "fetched", 5, FILES["east.txt"], ()),
        (7, "used", 3, FILES["north.txt"], (INVOICE,)),
    ]
    assert [miss.next_step.tool for miss in misses] == ["Read", "Remind", "Read"]
    assert misses[2].result.text == "Sent."


def test_the_agents_own_cuts_are_not_the_policys(tmp_path):
    with Server(answer=read_next) as server, proxy_to(server.url, tmp_path, policy=POLICY) as url:
        agent = Agent(server, url, headers=HEADERS, model="claude-sonnet-4-5")
        agent.run(5)
        del agent.messages[1:3]  # the first read, which the policy has cleared by now
        agent.run(1)
    (session,) = recorded(tmp_path)
    comparison = compare_windows(session.main)
    withheld = [turn.sent_tokens - turn.got_tokens for turn in comparison.sizes]
    assert [cut.turn for cut in comparison.cuts] == [3, 4, 5, 6]
    assert withheld[-1] == sum(cut.tokens_removed for cut in comparison.cuts[1:])
    upload(store := Store(), b"".join(write_native(session)))
    assert compare_windows(store.load(session.id).main) == comparison


def test_a_recording_replayed_under_its_own_policy_is_unchanged(run):
    replayer = Replayer(run[2])
    assert replayer.replay(POLICY).result.threads == replayer.baseline.threads


def test_such_a_recording_can_be_tuned_on_with_a_warning(run):
    found = tuned([run[2]], trials=4, limits=Limits(1))
    assert any("1 session of 1 ran under a policy" in caution for caution in wording.cautions(found))
    assert score(found.cohort.sessions[0], [Trial("{}", "recency")])[0].cost_usd > 0


def test_the_command_lists_the_misses_and_both_sizes(run, tmp_path, capsys):
    path = str(ProxyFiles(run[0] / "ctxlab.duckdb").recording(run[2].id))
    replay(path, every_turn=True, db=tmp_path / "db")
    text = " ".join(capsys.readouterr().out.split())
    assert f"7 3 used a value that it lacked {INVOICE} The call gave" in text
    assert text.startswith("It was recorded under a policy. The agent sent")
    assert "Next: Read west.txt turn agent sent model got" in text
    replay(path, db=tmp_path / "db", as_json=True)
    listed = json.loads(capsys.readouterr().out)["recorded"]
    assert [miss["kind"] for miss in listed["misses"]] == ["reread", "fetched", "used"]
    assert (len(listed["turns"]), listed["edits"][0]["sent_text"]) == (9, FILES["north.txt"])


def test_a_rewrite_names_the_policy_the_system_prompt_or_the_tools(tmp_path, monkeypatch):
    policy = agents.policy_of("clear_tool_results.keep=3")
    with Server(answer=read_next) as server, proxy_to(server.url, tmp_path, policy=policy) as url:
        agent = Agent(server, url, headers=HEADERS, model="claude-sonnet-4-5")
        agent.run(2)
        monkeypatch.setattr(agents, "SYSTEM", f"{agents.SYSTEM}It is Tuesday.")
        agent.run(1)
        monkeypatch.setattr(agents, "TOOLS", [agents.TOOLS[0] | {"description": "Reads any file."}])
        agent.run(2)
    (session,) = recorded(tmp_path)
    system, tools, edit = cache_rewrites(Replayer(session), session.main.id)
    assert (system.turn, system.cause, system.basis) == (3, "system prompt changed", "seen")
    assert system.difference.after.endswith("It is Tuesday.")
    assert (tools.turn, tools.cause, "any file" in tools.difference.after) == (4, "tools changed", True)
    assert (edit.turn, edit.cause, edit.difference.before[:10]) == (5, "the policy's edit", "fees-0.txt")
