"""Identifies an embedder or a reranker, and says what stops one from running."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import PolicyError

Kind = Literal["embedder", "reranker"]
KINDS: tuple[Kind, ...] = ("embedder", "reranker")
Vector = NDArray[np.float32]
"""An embedding, or a reranker's score as a vector of one number."""


class Model(NamedTuple):
    kind: Kind
    name: str
    url: str = ""
    """Empty for a model that runs in this process."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + (f" at {self.url}" if self.url else "")


class Backend(Protocol):
    def embed(self, texts: Sequence[str]) -> list[Vector]: ...
    def rerank(self, query: str, texts: Sequence[str]) -> list[Vector]: ...


class ModelError(PolicyError):
    """The policy's embedder or reranker cannot run, or has failed."""


class NotAskedError(ModelError):
    """The cache lacks a text, and the user has not asked for the model to be run."""

    def __init__(self, model: Model) -> None:
        super().__init__(f"The {model} has not been run on this text. Open the policy in What-if to run it.")
        self.model = model


def models_of(policy: Policy) -> dict[Kind, Model]:
    tables = {kind: getattr(policy, kind) for kind in KINDS}
    return {kind: Model(kind, table.model, table.url or "") for kind, table in tables.items() if table}
