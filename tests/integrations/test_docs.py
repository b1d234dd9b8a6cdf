import json
import re
from pathlib import Path

import ctxlab
from tests.clients.wire import Call, Reply
from tests.formats.reading import read_file
from tests.integrations.test_context import TOOLS
from tests.live.openai_server import OpenAIServer
from tests.live.server import API_KEY, tool_use

PAGE = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")


def test_the_pages_code_runs(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    curation = json.dumps({"edits": [{"op": "add", "text": "Check the date."}]})
    server.script([tool_use("read")], "Noon.", "Page 3.", "At six.", '{"lessons": ["Dates."]}', curation)
    names = {"TOOLS": TOOLS, "run": lambda call: "It opens at noon."}
    with OpenAIServer() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        model.script(Reply(calls=[Call("read", {})], thinking="Look it up."))
        exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert model.calls[1].text("tool_output") == "It opens at noon."
    assert "I sail at six." in names["chat"].prompt()
    assert (names["conclusion"], len(names["windows"])) == ("Page 3.", 2)
    assert "Check the date." in names["context"].prompt()
    assert len(read_file(tmp_path / "calls.jsonl")[0][0].main.turns) == 1


def test_the_page_lists_the_public_names():
    listed = re.findall(r"`(\w+)`", PAGE.partition("## Public names")[2])
    assert set(listed) - {"ctxlab"} == set(ctxlab.__all__)
