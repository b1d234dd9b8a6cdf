import json

from ctxlab.formats.native import write_native
from tests.audit.test_rewrites import broken, with_system_prompts


def test_audit_lists_rewrites_and_prints_the_first_difference_as_text(run, tmp_path):
    script = broken(with_system_prompts("[red]one", "\x1b[2Jtwo"), cache_miss_reason="system_changed")
    log = tmp_path / "log.jsonl"
    log.write_bytes(b"".join(write_native(script.replayer().session)))
    (rewrite,) = json.loads(run("audit", log, "--json")[1])["cache_rewrites"]
    assert (rewrite["turn"], rewrite["cause"], rewrite["basis"]) == (2, "system prompt changed", "stated")
    assert (rewrite["tokens"], rewrite["difference"]["before"]) == (9_000, "[red]one")
    assert rewrite["cost_usd"] > 0
    printed = run("audit", log)[1]
    assert 'was "[red]one"' in printed and "two" in printed and "\x1b" not in printed
    assert "System prompt changed: Keep dates" in printed
