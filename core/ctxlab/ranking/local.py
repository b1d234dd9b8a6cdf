"""Runs a model in this process: with ONNX Runtime if it has an ONNX file, else with sentence-transformers."""

import json
import os
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ctxlab.extras import install_command
from ctxlab.ranking.folder import is_cross_encoder, max_tokens, onnx_file, pooling, settings
from ctxlab.ranking.hub import model_folder
from ctxlab.ranking.models import Backend, Model, ModelError, Vector

POOLED_TOKEN = {"cls": 0, "lasttoken": -1}


@lru_cache(4)
def load(model: Model) -> Backend:
    folder = model_folder(model.name)
    is_reranker = is_cross_encoder(folder)
    if is_reranker != (model.kind == "reranker"):
        actual = "a cross-encoder" if is_reranker else "not a cross-encoder"
        raise ModelError(f"{model.name} is {actual}, so it cannot be the policy's {model.kind}.")
    if not (file := onnx_file(folder)) and not find_spec("sentence_transformers"):
        raise ModelError(
            f"{model.name} has no ONNX file that runs on its own, so it needs PyTorch. "
            f"Install it with: {install_command('torch')}"
        )
    try:
        loaded = OnnxModel(folder, file) if file else TorchModel(folder, is_reranker)
        [trial] = loaded.rerank("A trial", ["run"]) if is_reranker else loaded.embed(["A trial run"])
    except Exception as error:  # these libraries' errors share no other base
        raise ModelError(f"Cannot load the {model}: {error}") from error
    if is_reranker and trial.shape != (1,):
        raise ModelError(f"{model.name} gives {trial.size} scores a text. A reranker gives one.")
    return loaded


class OnnxModel:
    """Runs one text at a time: on a CPU that is no slower, and no vector depends on its batch's padding."""

    def __init__(self, folder: Path, file: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # on by default, and read when the library is imported
        from onnxruntime import InferenceSession, SessionOptions

        options = SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)  # as PyTorch does
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads sleep
        self._session = InferenceSession(file, options, providers=["CPUExecutionProvider"])
        self._tokenizer, self._pooling = _tokenizer(folder), pooling(folder)

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        return [self._pooled(self._output(text)) for text in texts]

    def rerank(self, query: str, texts: Sequence[str]) -> list[Vector]:
        return [self._output((query, text)) for text in texts]

    def _output(self, text: str | tuple[str, str]) -> Vector:
        [encoding] = self._tokenizer.encode_batch([text])
        offered = {
            "input_ids": encoding.ids,
            "token_type_ids": encoding.type_ids,
            "attention_mask": [1] * len(encoding),
            "position_ids": range(len(encoding)),
        }
        wanted = offered.keys() & {node.name for node in self._session.get_inputs()}
        outputs = self._session.run(None, {name: np.array([offered[name]], np.int64) for name in wanted})
        return np.asarray(outputs[0][0], np.float32)

    def _pooled(self, states: Vector) -> Vector:
        if states.ndim == 1:  # the graph has pooled them
            return states
        token = POOLED_TOKEN.get(self._pooling or "")
        return np.array(states.mean(0) if token is None else states[token])


def _tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    truncation = {"max_length": max_tokens(folder), "strategy": "LongestFirst", "stride": 0}
    changes = {"padding": None, "truncation": truncation | {"direction": "Right"}}
    tokenizer = Tokenizer.from_str(json.dumps(settings(folder / "tokenizer.json") | changes))
    # Version 1 must compile a tokenizer, but transformers holds the library below that version.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class TorchModel:
    def __init__(self, folder: Path, is_reranker: bool) -> None:
        from sentence_transformers import CrossEncoder, SentenceTransformer

        kind = CrossEncoder if is_reranker else SentenceTransformer
        self._model = kind(str(folder), local_files_only=True, model_kwargs={"use_safetensors": True})

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        return list(np.asarray(self._model.encode(list(texts), show_progress_bar=False), np.float32))

    def rerank(self, query: str, texts: Sequence[str]) -> list[Vector]:
        pairs = [(query, text) for text in texts]
        # Raw scores, as an ONNX file gives: a sigmoid would round the worst texts to the same score.
        scores = self._model.predict(pairs, activation_fn=lambda raw: raw, show_progress_bar=False)
        return list(np.asarray(scores, np.float32).reshape(len(texts), -1))
