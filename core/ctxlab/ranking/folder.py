"""Reads the settings in a model's folder, as the sentence-transformers library lays them out."""

import json
from pathlib import Path
from typing import Any

from ctxlab.ranking.models import ModelError

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
ONNX_STAGES = {"Transformer", "Pooling", "Normalize"}
"""An ONNX file holds only the transformer. A model with any other stage needs PyTorch."""
POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
}
USUAL_MAX_TOKENS = 512
UNLIMITED = 1_000_000
"""Tokenizers without a limit state a huge one."""


def onnx_file(folder: Path) -> Path | None:
    """Returns the model's ONNX file, if that and pooling are all that it takes to run the model."""
    stages = {stage["type"].rpartition(".")[2] for stage in settings(folder / "modules.json")}
    if stages - ONNX_STAGES or not pooling(folder) or not (folder / "tokenizer.json").is_file():
        return None
    return next((folder / name for name in ONNX_FILES if (folder / name).is_file()), None)


def is_cross_encoder(folder: Path) -> bool:
    architectures = settings(folder / "config.json").get("architectures") or ()
    saved_as = settings(folder / "config_sentence_transformers.json").get("model_type")
    return saved_as == "CrossEncoder" or any("ForSequenceClassification" in name for name in architectures)


def pooling(folder: Path) -> str | None:
    """Returns how the tokens' vectors become the text's, or None if that is not one of `POOLINGS`."""
    config = settings(folder / "1_Pooling/config.json")
    flags = [POOLINGS.get(key) for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    mode = config.get("pooling_mode", flags[0] if len(flags) == 1 else flags or "mean")
    return mode if mode in POOLINGS.values() else None


def max_tokens(folder: Path) -> int:
    limits = (
        settings(folder / "sentence_bert_config.json").get("max_seq_length"),
        settings(folder / "tokenizer_config.json").get("model_max_length"),
    )
    return next((int(limit) for limit in limits if limit and limit < UNLIMITED), USUAL_MAX_TOKENS)


def settings(path: Path) -> Any:
    """Returns a JSON file's content. A model may lack any of these files."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {error}") from error
