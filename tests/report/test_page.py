"""The report is one file that asks for nothing, and quotes the log only when told to."""

import base64
import hashlib
import re
import tomllib
from html import unescape
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import load_policy, presets, validated
from ctxlab.audit import audit
from ctxlab.explain import verdicts
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from ctxlab.report import charts, html_report
from ctxlab.report.redaction import redacted_toml
from tests.audit.scripting import Script, sample

MARK = "zq9mark"
HOSTILE = f'{MARK}"><script>alert(1)</script><img src=//example.org/x>'
SAMPLES = ["chat", "coding", "support", "research"]
WORD = re.compile(r"\w[\w./:@-]{3,}\w")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def marked(name, mark=MARK):
    """A sample with the mark in every text field, and in each of its values."""

    def each(record, *skipped):
        texts = {it: getattr(record, it) for it in record.__struct_fields__ if it not in skipped}
        return {key: f"{it}{mark}" for key, it in texts.items() if isinstance(it, str)}

    def block(it):
        text = WORD.sub(lambda word: word[0] + MARK * any(map(str.isdigit, word[0])), it.text)
        return replace(it, **each(it, "kind", "budgeted_as") | {"text": f"{MARK} {text}"})

    def thread(it):
        turns = tuple(replace(turn, **each(turn)) for turn in it.turns)
        return replace(it, **each(it, "role"), blocks=tuple(map(block, it.blocks)), turns=turns)

    session = sample(name).session
    session = replace(session, **each(session), threads=tuple(map(thread, session.threads)))
    models = {turn.model for it in session.threads for turn in it.turns}
    return Replayer(session, Prices(dict.fromkeys(models, Override(2, 10, 0.2, 2.5, 4))))


@pytest.mark.parametrize("name", SAMPLES)
def test_by_default_nothing_is_quoted(name):
    replayer = marked(name)
    policy = validated(
        {
            "model": replayer.session.main.turns[0].model,
            "budget": {"total": 6_000, "history": "50%"},
            "placement": {"pin": [MARK * 2]},
            "cap_tool_output": {"per_tool": {MARK: 100}},
            "clear_tool_results": {"exempt": [MARK]},
            "components": {"memory": [MARK]},
        }
    )
    page = html_report(replayer, policy)
    assert MARK not in page.lower()
    assert 'history = "50%"' in unescape(page)
    assert html_report(replayer, policy, include_text=True).count(MARK) > 10


def test_the_marked_samples_raise_the_rules_that_quote_the_log():
    findings = [it for name in SAMPLES for it in audit(marked(name)).findings]
    quoting = {it.rule for it in findings if MARK in it.message}
    assert quoting >= {"poisoning", "oversized-output", "retry-loop", "unused-tools", "lost-in-the-middle"}


def test_quoted_text_stays_text_and_nothing_is_fetched():
    html = html_report(marked("research", HOSTILE), load_policy("fixed-32k"), include_text=True)
    page = Page(html.encode().decode())
    assert "&lt;script&gt;" in html
    assert not {tag for tag, _ in page.elements} & {"script", "img", "link", "iframe", "a", "object", "form"}
    assert not {
        key for _, it in page.elements for key in it if key in ("src", "href", "style") or key[:2] == "on"
    }
    (csp,) = [it["content"] for it in page.all("meta") if it.get("http-equiv") == "Content-Security-Policy"]
    style = re.search(r"<style>(.*)</style>", html, re.S)[1]
    assert csp.startswith("default-src 'none'") and "url(" not in style
    assert base64.b64encode(hashlib.sha256(style.encode()).digest()).decode() in csp


def test_it_gives_the_verdict_findings_and_checklist():
    replayer, policy = sample("coding"), load_policy("as-logged", ["compaction.threshold=50k"])
    replay, found = replayer.replay(policy), audit(replayer, usable_window=60_000)
    page = unescape(html_report(replayer, policy, usable_window=60_000))
    assert verdicts.verdict(replay.baseline.totals, replay.result.totals) in page
    assert all(it.summary in page for it in found.findings)
    assert all(it.name in page for it in found.checklist)
    assert "threshold = 50000" in page and verdicts.ASSUMPTION in page


def test_both_timelines_share_a_scale():
    script = Script().user().call("read", {}, "Rows.", 18_000).say()
    html = html_report(script.replayer(), load_policy("as-logged", ["cap_tool_output.tokens=8000"]))
    outlines = [it["points"] for it in Page(html).all("polygon") if it["fill"] == "#e69f00"]
    logged, capped = (charts.BOTTOM - min(float(xy.split(",")[1]) for xy in it.split()) for it in outlines)
    assert capped / logged == pytest.approx(10_070 / 20_070, abs=0.005)


def test_thinning_keeps_the_peak():
    turns = Script().chat(601, 1).user("Huge.", 90_000).say().compact().chat(700, 1).logged().turns
    peak = max(it.assembly.tokens for it in turns)
    points = charts.stacked_areas(turns, charts.Axes(1, len(turns), peak))[0][1].split()
    assert len(points) < len(turns)
    assert min(float(it.split(",")[1]) for it in points) == charts.TOP


def test_an_unpriced_log_is_never_shown_as_free():
    page = html_report(Script(model="home-made").chat(1).replayer(), Policy())
    assert "unpriced" in page and "$" not in page


def test_it_tells_name_only_misses_and_edited_lines_apart():
    replayer, policy = sample("coding"), load_policy("as-logged", ["prune.keep_recent=3"])
    totals = replayer.replay(policy).result.totals
    assert totals.name_only and totals.edited_lines
    edited = f"{totals.edited_line_misses} of {totals.edited_lines} edited lines"
    assert f"{totals.name_only} with only the name left; {edited}" in html_report(replayer, policy)


@pytest.mark.parametrize(
    "policy",
    [*map(load_policy, presets()), *(load_policy(settings=[f"{it.rule}=on"]) for it in STRATEGIES)],
)
def test_any_policy_can_be_shown_without_its_names(policy):
    shown = validated(tomllib.loads(redacted_toml(policy, ())))
    assert [it.rule for it in shown.strategies()] == [it.rule for it in policy.strategies()]
    assert not policy.thin or shown.thin.quoted == policy.thin.quoted


def test_the_recommended_policy_has_a_report():
    assert "[thin]" in html_report(sample("chat"), load_policy("recommended"))
