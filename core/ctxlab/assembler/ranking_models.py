"""The policy's tables that name an embedder and a reranker. `ctxlab.ranking` runs them."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from ctxlab.assembler.strategy import PolicyTable

PLAIN_URL = re.compile(r"https?://(?:[\w.-]+|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII)


def _checked_url(url: str) -> str:
    # A policy is copied into links and recordings, so it must hold no credential.
    if not PLAIN_URL.fullmatch(url := url.strip()):
        raise ValueError('must look like "http://127.0.0.1:8080/v1", with no user name, password or query')
    return url.rstrip("/")


Url = Annotated[str, AfterValidator(_checked_url)]
ModelName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Characters = Annotated[int, Field(ge=1, le=100_000, strict=True)]


class Embedder(PolicyTable):
    """Ranks chunks, tools and history by the similarity of their embeddings, mixed with BM25."""

    model: ModelName = "Xenova/all-MiniLM-L6-v2"
    """A model on the Hugging Face Hub, a folder, or the name that the endpoint knows."""
    url: Url | None = None
    """The base URL of an OpenAI-compatible endpoint. Default: the model runs in this process."""
    weight: float = Field(0.5, gt=0, le=1, strict=True)
    """The embeddings' share of a score. BM25 has the rest."""
    max_characters: Characters = 2000
    """How much of each text's start the model is given."""
    query_prefix: str = ""
    """Put before each query, for models that expect it, such as `"query: "` for E5."""
    text_prefix: str = ""
    """Put before each text that is ranked, such as `"passage: "` for E5."""


class Reranker(PolicyTable):
    """Ranks retrieved chunks with a cross-encoder, which reads the query and each chunk together."""

    model: ModelName = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """A model on the Hugging Face Hub, a folder, or the name that the endpoint knows."""
    url: Url | None = None
    """The base URL of an endpoint that answers `/rerank`. Default: the model runs in this process."""
    max_characters: Characters = 2000
    """How much of each text's start the model is given."""
