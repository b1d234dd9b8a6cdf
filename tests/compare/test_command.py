"""`ctxlab compare`, on one library in which each experiment has a label of its own."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from ctxlab.cli import app
from ctxlab.errors import CtxlabError
from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block, Gap, Usage
from ctxlab.proxy_files import ProxyFiles
from tests.compare.logs import read_ledgers, two_arms, write_session, write_thread
from tests.live.server import Server
from tests.proxy.agent import ledger, policy_of, read_next

DOLLARS_PER_TOKEN = 3e-6
MODEL = "claude-sonnet-4-5"
SIZES = (1_000, 3_000, 9_000, 27_000, 81_000)


def busy_thread(request="Settle the fees"):
    """Two user messages, of which one has two parts; a failed call; a file that is read twice."""
    builder = ThreadBuilder()
    builder.add(Block(kind="user", text=request), Block(kind="user", text="by noon"))
    for turn, result in enumerate([ledger("north"), "No such file", ledger("north"), "Sent."]):
        call = Block(
            kind="tool_call", tool="Read", text=f'{{"file_path": "{turn % 2}.txt"}}', call_id=str(turn)
        )
        builder.turn([call], usage=Usage(input=500, cache_read=1000 * turn), model=MODEL)
        builder.add(Block(kind="tool_result", text=result, call_id=str(turn), is_error=turn == 1))
    builder.add(Block(kind="user", text="Thanks"))
    builder.turn(
        [Block(kind="assistant", text="Done.")], usage=Usage(input=2000, cache_read=4000), model=MODEL
    )
    return builder


def write_logs(folder):
    for task, tokens in enumerate(SIZES):
        old = {"release": "1.9", "task": f"t{task}", "score": "true"}
        new = {"release": "1.10", "task": f"t{task}", "score": "n/a" if task == 0 else "50%"}
        write_session(folder, f"old{task}", old, [tokens], time=datetime(2026, 1, 2, tzinfo=UTC))
        # The new release ran first, and must still not be the baseline.
        write_session(
            folder, f"new{task}", new, [tokens * 6 // 5 + task], time=datetime(2026, 1, 1, tzinfo=UTC)
        )
    write_session(folder, "repeat", {"release": "1.10", "task": "t4"}, [97_204])
    write_thread(folder, "busy", {"kind": "busy"}, busy_thread())
    write_session(folder, "plain", {"kind": "plain"}, time=datetime(2026, 1, 1, tzinfo=UTC))
    write_session(folder, "known", {"doubt": "baseline"}, [50_000])
    write_session(folder, "unpriced", {"doubt": "unpriced"}, model="house-model")
    write_session(folder, "guessed", {"doubt": "guessed"}, [1000, None])
    write_session(folder, "cut", {"doubt": "cut"}, gaps=(Gap("usage", "The trace was cut short."),))


def invoke(database, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--db", str(database)], catch_exceptions=False)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    write_logs(folder / "logs")
    policy = policy_of("cap_tool_output.tokens=200")
    with Server(answer=read_next) as server, two_arms(server, folder, policy) as url:
        read_ledgers(server, url, range(12), lines=600)
    invoke(database := folder / "ctxlab.duckdb", "import", folder / "logs", ProxyFiles(database).recordings)
    return database


def compared(database, *arguments):
    done = invoke(database, "compare", "--json", "--by", *arguments)
    assert done.exit_code == 0
    return json.loads(done.stdout)


def test_every_measure_of_a_session(database):
    found = compared(database, "kind")
    plain, busy = found["groups"]
    cost = (4000 + 10_000 / 10) * DOLLARS_PER_TOKEN
    assert (found["baseline"], found["randomised"], plain["label"]) == ("plain", False, "plain")
    assert {name: reading["value"] for name, reading in busy["measures"].items()} == pytest.approx(
        {"cost_per_session": cost, "cost_per_user_message": cost / 2, "turns": 5, "peak_prompt_tokens": 6000}
        | {"cache_share": 10 / 14, "compactions": 0, "rereads": 1, "tool_errors": 1, "score": None}
    )
    assert (busy["cost_usd"], busy["verdict"], busy["more_needed"]) == (pytest.approx(cost), "too early", 8)


def test_pairing_shows_a_change_that_the_spread_of_tasks_would_hide(database, tmp_path):
    found = compared(database, "release")
    old, new = found["groups"]
    cost = new["measures"]["cost_per_session"]
    assert (old["label"], old["cost_usd"]) == ("1.9", pytest.approx(sum(SIZES) * DOLLARS_PER_TOKEN))
    assert (new["sessions"], new["paired_tasks"], new["verdict"]) == (6, 5, "costlier")
    assert 0.19 < cost["low"] < cost["change"] < cost["high"] < 0.21  # although one costly task ran twice
    assert (new["measures"]["score"]["change"], new["measures"]["score"]["sessions"]) == (-0.5, 4)
    assert any("1 session with a score that is not a number" in note for note in found["notes"])

    invoke(copy := shutil.copy(database, tmp_path), "label", "--label", "task=*", "--remove", "task")
    unpaired = compared(copy, "release")["groups"][1]
    assert (unpaired["paired_tasks"], unpaired["verdict"]) == (0, "too early")
    assert unpaired["more_needed"] > 20


def test_sessions_with_the_same_first_request_share_a_task(tmp_path):
    for number in range(10):
        write_thread(
            tmp_path / "logs", f"s{number}", {"side": str(number % 2)}, busy_thread(f"Job {number // 2}")
        )
    invoke(tmp_path / "db", "import", tmp_path / "logs")
    group = compared(tmp_path / "db", "side")["groups"][1]
    assert (group["paired_tasks"], group["verdict"]) == (5, "same")


def test_the_gate_goes_by_the_change_in_cost_per_session(database):
    def gate(*options):
        done = invoke(database, "compare", "--by", "release", "--max-increase", *options)
        return done.exit_code, done.stderr

    code, errors = gate("15%")
    assert (code, "Cost per session of release=1.10: +20.0%" in errors) == (3, True)
    assert gate("0.25")[0] == 0
    code, errors = gate("10")
    assert (code, "allows a rise of 1,000%" in errors) == (0, True)


def test_a_cost_that_is_not_known_in_full_fails_the_gate(database):
    done = invoke(database, "compare", "--by", "doubt", "--max-increase", "0", "--json")
    found = json.loads(done.stdout)
    verdicts = {group["label"]: group["verdict"] for group in found["groups"]}
    assert verdicts == {
        "baseline": "baseline",
        "cut": "unknown",
        "guessed": "too early",
        "unpriced": "unknown",
    }
    assert done.exit_code == 3
    assert [breach["message"] for breach in found["breaches"]] == [
        f"The cost of doubt={label} is not known in full." for label in ("cut", "guessed", "unpriced")
    ]


def test_the_proxys_arms_are_randomised_and_have_a_prediction(database):
    found = compared(database, "arm")
    cost = found["groups"][1]["measures"]["cost_per_session"]
    assert (found["baseline"], found["randomised"], found["groups"][1]["verdict"]) == (
        "control",
        True,
        "cheaper",
    )
    assert cost["low"] < cost["predicted"] < cost["high"] < 0
    reverse = compared(database, "arm", "--baseline", "policy")["groups"][1]["measures"]["cost_per_session"]
    assert (1 + reverse["predicted"]) * (1 + cost["predicted"]) == pytest.approx(1)
    printed = invoke(database, "compare", "--by", "arm").stdout
    assert all(words in printed for words in ("lower than the baseline's", "Predicted", "Randomised: each"))


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param("plain --set arm=control", marks=pytest.mark.slow),
        "--label arm=control --sample 1 --set arm=policy",
    ],
)
def test_an_arm_that_the_user_typed_is_not_randomised(database, tmp_path, edit):
    invoke(copy := shutil.copy(database, tmp_path), "label", *edit.split())
    assert not compared(copy, "arm")["randomised"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--by relase", "These keys give groups: arm, kind, release"),
        ("--by release --baseline 2", "The groups are: 1.9, 1.10"),
        ("--by release --label release=1.9 --max-increase 5%", "only one group"),
        ("--by release --agent nobody", "None has the agent nobody"),
        ("--by release --max-increase nan", "give a share"),
    ],
)
def test_what_cannot_be_compared_is_an_error(database, options, cause):
    with pytest.raises(CtxlabError, match=cause):
        invoke(database, "compare", *options.split())
