import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import (
    PolicyError,
    load_policy,
    parse_policy,
    policy_data,
    policy_toml,
    respelled,
    validated,
)
from tests.releases.store_release import STORED
from tests.replay.generated import policies

FILE = '# Für lange Sitzungen\nlogged_edits = "undo"\n\n[compaction]\nthreshold = 100_000\n'
KEYS = [*Policy.model_fields, *(f"{it.rule}.{key}" for it in STRATEGIES for key in it.model_fields)]


def refusal(*settings, content=b""):
    with pytest.raises(PolicyError) as caught:
        parse_policy(content, settings)
    return str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        FILE.encode(),
        FILE.strip().encode(),
        FILE.replace("\n", "\r\n").encode(),
        FILE.replace("\n", "  \t\n").encode(),
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        codecs.BOM_UTF16_BE + FILE.encode("utf-16-be"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "my policy.toml").write_bytes(content)
    policy = load_policy(str(tmp_path / "my policy.toml"))
    assert policy_data(policy) == {"logged_edits": "undo", "compaction": {"threshold": 100_000}}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (FILE.encode("cp1252"), "Save it as UTF-8"),
        (FILE.replace("100_000", "100,000").encode(), "line 5"),
        (FILE.replace('"undo"', "“undo”").encode(), "straight quotes"),
        (FILE.replace("100_000", "100.000").encode(), 'ambiguous; write 100, or "100k"'),
        (b"#" * (2 << 20), "1 MB"),
        (b"a = " + b"[" * 5_000, "not valid TOML"),
        (b"version = 2", "upgrade"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(content, said):
    assert said in refusal(content=content)


@pytest.mark.parametrize(
    "written", ["120000", "120_000", "120,000", "120 000", "120k", "120 K", "0.12M", "1.2e5"]
)
def test_sizes_as_people_write_them(written):
    assert load_policy(settings=[f"budget.total={written}"]).budget.total == 120_000


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        (
            "compaction.treshold=5",
            "compaction.treshold is not a policy key. Did you mean compaction.threshold?",
        ),
        ("compation.threshold=5", "Did you mean compaction?"),
        ("compaction.treshold=off", "Did you mean compaction.threshold?"),
        ("threshold=5", "Did you mean compaction.threshold?"),
        ("Budget.total=5", "Did you mean budget?"),
        ("budget.fit.histroy=head", "Did you mean budget.fit.history?"),
        ("logged_edits=undone", "logged_edits cannot be 'undone'. Did you mean undo?"),
        ("cache.lifetime=1hr", "Did you mean 1h?"),
        ("cache.breakpoints=[sytem]", "Did you mean system?"),
        ("cache.breakpoints=[tools, system, summary, request, last]", "at most 4"),
        ("budget.total=-5", "budget.total = -5: must be a whole number, 0 or more"),
        ("budget.total=true", "budget.total = True: must be a whole number"),
        ("budget.history=0.4", 'write "40%"'),
        ("budget.history=40%", "total must be set"),
        ("compaction.threshold=140%", 'between "0%" and "100%"'),
        ("compaction.keep_recent=six", "compaction.keep_recent = 'six'"),
        ("compaction=5", "is a table, with the keys threshold"),
        ("rolling_summary.at=4", "keep_recent (6) must be less than at (4)"),
        ("isolate.spans=[[9, 3]]", "not [9, 3]"),
        ("compaction", "key.path=value"),
    ],
)
def test_a_wrong_key_or_value_is_named_with_the_nearest_valid_one(setting, said):
    assert said in refusal(setting)


def test_over_allocation_is_refused_with_its_numbers():
    settings = ("total=32k", "reserve_for_output=4k", "history=20k", "tool_output=10k")
    assert refusal(*(f"budget.{it}" for it in settings)) == (
        "budget: tool_output 10,000 + history 20,000 + reserve_for_output 4,000 = 34,000, "
        "which is 2,000 more than total (32,000)."
    )


def test_a_missing_file_is_looked_for_in_its_folder_and_not_among_the_presets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.toml").touch()
    for name, message in {
        "polcy.toml": f"There is no policy file polcy.toml in {tmp_path}. Did you mean policy.toml?",
        "gone/policy.toml": f"There is no policy file policy.toml in {tmp_path / 'gone'}.",
    }.items():
        with pytest.raises(PolicyError) as raised:
            load_policy(name)
        assert str(raised.value) == message
    for impossible in ("a\0b/policy.toml", "~no-such-user/policy.toml", "~a\0b/policy.toml"):
        with pytest.raises(PolicyError, match="nor a possible path"):
            load_policy(impossible)


def test_a_missing_preset_or_file_is_named(tmp_path):
    with pytest.raises(PolicyError, match=r"neither a preset nor a file\. Did you mean fixed-32k"):
        load_policy("fixed32k")
    with pytest.raises(PolicyError, match="Cannot read"):
        load_policy(tmp_path)


def test_settings_change_switch_on_and_switch_off():
    settings = ["budget=off", "compaction.keep_recent=2", "scratch=on", "retrieval.max_chunks=off"]
    policy = load_policy("fixed-32k", settings)
    assert [strategy.rule for strategy in policy.strategies()] == ["scratch", "compaction"]
    assert (policy.compaction.threshold, policy.compaction.keep_recent) == (6_000, 2)


def test_switching_on_a_rule_that_is_on_keeps_its_settings():
    assert load_policy("fixed-32k", ["compaction=on"]).compaction.threshold == 6_000


@pytest.mark.parametrize("written", ["Read,Grep", "Read, Grep", "[Read, Grep]", '["Read", "Grep"]'])
def test_lists_as_shells_leave_them(written):
    assert load_policy(settings=[f"isolate.tools={written}"]).isolate.tools == ("Read", "Grep")


@pytest.mark.parametrize(
    ("written", "read"), [("last", ("last",)), ("system,last", ("system", "last")), ("[]", ())]
)
def test_breakpoints_are_a_list_like_any_other(written, read):
    assert load_policy(settings=[f"cache.breakpoints={written}"]).cache.breakpoints == read


def test_logged_edits_are_undone_by_default_only_if_the_policy_compacts():
    def undoes(*settings):
        return load_policy(settings=settings).undoes_logged_edits

    assert undoes("compaction.threshold=80k") and undoes("rolling_summary=on") and undoes("logged_edits=undo")
    assert not undoes("budget.total=80k") and not undoes("compaction.threshold=80k", "logged_edits=keep")


@given(policies())
def test_any_policy_can_be_written_and_read_back(policy):
    assert parse_policy(policy_toml(policy).encode()).model_dump() == policy.model_dump()
    assert validated(policy_data(policy)) == policy


ODD = [
    "nan",
    "inf",
    "1e999",
    "9" * 5_000,
    "1979-05-27",
    "{a = 1}",
    "[[1]]",
    "[1, 2]",
    "[{}]",
    "''",
    "-0",
    "٣k",
]


@pytest.mark.parametrize("value", ODD, ids=lambda it: it[:10])
def test_any_value_for_any_key_is_accepted_or_refused_by_name(value):
    for key in KEYS:
        try:
            assert parse_policy(policy_toml(parse_policy(b"", [f"{key}={value}"])).encode())
        except PolicyError as error:
            assert key.partition(".")[0] in str(error)


@given(st.binary(max_size=40))
def test_any_bytes_give_a_policy_or_a_policy_error(content):
    try:
        assert parse_policy(content).strategies() == []
    except PolicyError as error:
        assert "policy" in str(error)


def test_a_policy_from_before_a_key_existed_is_respelled_as_the_same_policy():
    released = (STORED / "0.1.0" / "policy.toml").read_text()
    assert released != respelled(released) == policy_toml(parse_policy(released.encode()))
    assert respelled("not a policy \ud83d") == "not a policy \ud83d"
