import json

import pytest

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import load_policy, policy_data, presets, validated
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.ui.what_if.trial import turns_to_keep
from tests.browser.logs import write_log
from tests.ui.app import checked, run, words


def what_if(policy=None, session="sample-coding", **query):
    return run("what_if", session=session, **query, **({} if policy is None else {"policy": policy}))


def policy_of(app):
    return validated(app.session_state["selection"].policy)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda it: it.rule)
def test_every_technique_can_be_switched_on_and_shows_every_setting(strategy):
    app = what_if("as-logged", "sample-support", **{f"more-{strategy.rule}": "1"})
    assert not [key for key in app.session_state if key.startswith(f"policy-{strategy.rule}.")]
    checked(app.toggle(f"policy-{strategy.rule}").set_value(True).run())
    assert getattr(policy_of(app), strategy.rule) is not None
    shown = {key.split(".")[1] for key in app.session_state if key.startswith(f"policy-{strategy.rule}.")}
    assert shown == set(strategy.model_fields)


@pytest.mark.parametrize("name", presets())
def test_a_preset_passes_through_the_form_unchanged(name):
    app = what_if(name, "sample-support")
    assert app.selectbox("preset").value == name
    assert app.session_state["selection"].policy == policy_data(load_policy(name))


def test_a_limit_in_characters_takes_the_place_of_the_one_in_tokens():
    app = what_if("claude-code")
    assert "policy-scratch.over" not in app.session_state
    checked(app.text_input("policy-scratch.over_characters").set_value("8k").run())
    assert policy_of(app).scratch.over_characters == 8_000


def test_the_form_has_every_setting_outside_the_techniques():
    app = what_if("as-logged", **{"more-replay": "1"})
    shown = {key.removeprefix("policy-").split(".")[0] for key in app.session_state}
    assert set(Policy.model_fields) - shown == {"version"}


@pytest.mark.parametrize(
    ("typed", "value"), [("20k", 20_000), ("20,000", 20_000), (" 25% ", "25%"), ("", None)]
)
def test_a_cap_is_read_as_people_type_it(typed, value):
    app = what_if({"budget": {"total": 100_000, "history": 5}})
    checked(app.text_input("policy-budget.history").set_value(typed).run())
    assert policy_of(app).budget.history == value


def test_over_allocation_is_refused_with_its_numbers_and_can_be_mended():
    app = what_if({"budget": {"total": 32_000, "history": 30_000, "tool_output": 10_000}})
    assert "8,000 more than total" in words(app)
    checked(app.text_input("policy-budget.history").set_value("20k").run())
    assert "instead of 133k" in words(app)


def test_a_technique_with_nothing_to_act_on_says_so():
    assert "This log has no retrieved chunks" in words(what_if({"retrieval": {}}))


def test_the_budget_report_gives_used_and_limit_for_the_turn():
    app = what_if({"budget": {"total": 50_000, "tool_output": 20_000}}, turn=80)
    report = app.dataframe[0].value.set_index("Cap")
    assert list(report["Limit"]) == [20_000, 50_000]
    assert 10_000 < report["Used"]["Tool output"] <= 20_000
    assert set(app.dataframe[1].value["Why"]) == {"Over the tool output budget"}


def test_the_bill_by_part_adds_up_to_the_verdict():
    app = what_if({"compaction": {"threshold": 40_000}}, view="Cost")
    *parts, total = (
        float(it.replace("−", "-").replace("$", "").lstrip("<")) for it in app.dataframe[0].value["What-if"]
    )
    assert f"${total:.2f}" == app.metric[0].value.replace("\\", "")
    assert sum(parts) == pytest.approx(total, abs=0.03)


def test_at_most_four_policies_are_pinned_and_compared():
    pins = [{"compaction": {"threshold": it}} for it in (30_000, 40_000, 60_000)]
    app = what_if("last-10-results", pins=pins)
    checked(next(it for it in app.button if it.label == "Pin").click().run())
    compared = app.dataframe[0].value.set_index(" ")
    assert list(compared.columns) == ["As logged", "A", "B", "C", "D"]
    assert list(compared.loc["Peak prompt"][:3]) == ["133k", "30k", "40k"]
    assert len(json.loads(app.query_params["pins"])) == 4
    checked(app.selectbox("preset").select("unmanaged").run())
    assert next(it for it in app.button if it.label == "Pin").disabled


@pytest.mark.parametrize("view", ["Cuts", "Lost evidence", "Window", "Trace", "Cost"])
def test_an_inlined_sub_agent_can_be_looked_at(view):
    child = what_if(session="sample-research").selectbox("thread").options
    assert len(child) == 4
    app = what_if(
        {"isolate": {"inline": ["*"]}, "budget": {"total": 9000}}, "sample-research", view=view, find="EU"
    )
    checked(app.selectbox("thread").select_index(2).run())
    assert app.session_state["selection"].thread


@pytest.mark.parametrize(
    "policy",
    [
        {"budget": 7},
        {"budget": {"total": [1], "fit": 3}},
        {"compaction": {"keep_recent": -1, "unit": {}}},
        {"model": 5},
    ],
)
def test_a_malformed_policy_in_a_link_gets_a_message(policy):
    assert "This policy cannot run" in words(what_if(policy))


def test_a_link_cannot_name_a_policy_file(tmp_path):
    (tmp_path / "policy.toml").write_text("[budget]\ntotal = 5000\n")
    assert what_if(str(tmp_path / "policy.toml")).session_state["selection"].policy is None


def test_undoing_the_agents_own_cuts_is_said_even_if_the_policy_never_fires():
    assert "undoes 1 cut" in words(what_if({"compaction": {"threshold": 10**9}}))
    assert "undoes" not in words(what_if({"compaction": {"threshold": 10**9}, "logged_edits": "keep"}))


def test_a_run_that_would_not_fit_is_not_called_a_saving():
    app = what_if({"model": "gpt-4", "logged_edits": "undo"})
    assert app.subheader[0].value.startswith("It could not run")


def test_an_unlisted_model_names_the_nearest():
    assert "Did you mean claude-haiku-4-5?" in words(what_if({"model": "clade-haiku-4-5"}))


def test_trace_does_not_claim_to_know_what_a_stand_in_summary_lost():
    app = what_if({"compaction": {"threshold": 40_000}}, view="Trace", turn=80, find="invoices went out")
    assert "only if the summary kept it" in words(app)


def test_lost_evidence_tells_name_only_misses_and_edited_lines_apart():
    app = what_if({"prune": {"keep_recent": 3}}, view="Lost evidence")
    shown = {it.label: it.value for it in app.metric}
    rows = next(it.value for it in app.dataframe if "Left" in it.value)
    named = rows[(rows["Left"] == "the name") & (rows["Used by"] != "an answer")]
    assert int(shown["Only the name is left"]) == len(named) > 0
    assert " of " in shown["Edited lines missing"]


@pytest.mark.parametrize(("growth", "expected"), [(500, {}), (5_000, {"keep_recent": 3})])
def test_the_first_compaction_keeps_no_more_turns_than_leave_room(growth, expected):
    assert turns_to_keep([10_000 + growth * turn for turn in range(20)], 40_000) == expected


@pytest.mark.slow
def test_run_it_says_when_the_proxy_would_do_nothing_and_names_the_agents_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    import_logs(Store(tmp_path / "db"), [write_log(tmp_path / "log.jsonl", 4)])
    said = words(what_if({"compaction": {"threshold": 10_000}}, "tidy-parser", view="Run it"))
    assert "applies none of the policy's rules" in said and "CLAUDE_CODE_AUTO_COMPACT_WINDOW" in said
    assert "PolicyMiddleware" not in said and "--demo" not in said


def test_run_it_offers_the_demo_and_the_adapters_for_a_sample():
    said = words(what_if({"cap_tool_output": {"tokens": 900}}, "sample-triage", view="Run it"))
    assert "ctxlab run --demo --set cap_tool_output.tokens=900" in said and "PolicyMiddleware" in said
    assert "applies none" not in said


def test_run_it_offers_no_demo_of_a_policy_that_only_summarises():
    app = what_if({"compaction": {"threshold": 10_000}}, "sample-triage", view="Run it")
    assert [code.value for code in app.code if "--demo" in code.value] == ["ctxlab run --demo"]
