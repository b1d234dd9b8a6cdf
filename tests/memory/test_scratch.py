import json
import re

import pytest

import ctxlab
from tests.integrations.test_context import context_of, prose
from tests.live.server import tool_use


def test_texts_outlive_the_store_and_keys_stay_inside(tmp_path):
    (tmp_path / "outside").write_text("untouched")
    keys = ["../outside", str(tmp_path / "outside"), "a/b", "", ".", "nul\0", "\ud800", "x" * 5000]
    store = ctxlab.ScratchStore(tmp_path / "store")
    assert not any(key in store for key in keys)
    store.update({key: f"{key}\r\n" for key in keys})
    assert dict(ctxlab.ScratchStore(tmp_path / "store")) == {key: f"{key}\r\n" for key in keys}
    assert len(list(tmp_path.rglob("*"))) == len(keys) + 2
    store.clear()
    assert not store and (tmp_path / "outside").read_text() == "untouched"


@pytest.mark.parametrize(("change", "message"), [({"version": 2}, "Upgrade"), ({"text": 1}, "damaged")])
def test_a_file_that_cannot_be_read_says_why(tmp_path, change, message):
    store = ctxlab.ScratchStore(tmp_path)
    store["key"] = "text"
    (path,) = tmp_path.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ctxlab.CtxlabError, match=message):
        store["key"]


def last_result(context):
    return context.request()["messages"][-1]["content"][0]


def test_the_model_reads_a_stored_result_back_in_pages(server, client, tmp_path):
    context, whole = context_of("scratch.over=400", "select_tools.keep=0", scratch=tmp_path), prose(1_000)
    server.script([tool_use("read")])
    context.add_result(context.add_reply(client.messages.create(**context.request()))[0].id, whole)
    key = re.search(r"under the key (\w+)", last_result(context)["content"][0]["text"])[1]
    pages, offset = [], 0
    while offset is not None:
        server.script([tool_use("read_scratch", key=key, offset=offset)])
        assert context.add_reply(client.messages.create(**context.request())) == []
        heading, _, page = last_result(context)["content"][0]["text"].partition("\n")
        offset = int(onward[1]) if (onward := re.search(r"next offset (\d+)", heading)) else None
        pages.append(page)
    assert "".join(pages) == whole == ctxlab.ScratchStore(tmp_path)[key] and len(pages) > 2
    assert [tool["name"] for tool in server.bodies[-1]["tools"]] == ["read_scratch"]


@pytest.mark.parametrize(
    "arguments", [{}, {"key": "../x"}, {"key": "k", "offset": -1}, {"key": "k", "offset": "1"}]
)
def test_a_bad_read_is_an_error_for_the_model(server, client, tmp_path, arguments):
    context = context_of("scratch=on", scratch=tmp_path)
    context.scratch["k"] = "text"
    server.script([tool_use("read_scratch", **arguments)])
    context.add_reply(client.messages.create(**context.request()))
    assert last_result(context)["is_error"]
