"""Models that run in this process, and their download."""

import json
import os
import socket
import subprocess
import sys

import pytest

from ctxlab.ranking import hub as hub_module
from ctxlab.ranking import local
from ctxlab.ranking.models import Model, ModelError
from tests.ranking.models import write_model

REPLAY = "replay", "sample-support", "--set", "retrieval=on", "--set", "embedder.model=acme/tiny"
POOLING = "1_Pooling/config.json"


def embedded(folder, text):
    return local.load(Model("embedder", str(folder))).embed([text])[0].tolist()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.25, 0.25, 0]),
        ({POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}}, [0.25, 0.25, 0]),
        ({POOLING: {"pooling_mode_cls_token": True}}, [0, 0, 0]),
        ({POOLING: {"pooling_mode": "cls"}}, [0, 0, 0]),
        ({"sentence_bert_config.json": {"max_seq_length": 3}}, [1 / 3, 0, 0]),
        ({"tokenizer_config.json": {"model_max_length": 3}}, [1 / 3, 0, 0]),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, [0.25, 0.25, 0]),
    ],
)
def test_a_model_is_pooled_and_truncated_as_its_files_say(tmp_path, settings, expected):
    assert embedded(write_model(tmp_path, **settings), "Refund parcel") == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"modules.json": [{"type": "sentence_transformers.models.Dense"}]},
        {POOLING: {"pooling_mode_max_tokens": True}},
        {POOLING: {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}},
    ],
)
def test_a_model_that_its_onnx_file_does_not_cover_asks_for_pytorch(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"pip install .*\[torch\]"):
        embedded(write_model(tmp_path, **settings, **{"model.safetensors": ""}), "refund")


@pytest.mark.parametrize("file", ["onnx/model.onnx", "tokenizer.json", "config.json"])
def test_a_damaged_file_is_a_clear_error(tmp_path, file):
    (write_model(tmp_path) / file).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ModelError, match=r"Cannot (load|read)"):
        embedded(tmp_path, "refund")


def test_a_model_of_the_wrong_kind_or_a_wrong_folder_is_named(folders, tmp_path):
    for kind, name, message in [
        ("embedder", folders["reranker"], "is a cross-encoder"),
        ("reranker", folders["embedder"], "is not a cross-encoder"),
        ("embedder", tmp_path, "has neither"),
        ("embedder", tmp_path / "missing", "neither a folder nor a name"),
    ]:
        with pytest.raises(ModelError, match=message):
            local.load(Model(kind, str(name)))


def test_without_the_extra_the_command_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setattr(hub_module, "find_spec", lambda name: None)
    code, _, errors = run(*REPLAY)
    assert code and "pip install " in errors and "[embeddings]" in errors


def test_nothing_is_downloaded_until_the_command_is_given(run, hub, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    for name in ("pytorch_model.bin", "model.safetensors", "modeling.py"):
        (hub.files / name).touch()
    code, _, errors = run(*REPLAY)
    assert code and "ctxlab download acme/tiny" in errors and not hub.fetched

    code, output, _ = run("download", "acme/tiny", "--json")
    assert not code and json.loads(output)["path"].endswith("abc")
    assert not run(*REPLAY)[0]
    assert not run("download", "acme/tiny")[0]
    assert sorted(hub.fetched) == ["config.json", "onnx/model.onnx", "tokenizer.json"]


@pytest.mark.slow
def test_an_interrupted_download_is_not_taken_for_a_model(run, hub):
    hub.fails_after = 2
    assert "Could not download acme/tiny: The connection broke." in run("download", "acme/tiny")[2]
    assert "ctxlab download acme/tiny" in run(*REPLAY)[2]
    hub.fails_after = None
    assert not run("download", "acme/tiny")[0]
    assert not run(*REPLAY)[0]


def test_onnx_runtime_writes_no_device_id(folders, tmp_path):
    """Its telemetry is on by default, and would leave one in the home folder."""
    code = "import sys; from ctxlab.ranking.local import *; load(Model('embedder', sys.argv[1]))"
    environment = {name: it for name, it in os.environ.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", code, folders["embedder"]]
    subprocess.run(command, env=environment | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
