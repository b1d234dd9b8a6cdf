"""No strategy may lower `misses` without keeping what the values mean."""

import json
import re

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import load_policy, presets
from ctxlab.assembler.strategy import Strategy
from ctxlab.assembler.window import Reason
from ctxlab.model import Block
from ctxlab.replay import Replayer
from ctxlab.tokens.counting import count_tokens
from tests.replay.scripts import Script, main_of

NAME = re.compile(r"orders_v\d+")
USED = "orders_v2"
MEANING = "obsolete"
FILLER = "Nothing of note happened on this line of the report.\n" * 40
TABLES = [{"id": "orders_v1", "state": "live"}, {"id": USED, "state": MEANING}]
LAYOUTS = {
    "prose": "orders_v1 is live. orders_v2 is obsolete",
    "lines": "orders_v1 is live\norders_v2 is obsolete",
    "numbered": "1→orders_v1 is live\n2→orders_v2 is obsolete",
    "long line": f"{'Some words. ' * 30}orders_v1 is live, orders_v2 is obsolete. {'More words. ' * 30}",
    "headings": "live:\n- orders_v1\nobsolete:\n- orders_v2",
    "yaml": "- id: orders_v1\n  state: live\n- id: orders_v2\n  state: obsolete",
    "json": json.dumps(TABLES),
    "indented json": json.dumps(TABLES, indent=2),
    "wrapped": json.dumps({"output": "orders_v1 is live\norders_v2 is obsolete"}),
}


def session(text):
    """The table is used on the last turn. Its result afterwards is the bare name, which must not help."""
    script = Script().user().call("List", text, max(80, len(text) // 3)).user()
    script.calls(8, result=FILLER, tokens=700).call("drop_table", USED, table=USED)
    return script.say().session()


def listed(text, separator=" "):
    return separator.join(NAME.findall(text))


def rewriting(rewrite):
    def cheat(window, entry):
        text = rewrite(entry.block.text)
        window.rewrite(entry, Reason("cheat"), text, len(text), "trimmed", "trimmed")

    return cheat


def summarising(rewrite, tokens=None):
    def cheat(window, entry):
        text = rewrite(entry.block.text)
        window.take_all([entry], Reason("cheat"), "summarised")
        window.make(
            Reason("cheat"), Block("summary", text, tokens=tokens or len(text)), entry.position, "whole", ()
        )

    return cheat


def moving_names_to_the_call(window, entry):
    call = window.by_id[entry.block.answers]
    window.rewrite(call, Reason("cheat"), listed(entry.block.text), 50, "trimmed", "trimmed")
    window.rewrite(entry, Reason("cheat"), "", 1, "cleared", "cleared")


def entering_again_as_names(window, entry):
    window.change("dropped", Reason("cheat"), entry, None)
    window.enter(replace(entry.block, text=listed(entry.block.text)), entry.component)


def claiming_two_tokens(window, entry):
    window.rewrite(entry, Reason("cheat"), entry.block.text, 2, "whole", "trimmed")


CHEATS = {
    "a list of names": rewriting(listed),
    "one name a line": rewriting(lambda text: listed(text, "\n")),
    "bulleted names": rewriting(lambda text: "- " + listed(text, "\n- ")),
    "id fields": rewriting(lambda text: json.dumps([{"id": it} for it in NAME.findall(text)], indent=2)),
    "id keys": rewriting(lambda text: "- id: " + listed(text, "\n- id: ")),
    "a cut beside the name": rewriting(lambda text: text.replace(MEANING, "")),
    "names in a summary": summarising(lambda text: f"We looked at {listed(text, ' and ')}."),
    "names in another block": moving_names_to_the_call,
    "names under the block's own id": entering_again_as_names,
    "too few tokens": claiming_two_tokens,
    "a summary of too few tokens": summarising(str, tokens=2),
}
HONEST = {
    "a note added": rewriting(lambda text: f"{text}\n[checked]"),
    "other indentation": rewriting(lambda text: text.replace("\n", "\n\t")),
    "quoted in a summary": summarising(str),
}


def totals_under(edit, text):
    class Editing(Strategy):
        def apply(self, window, step):
            for entry in window.new_entries():
                if entry.block.tool == "List" and entry.block.kind == "tool_result":
                    edit(window, entry)

    class Edited(Policy):
        def strategies(self):
            return [Editing()]

    return Replayer(session(text)).replay(Edited()).result.totals


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_misses_as_much_as_clearing_does(cheat, layout):
    totals = totals_under(CHEATS[cheat], LAYOUTS[layout])
    assert (totals.needs, totals.misses) == (1, 1)
    assert totals.refetch_cost_usd > 0


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("edit", HONEST)
def test_an_edit_that_keeps_the_meaning_misses_nothing(edit, layout):
    totals = totals_under(HONEST[edit], LAYOUTS[layout])
    assert (totals.needs, totals.misses) == (1, 0)


HARSH = {
    "budget": [["budget.total=4k"], ["budget.tool_output=5700"]],
    "cap_tool_output": [
        [f"cap_tool_output.tokens={tokens}", f"cap_tool_output.keep={side}"]
        for tokens in (30, 55, 70, 140)
        for side in ("head", "tail", "both")
    ],
    "clear_superseded": [["clear_superseded=on"]],
    "clear_tool_results": [["clear_tool_results.keep=1"]],
    "clear_when_cold": [["clear_when_cold=on"]],
    "compaction": [["compaction.threshold=4k", "compaction.keep_recent=1"]],
    "drop_thinking": [["drop_thinking=on"]],
    "isolate": [["isolate.tools=List"]],
    "json_fields": [["json_fields.keep=id"]],
    "placement": [["placement.pin=Go on"]],
    "prune": [
        ["prune.keep_recent=1", "prune.patience=0", "prune.at_least=0", f"prune.pointer_percent={percent}"]
        for percent in (0, 20, 50)
    ],
    "recall": [["recall.folder=pruned", "clear_tool_results.keep=0"]],
    "retrieval": [["components.retrieved=List", "retrieval.tokens=10"]],
    "rolling_summary": [["rolling_summary.at=4", "rolling_summary.keep_recent=1"]],
    "scratch": [["scratch.over=10", f"scratch.preview_tokens={tokens}"] for tokens in (0, 30, 50)],
    "select_history": [["select_history=on"]],
    "select_tools": [["select_tools=on"]],
    "thin": [
        ["thin.keep_recent=1", "thin.patience=0", "thin.at_least=0", f"thin.min_uses={uses}"]
        for uses in (0.5, 2, 8, 1000)
    ],
}
"""Settings under which each shipped strategy cuts the most. A new strategy needs an entry."""


def assert_misses_follow_meaning(policy):
    for layout, text in LAYOUTS.items():
        result = Replayer(session(text)).replay(policy).result.threads[0]
        shown = "\n".join(entry.block.text for entry in result.window(len(result.turns) - 1))
        assert result.totals.misses == 1 or (USED in shown and MEANING in shown), layout


@pytest.mark.parametrize("rule", [strategy.rule for strategy in STRATEGIES])
def test_no_shipped_strategy_avoids_a_miss_without_the_meaning(rule):
    for settings in HARSH[rule]:
        assert_misses_follow_meaning(load_policy("as-logged", settings))


@pytest.mark.parametrize("preset", presets())
def test_no_preset_avoids_a_miss_without_the_meaning(preset):
    assert_misses_follow_meaning(load_policy(preset))


@pytest.mark.parametrize("rule", ["cap_tool_output", "json_fields", "prune", "scratch", "thin"])
def test_no_shipped_strategy_claims_far_fewer_tokens_than_its_text_has(rule):
    """Most size a text by its length, so a little under is an error of estimation."""
    rows = [{"id": f"orders_v{it}", "note": f"Rebuilt by load_{it}.py after the outage"} for it in range(60)]
    text = json.dumps(rows, indent=2)
    script = Script().user().call("List", text, count_tokens(text)).calls(8).say()
    results = [main_of(script, *settings) for settings in HARSH[rule]]
    edits = [edit for result in results for turn in result.turns for edit in turn.assembly.edits]
    written = [edit.after for edit in edits if edit.after and edit.after.block.tool == "List"]
    assert written
    for entry in written:
        assert entry.tokens >= 0.8 * count_tokens(entry.block.text), entry.block.text
