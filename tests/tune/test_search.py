import json
import re
from dataclasses import replace
from random import Random

import pytest
from msgspec.structs import replace as with_fields

from ctxlab.assembler.policy_files import PolicyError, validated
from ctxlab.errors import CtxlabError
from ctxlab.explain.proxy_command import run_command
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.tune import wording
from ctxlab.tune.figures import Figures, Limits, intervals
from ctxlab.tune.folds import Fold
from ctxlab.tune.replaying import AS_LOGGED, Score, Trial
from ctxlab.tune.samplers import Sampler
from ctxlab.tune.scorer import Scorer
from ctxlab.tune.search import variants
from ctxlab.tune.spaces import Family
from ctxlab.tune.targets import ANTHROPIC, CLAUDE_CODE, CODEX, CTXLAB, LANGCHAIN
from tests.replay.scripts import SONNET, Script
from tests.tune.libraries import coding, library, tuned


@pytest.fixture(scope="module")
def store():
    return Store()


@pytest.fixture(scope="module")
def findings(store):
    return tuned(library(), store, trials=30)


def test_the_recommendation_is_what_replay_gives_and_holds_on_unseen_sessions(findings):
    policy = validated(findings.recommended.data)
    totals = [Replayer(session).replay(policy).result.totals for session in library()]
    figures = findings.figures(findings.recommended)
    assert figures.cost_usd == pytest.approx(sum(it.cost_usd + it.refetch_cost_usd for it in totals))
    assert figures.misses == sum(it.misses for it in totals) <= 0.02 * figures.needs
    low, high = findings.held_out.cost_change_interval
    assert findings.status == "validated"
    assert low < findings.held_out.figures.cost_change < high < 0
    assert wording.verdict(findings) == f"The exported policy is {wording.outcome(figures, 'the log')}."
    assert wording.outcome(findings.held_out.figures) in wording.check(findings)


def test_nothing_tried_beats_a_point_of_the_frontier(findings):
    tried = [findings.figures(it) for it in findings.candidates]
    frontier = [findings.figures(it) for it in findings.frontier]
    assert frontier
    assert not any(
        it.cost_usd < point.cost_usd and it.higher_miss_rate <= point.higher_miss_rate
        for it in tried
        for point in frontier
    )
    assert all(
        any(
            point.cost_usd <= it.cost_usd and point.higher_miss_rate <= it.higher_miss_rate
            for point in frontier
        )
        for it in tried
    )


def test_a_search_tries_as_many_distinct_policies_as_it_was_asked_for(store):
    assert len(set(tuned(library(), store, trials=30, tries_recommended=False).candidates)) == 30


def test_a_sampler_that_has_tried_all_of_its_best_family_goes_on_to_the_others():
    best = Family("best", {}, {"thin.min_uses": [1.0, 2.0, 3.0]})
    other = Family("other", {}, {"prune.patience": [6, 12, 20], "prune.keep_recent": [3, 6]})
    first = Trial.of(best.policy([0]))
    sampler = Sampler(
        [best, other], {first: (best, [0])}, lambda trial: [float("prune" in trial.data)], seed=0
    )
    proposed = [trial for _ in range(4) for trial in sampler.propose(2)]
    assert sorted([first, *proposed]) == sorted(map(Trial.of, [*best.grid(), *other.grid()]))


def test_a_seed_gives_the_same_search_and_another_a_different_one():
    first, again, other = (tuned(library(1), trials=6, seed=seed).scores for seed in (1, 1, 2))
    assert first == again != other


def test_held_out_sessions_do_not_guide_their_fold(findings, store, monkeypatch):
    honest = Scorer.scores

    def with_the_first_session_scrambled(scorer, trials):
        return {
            trial: (
                first._replace(cost_usd=99 * Random(trial.policy).random()) if trial.data else first,
                *rest,
            )
            for trial, (first, *rest) in honest(scorer, trials).items()
        }

    monkeypatch.setattr(Scorer, "scores", with_the_first_session_scrambled)
    scrambled = tuned(library(), store, trials=30)
    assert sorted(at for fold in findings.folds for at in fold.held_out) == list(range(6))
    changed = [
        old
        for old, new in zip(findings.folds, scrambled.folds, strict=True)
        if old.candidates != new.candidates
    ]
    assert changed and all(0 in fold.training for fold in changed)


def test_a_policy_that_only_looks_good_where_it_was_chosen_is_not_recommended(findings):
    """Each of two policies saves on one half of the sessions, and costs on the other."""
    logged = findings.scores[AS_LOGGED]
    first, second = findings.candidates[:2]

    def scaled(factors):
        return tuple(it._replace(cost_usd=it.cost_usd * by) for it, by in zip(logged, factors, strict=True))

    scores = {AS_LOGGED: logged, first: scaled([0.5, 1.1] * 3), second: scaled([1.1, 0.5] * 3)}
    halves = [Fold([0, 2, 4], [1, 3, 5], [first, second]), Fold([1, 3, 5], [0, 2, 4], [first, second])]
    lucky = replace(findings, scores=scores, candidates=[first, second], folds=halves)
    assert lucky.figures(lucky.best).cost_change < -0.1
    assert lucky.held_out.figures.cost_change == pytest.approx(0.1)
    assert (lucky.status, lucky.recommended, lucky.export()) == ("nothing beats the log", None, None)
    assert any(it.startswith("The nearest real saving") for it in wording.cautions(lucky))


def test_too_few_sessions_are_said_to_be():
    few = tuned(library(2), trials=40)
    assert (few.status, few.held_out) == ("too few sessions", None)
    assert "too few sessions" in wording.verdict(few)
    assert "chosen and measured on the same 2 sessions" in wording.cautions(few)[0]


def test_a_log_too_short_for_any_setting_to_act_says_so():
    findings = tuned(library(2, turns=6, tokens=100), target=CLAUDE_CODE)
    assert (findings.status, findings.export()) == ("nothing beats the log", None)
    assert wording.verdict(findings).startswith("Nothing to tune yet: prompts peak at 2.8k")
    assert "cannot compact below 67k" in " ".join(wording.cautions(findings))


def test_a_setting_that_changes_nothing_is_exported_at_the_clients_default():
    script = Script().user()
    for turn in range(6):
        script.call("Bash", f"see src/part_{turn + 1}.py\n" + "x" * 25_000, 6_000, path=f"src/part_{turn}.py")
    settings = json.loads(tuned([script.say().session()], target=CLAUDE_CODE).export())
    assert settings["bashOutputMaxChars"] == 20_000
    assert settings["env"]["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] == "1000000"


def test_a_rule_that_changes_no_score_is_left_out_of_the_export(monkeypatch):
    data = {"clear_tool_results": {"trigger": 900_000}, "prune": {}, "compaction": {"threshold": 800_000}}
    target = replace(CTXLAB, space=lambda scale: [Family("idle clearing", data, {})])
    monkeypatch.setattr("ctxlab.tune.search.CTXLAB", target)
    found = tuned(library(1), target=target, tries_recommended=False, limits=Limits(1))
    assert found.recommended.data == {"prune": {}, "compaction": {"threshold": "90%"}}
    assert found.scores[found.recommended] == found.scores[Trial.of(data)]


def test_nothing_beats_a_log_that_needs_all_it_has_and_a_chat_gives_no_evidence():
    needy = tuned(library(2, turns=20, reach=12), target=CODEX, trials=60, limits=Limits(0))
    assert wording.verdict(needy).startswith("Nothing beats Codex's defaults")
    chat = Script()
    for _ in range(30):
        chat.user(tokens=3_000).say()
    assert tuned([chat.session()]).status == "no evidence"


def test_a_limit_on_the_peak_is_kept_or_said_to_be_unmet():
    kept = tuned(library(2), limits=Limits(0.5, 50_000))
    assert (
        kept.figures(kept.recommended).peak_prompt_tokens
        <= 50_000
        < kept.figures(AS_LOGGED).peak_prompt_tokens
    )
    unmet = tuned(library(2), limits=Limits(0.5, 3_000))
    assert (unmet.status, unmet.recommended, unmet.frontier) == ("limits unmet", None, [])


def test_an_infeasible_policy_is_never_recommended_however_cheap(findings):
    broken = tuple(it._replace(infeasible_turns=1) for it in findings.scores[findings.best])
    changed = replace(findings, scores={**findings.scores, findings.best: broken})
    assert findings.best not in (changed.best, *changed.frontier)


def test_unpriced_sessions_are_named_and_count_once_they_have_a_price():
    sessions = [coding("known"), coding("mystery", model="acme-1")]
    assert wording.cautions(tuned(sessions, trials=1))[0] == "Left out mystery: acme-1 is unpriced."
    priced = tuned(sessions, prices=Prices({"acme-1": Override(1, 5)}), trials=1)
    assert [it.id for it in priced.cohort.sessions] == ["known", "mystery"]
    with pytest.raises(CtxlabError, match=r"no session to tune on\. Left out mystery"):
        tuned(sessions[1:])


def test_a_session_billed_elsewhere_is_left_out():
    copy = coding("copy")
    thread = with_fields(copy.main, turns=tuple(with_fields(it, inherited=True) for it in copy.main.turns))
    found = tuned([coding("first"), with_fields(copy, threads=(thread,))], trials=1)
    assert list(found.cohort.left_out) == ["copy"]


def test_a_small_space_is_tried_whole_and_a_foreign_model_is_pointed_out():
    found = tuned(library(1), target=CLAUDE_CODE, trials=200)
    windows = {it.data["compaction"]["threshold"] for it in found.candidates}
    assert len(found.candidates) == 4 * len(windows)
    assert not any("usually" in it for it in wording.cautions(found))
    assert (
        "1 session of 1 ran on a model that Codex"
        in wording.cautions(tuned(library(1), target=CODEX, trials=1))[-1]
    )


def test_an_export_that_would_invalidate_thinking_says_so():
    sessions = [coding("bound", model="claude-sonnet-5-5")]
    found = tuned(sessions, target=LANGCHAIN, limits=Limits(0.5), trials=200)
    assert any("claude-sonnet-5-5, editing the history invalidates" in it for it in wording.cautions(found))


def test_the_unverified_reading_of_anthropic_s_clearing_is_reported_too():
    found = tuned(library(1, turns=70), target=ANTHROPIC, limits=Limits(0), trials=12)
    (advancing,) = variants(found).values()
    assert found.figures(advancing).cost_usd > found.figures(found.recommended).cost_usd
    assert "If the API advances it on every call" in wording.notes(found)[0]


def test_the_model_s_window_bounds_a_target_s_threshold():
    found = tuned(
        library(1), prices=Prices({SONNET: Override(window=100_000)}), target=CLAUDE_CODE, trials=200
    )
    assert max(found.figures(it).peak_prompt_tokens for it in found.candidates) <= 67_000


def test_an_export_gets_no_credit_for_what_the_agents_defaults_would_do_too():
    """The log passed outputs that the default cap stores, so the defaults alone are cheaper than it."""
    script = Script().user()
    for turn in range(6):
        result = f"see src/part_{turn + 1}.py\n" + "x" * 40_000
        script.call("Bash", result, 10_000, path=f"src/part_{turn}.py")
    found = tuned([script.say().session()], target=CLAUDE_CODE)
    assert found.against_log(found.baseline).cost_change < -0.3
    assert found.figures(found.presets["claude-code"]).cost_change == 0
    assert (found.status, found.export()) == ("nothing beats the log", None)
    assert any(
        it.startswith("Replayed the same way, Claude Code's defaults") for it in wording.cautions(found)
    )


def test_a_target_that_can_do_nothing_points_to_a_policy_that_can():
    found = tuned(library(1, turns=50, tokens=1_000), target=CLAUDE_CODE)
    assert not found.recommended and found.against_log(found.own_alternative).cost_change < -0.05
    assert any("the target ctxlab" in caution for caution in wording.cautions(found))
    offer = wording.proxy_offer(found)
    assert "recall" in offer.policy and found.against_log(found.through_proxy).cost_change <= 0
    idle = replace(found, scores=found.scores | {found.through_proxy: found.scores[AS_LOGGED]})
    assert wording.proxy_offer(idle).verdict == "Through the proxy it would change nothing."
    assert offer.command == run_command(validated(found.own_alternative.data), "Claude Code")
    assert (
        "recall" in offer.policy
        and wording.outcome(found.against_log(Trial.of(offer.policy)), "the log") in offer.verdict
    )
    short = tuned(library(1, turns=3, tokens=100), target=CLAUDE_CODE)
    assert short.own_policies and not short.own_alternative and not wording.proxy_offer(short)


def score(cost, misses=0):
    return Score(cost, 0, 100, misses, 0, 0, 0)


def test_figures_give_the_total_the_median_and_the_worst():
    figures = Figures.of([score(50, 6), score(9), score(12)], [score(100), score(10), score(10)])
    assert (figures.cost_change, figures.median_cost_change) == pytest.approx((71 / 120 - 1, -0.1))
    assert (figures.worst_cost_change, figures.cost_change_without_largest) == pytest.approx((0.2, 0.05))
    assert (figures.miss_rate, figures.worst_miss_rate, figures.miss_rate_error) == pytest.approx(
        (0.02, 0.06, 0.02)
    )
    assert Limits(0.03, margin=0).admit(figures) and not Limits(0.03).admit(figures)


def test_the_limit_holds_for_edited_lines_on_their_own():
    def figures(lost_lines):
        lines = {"edited_lines": 10, "edited_line_misses": lost_lines, "name_only": 1, "turns": 50}
        return Figures.of([score(8, 1)._replace(**lines)] * 2, [score(10)] * 2)

    assert Limits().admit(figures(0)) and not Limits().admit(figures(1))
    assert (
        wording.outcome(figures(1))
        == "20% cheaper, with 1.0% of later-used values and 10% of edited lines missed"
    )
    assert (figures(1).name_only, figures(1).break_even_turns) == (2, 25)


def test_the_interval_is_as_wide_as_the_sessions_differ():
    logged = [score(10)] * 100
    assert intervals([score(7, 1)] * 100, logged, 0) == (
        pytest.approx((-0.3, -0.3)),
        pytest.approx((0.01, 0.01)),
    )
    # A mean of 100 draws of ±0.2 has a standard error of 0.02.
    costs, _ = intervals([score(5), score(9)] * 50, logged, 0)
    assert costs == pytest.approx((-0.34, -0.26), abs=0.005)


def test_references_are_replayed_but_are_never_policies(findings):
    assert {it.reference for it in findings.references} == {"recency", "random", "hindsight"}
    assert not any(it.reference for it in (*findings.candidates, *findings.frontier))
    with pytest.raises(PolicyError):
        validated(Trial.of({"eviction": {}}).data)


def test_a_preset_that_beats_an_empty_search_is_named(findings):
    presets = {"as-logged": AS_LOGGED, "thrifty": findings.best}
    empty = replace(findings, candidates=[], folds=[], presets=presets)
    assert re.match(r"The search found nothing .* the preset thrifty is \d+% cheaper", wording.verdict(empty))
    assert wording.verdict(replace(empty, presets={})).startswith("Nothing beats the log")
