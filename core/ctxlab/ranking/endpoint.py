"""An embedder or a reranker at an HTTP endpoint."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import httpx2
import msgspec
import numpy as np

from ctxlab.hosts import is_loopback
from ctxlab.ranking.models import Model, ModelError, Vector

TIMEOUT_SECONDS = 60
MAX_QUOTED = 300
T = TypeVar("T")


class _Embedding(msgspec.Struct):
    index: int
    embedding: list[float]


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class _Relevance(msgspec.Struct):
    index: int
    relevance_score: float


class _Reranking(msgspec.Struct):
    results: list[_Relevance]


class Endpoint:
    """Speaks OpenAI's `/embeddings`, and the `/rerank` that llama.cpp shares with other servers."""

    def __init__(self, model: Model) -> None:
        self._model, self._prefix = model, f"CTXLAB_{model.kind.upper()}"
        self._is_allowed = os.environ.get(f"{self._prefix}_URL", "").strip().rstrip("/") == model.url
        # A key goes only to the server that it was set up with, whatever a policy names.
        self._key = os.environ.get(f"{self._prefix}_KEY", "").strip() if self._is_allowed else ""
        if not re.fullmatch(r"[!-~]*", self._key):
            raise ModelError(f"{self._prefix}_KEY holds spaces or characters that no key has.")

    def require_permission(self) -> None:
        """Raises unless the environment names this endpoint, since a policy may be someone else's."""
        if not self._is_allowed:
            raise ModelError(
                f"The policy would send log text to the {self._model}. Nothing was sent. To allow it, set "
                f"{self._prefix}_URL={self._model.url}, and {self._prefix}_KEY if it needs a key."
            )

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        answer = self._post("embeddings", {"input": texts}, _Embeddings)
        return self._in_order({row.index: row.embedding for row in answer.data}, len(texts))

    def rerank(self, query: str, texts: Sequence[str]) -> list[Vector]:
        answer = self._post("rerank", {"query": query, "documents": texts}, _Reranking)
        return self._in_order({row.index: [row.relevance_score] for row in answer.results}, len(texts))

    def _post(self, path: str, body: dict[str, Any], shape: type[T]) -> T:
        name, url = self._model.name, self._model.url
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            response = _client(url).post(f"{url}/{path}", json={"model": name, **body}, headers=headers)
            if response.is_success:
                return msgspec.json.decode(response.content, type=shape)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise self._failure(f"cannot be reached: {error or type(error).__name__}") from error
        except msgspec.DecodeError as error:
            raise self._failure(f"did not answer as /{path} does: {error}") from error
        said = response.text.replace(self._key, "[key]") if self._key else response.text
        raise self._failure(f"answered with HTTP {response.status_code}: {said[:MAX_QUOTED]}")

    def _in_order(self, rows: dict[int, list[float]], count: int) -> list[Vector]:
        lengths = {len(row) for row in rows.values()}
        if rows.keys() != set(range(count)) or len(lengths) > 1 or 0 in lengths:
            raise self._failure(f"did not give one result for each of {count} texts.")
        return [np.array(rows[index], np.float32) for index in range(count)]

    def _failure(self, reason: str) -> ModelError:
        return ModelError(f"The {self._model} {reason}")


@lru_cache(4)
def _client(url: str) -> httpx2.Client:
    """Follows no redirect, so that text goes only where the user was told."""
    return httpx2.Client(timeout=TIMEOUT_SECONDS, follow_redirects=False, trust_env=not is_loopback(url))
