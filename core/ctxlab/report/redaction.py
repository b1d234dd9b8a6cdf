"""A policy without the names and texts in it, which may have been taken from the log."""

import re
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import choices_of, policy_toml, validated
from ctxlab.assembler.ranking_models import PLAIN_URL

WITHHELD = "withheld"
HARMLESS = re.compile(r"\*|[\d.]+%")


def redacted_toml(policy: Policy, logged_models: Collection[str]) -> str:
    """Writes a policy with only its numbers and fixed choices, and a model that the log does not name."""
    data = _redacted_table(policy)
    if policy.model and policy.model not in logged_models:
        data["model"] = policy.model
    return policy_toml(validated(data))


def _redacted_table(table: BaseModel) -> dict[str, Any]:
    fields = type(table).model_fields
    return {key: _redacted(getattr(table, key), _own_words(field)) for key, field in fields.items()}


def _own_words(field: FieldInfo) -> Collection[str]:
    """Returns the words that cannot be from a log: a key's choices, or the names in its default table."""
    default = field.get_default(call_default_factory=True)
    return default if isinstance(default, dict) else choices_of(field.annotation)


def _redacted(value: Any, choices: Collection[str]) -> Any:
    if isinstance(value, BaseModel):
        return _redacted_table(value)
    if isinstance(value, dict):
        return {
            key if key in choices else f"{WITHHELD}-{number}": _redacted(item, ())
            for number, (key, item) in enumerate(value.items(), 1)
        }
    if isinstance(value, tuple):
        return [_redacted(item, choices) for item in value]
    if isinstance(value, str) and PLAIN_URL.fullmatch(value):
        return f"https://{WITHHELD}"  # the result must still be a valid policy
    if isinstance(value, str) and value not in choices and not HARMLESS.fullmatch(value):
        return WITHHELD
    return value
