from ctxlab.formats.native import write_native
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.store import Store
from tests.audit.test_rewrites import broken, with_system_prompts
from tests.ui.app import run, words


def test_the_tab_gives_the_cause_the_advice_and_the_difference_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "rewrites.duckdb"))
    script = broken(with_system_prompts("**one**", "<b>two</b>"), cache_miss_reason="system_changed")
    log = b"".join(write_native(script.replayer().session))
    import_logs(Store(tmp_path / "rewrites.duckdb"), [LogFile.uploaded("log.jsonl", log)])
    app = run("replay", session="session", view="Cache rewrites")
    assert list(app.dataframe[0].value["Cause"]) == ["system prompt changed"]
    assert "Keep dates" in words(app)
    assert [code.value for code in app.code] == ["**one**", "<b>two</b>"]
