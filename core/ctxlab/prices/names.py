"""Splits a model's name into its family and version."""

import re
from functools import cache
from typing import NamedTuple

# What gateways and clouds put before a model's name: "anthropic/", "us.anthropic.".
ROUTE = re.compile(r"^.*(?:/|anthropic\.)")
# What follows the name proper: a date, a release channel, a cloud's revision, or "[1m]".
RELEASE = re.compile(r"(?:[-@]\d{4}(?!\d*[bk])|-00\d|-(?:preview|latest|exp)\b|-v\d+:|\[).*")
# Bedrock's revision of a Claude model. Other makers' versions look the same, such as deepseek-v3.
CLAUDE_REVISION = re.compile(r"^(claude-.*\d)-v\d+$")
# A size such as "20b" tells families apart. It is not a version.
PART = re.compile(r"\d+[bk]\b|[a-z]+|\d{1,9}")


class ModelName(NamedTuple):
    """Equal for all spellings of one model, such as claude-4-5-opus and claude-opus-4.5-20251101."""

    family: tuple[str, ...]
    version: tuple[int, ...]


def without_route(model: str) -> str:
    return ROUTE.sub("", model.lower())


def without_release(model: str) -> str:
    return CLAUDE_REVISION.sub(r"\1", RELEASE.sub("", without_route(model)))


@cache
def model_name(model: str) -> ModelName:
    parts = PART.findall(without_release(model))
    version = [int(part) for part in parts if part.isdigit()]
    while len(version) > 1 and not version[-1]:
        version.pop()
    return ModelName(tuple(part for part in parts if not part.isdigit()), tuple(version))
