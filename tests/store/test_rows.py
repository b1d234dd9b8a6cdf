from ctxlab.formats.native import write_native
from ctxlab.importer import import_logs
from ctxlab.importer.files import LogFile
from ctxlab.model import Block, Session, SideCall, StatedTotal, Thread, Turn, Usage
from ctxlab.store import Store


def test_charges_and_stated_totals_survive_export_import_and_loading(tmp_path):
    turn = Turn(
        1,
        added=(0,),
        usage=Usage(10, output=2),
        tier="fast",
        side_calls=(SideCall("advisor", "claude-opus-5", Usage(500, output=40)),),
        server_tools=(("web_search", 2),),
        cache_miss_reason="tools_changed",
        events=("resume", "tool_search"),
    )
    stated = (StatedTotal("claude-opus-5", Usage(500), 0.25, {"input": 5.0}), StatedTotal(cost_usd=0.3))
    thread = Thread("main", (Block("user", "Ask the advisor.", tokens=10),), (turn,), sized=True)
    log = b"".join(write_native(Session("charged", threads=(thread,), stated=stated)))
    store = Store(tmp_path / "db")
    import_logs(store, [LogFile.uploaded("charged.jsonl", log)])
    loaded = store.load("charged")
    assert loaded.main.turns == (turn,)
    assert loaded.stated == stated
