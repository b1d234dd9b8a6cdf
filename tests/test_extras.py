import importlib.metadata
import json
from types import SimpleNamespace

import pytest

from ctxlab.extras import install_command


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        (
            {"url": "file:///my%20code/ctxlab", "dir_info": {"editable": True}},
            "-e '/my code/ctxlab[cluster]'",
        ),
        (
            {"url": "file:///dist/ctxlab.whl", "archive_info": {}},
            "'ctxlab[cluster] @ file:///dist/ctxlab.whl'",
        ),
        (
            {"url": "https://example.com/ctxlab", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "'ctxlab[cluster] @ git+https://example.com/ctxlab@abc'",
        ),
        (None, "'ctxlab[cluster]'"),
    ],
)
def test_an_extra_comes_from_where_ctxlab_did(origin, command, monkeypatch):
    installed = SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr(importlib.metadata, "distribution", lambda _: installed)
    assert install_command("cluster") == f"pip install {command}"
