"""Runs a model on the texts that it has not seen, and keeps its vectors."""

import hashlib
import threading
from collections.abc import Callable, Container, Mapping, Sequence

import msgspec
import numpy as np

from ctxlab.assembler.policy import Policy
from ctxlab.ranking.local import load
from ctxlab.ranking.models import Backend, Model, ModelError, NotAskedError, Vector, models_of

BATCH = 32
"""Texts in one request. Some servers take no more."""
Vectors = dict[str, Vector]
"""By the digest of the model's input."""


def digest(*texts: str) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(texts)).hexdigest()[:32]


def backend(model: Model, is_asked: bool = False) -> Backend:
    """Returns what runs the model. Never downloads. An endpoint needs `is_asked`, or else the environment."""
    if model.url:
        from ctxlab.ranking.endpoint import Endpoint

        endpoint = Endpoint(model)
        if not is_asked:
            endpoint.require_permission()
        return endpoint
    return load(model)


def require_models(policy: Policy) -> None:
    """Raises `ModelError` now, and not in the middle of a conversation, if a policy's model cannot run."""
    for model in models_of(policy).values():
        backend(model)


class VectorCache:
    """Each model's output for each text. Threads may share it."""

    def __init__(
        self,
        load: Callable[[Model], Vectors] = lambda model: {},
        save: Callable[[Model, Mapping[str, Vector]], object] | None = None,
        asked: Container[Model] | None = None,
        limit: int | None = None,
    ) -> None:
        """`load` gives a model's stored vectors when it is first used, and `save` stores new ones.

        With `asked`, only the models in it may run. With `limit`, a model keeps only its newest vectors.
        """
        self._load, self._save, self._asked, self._limit = load, save, asked, limit
        self._known: dict[Model, Vectors] = {}
        self._unsaved: dict[Model, Vectors] = {}
        self._lock = threading.Lock()

    def outputs(self, model: Model, texts: Sequence[str], query: str = "") -> Vector:
        """Returns a row for each text: its embedding, or a reranker's score for it under `query`."""
        keys = [digest(query, text) for text in texts]
        with self._lock:
            if model not in self._known:
                self._known[model] = self._load(model)
            known = self._known[model]
            found = {key: known[key] for key in keys if key in known}
        missing = [pair for pair in dict(zip(keys, texts, strict=True)).items() if pair[0] not in found]
        for start in range(0, len(missing), BATCH):
            batch = dict(missing[start : start + BATCH])
            computed = dict(zip(batch, self._run(model, list(batch.values()), query), strict=True))
            self._keep(model, computed)
            found |= computed
        return np.stack([found[key] for key in keys])

    def save(self) -> None:
        """Stores the vectors that are new since the last call."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
        for model, vectors in unsaved.items():
            assert self._save
            self._save(model, vectors)

    def stop(self) -> None:
        """Lets no model run from now on. Another thread's work ends after its present batch."""
        self._asked = ()

    def _run(self, model: Model, texts: Sequence[str], query: str) -> list[Vector]:
        if self._asked is not None and model not in self._asked:
            raise NotAskedError(model)
        runner = backend(model, is_asked=self._asked is not None)
        return runner.embed(texts) if model.kind == "embedder" else runner.rerank(query, texts)

    def _keep(self, model: Model, vectors: Vectors) -> None:
        with self._lock:
            known, new = self._known[model], next(iter(vectors.values()))
            if len(old := next(iter(known.values()), new)) != len(new):
                raise ModelError(
                    f"The {model} now gives {len(new)} numbers a text, and gave {len(old)} before. "
                    "Vectors are cached by name, so give a different model a different name."
                )
            known |= vectors
            if self._save:
                self._unsaved.setdefault(model, {}).update(vectors)
            while self._limit and len(known) > self._limit:
                del known[next(iter(known))]
