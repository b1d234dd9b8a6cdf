"""Finds a local model's files, and downloads them when the user asks."""

import os
from importlib.util import find_spec
from pathlib import Path
from shlex import quote

from ctxlab.extras import install_command
from ctxlab.ranking.folder import ONNX_FILES, onnx_file
from ctxlab.ranking.models import ModelError

SETTINGS = ["*.json", "*.txt", "*.model"]
ONNX_WEIGHTS = [*ONNX_FILES, *(f"{file}_data" for file in ONNX_FILES)]
TORCH_WEIGHTS = "*.safetensors"
"""Never PyTorch's own format, which is a pickle."""


class NotDownloadedError(ModelError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not on this machine. Download it with: ctxlab download {quote(name)}")


def model_folder(name: str) -> Path:
    """Returns the folder that `name` is, or the hub's cached copy of it. Makes no request."""
    if not find_spec("onnxruntime"):
        raise ModelError(f"Local models need an extra: {install_command('embeddings')}")
    if os.path.isdir(path := os.path.expanduser(name)):  # noqa: PTH111, PTH112 (these never raise)
        return _checked(Path(path), name)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError as error:
        raise ModelError(f"{name} is neither a folder nor a name on the hub, such as owner/model.") from error
    if not (isinstance(config, str) and _has_weights(Path(config).parent)):
        raise NotDownloadedError(name)
    return Path(config).parent


def download(name: str) -> Path:
    """Downloads a model from the hub unless it is here already, and returns its folder."""
    try:
        return model_folder(name)
    except NotDownloadedError:
        from httpx2 import HTTPError
        from huggingface_hub import snapshot_download

    try:
        # Weights come last, so that an interrupted download never passes for a whole one.
        for patterns in (SETTINGS, ONNX_WEIGHTS, [TORCH_WEIGHTS]):
            folder = Path(snapshot_download(name, allow_patterns=patterns))
            if onnx_file(folder):
                break
    except (OSError, HTTPError) as error:
        raise ModelError(f"Could not download {name}: {error}") from error
    return _checked(folder, name)


def _has_weights(folder: Path) -> bool:
    return bool(onnx_file(folder)) or any(folder.glob(TORCH_WEIGHTS))


def _checked(folder: Path, name: str) -> Path:
    if not _has_weights(folder):
        raise ModelError(f"{name} has neither {ONNX_FILES[0]} with tokenizer.json, nor safetensors weights.")
    return folder
