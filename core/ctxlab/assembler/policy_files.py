"""Reads and writes policies: presets, TOML files and `key.path=value` settings."""

import difflib
import json
import reprlib
import tomllib
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ctxlab.assembler.policy import POLICY_VERSION, Policy
from ctxlab.errors import CtxlabError
from ctxlab.text import encodable

AS_LOGGED = "as-logged"
MAX_POLICY_BYTES = 1 << 20
OFF = ("off", "none", "null", "")
Data = dict[str, Any]


class PolicyError(CtxlabError):
    """A policy cannot be used. The message names the key and what would be valid."""


@cache
def _preset_texts() -> dict[str, str]:
    folder = files("ctxlab.assembler") / "presets"
    found = {file.name.removesuffix(".toml"): file for file in folder.iterdir()}
    leading = [AS_LOGGED, "unmanaged", "naive-truncation", "fixed-32k", "shares-32k"]
    return {name: found[name].read_text(encoding="utf-8") for name in [*leading, *sorted(found)]}


def presets() -> dict[str, str]:
    """Returns each preset's description, which is the comment that opens its file."""
    return {
        name: " ".join(line[2:] for line in text.partition("\n\n")[0].splitlines())
        for name, text in _preset_texts().items()
    }


def load_policy(preset_or_file: str | Path = AS_LOGGED, settings: Iterable[str] = ()) -> Policy:
    """Loads a preset or a TOML file, then applies settings such as `compaction.threshold=80k`."""
    name, settings = str(preset_or_file), [settings] if isinstance(settings, str) else settings
    if name in _preset_texts() and not isinstance(preset_or_file, Path):
        return parse_policy(_preset_texts()[name].encode(), settings)
    try:
        with Path(name).expanduser().open("rb") as file:
            content = file.read(MAX_POLICY_BYTES + 1)
    except FileNotFoundError as error:
        raise PolicyError(_not_found(name)) from error
    except (ValueError, RuntimeError) as error:
        raise PolicyError(f"{name} is neither a preset nor a possible path.") from error
    except OSError as error:
        raise PolicyError(f"Cannot read {name}: {error.strerror}.") from error
    return parse_policy(content, settings)


def as_policy(policy: Policy | str | Path) -> Policy:
    """Returns a policy as it is, and loads a preset or a file."""
    return policy if isinstance(policy, Policy) else load_policy(policy)


def parse_policy(content: bytes, settings: Iterable[str] = ()) -> Policy:
    if len(content) > MAX_POLICY_BYTES:
        raise PolicyError("The policy file is larger than the limit of 1 MB.")
    try:
        data = tomllib.loads(content.decode(json.detect_encoding(content)))
    except UnicodeError as error:
        raise PolicyError("The policy file is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        hint = 'Write numbers as 120_000 or "120k", and text in straight quotes.'
        raise PolicyError(f"The policy is not valid TOML: {error}. {hint}") from error
    for setting in map(encodable, settings):  # a command line may hold bytes that are not UTF-8
        key, equals, value = setting.partition("=")
        if not equals:
            raise PolicyError(f"{setting} is not of the form key.path=value.")
        data = with_setting(data, key.strip(), parse_value(value))
    return validated(data)


def parse_value(text: str) -> Any:
    """Parses a TOML value, or text and lists without their quotes. Returns None for "off"."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        if text.startswith("[") and text.endswith("]"):
            return [item.strip() for item in text[1:-1].split(",")]
        return None if text.lower() in OFF else {} if text.lower() == "on" else text


def with_setting(data: Mapping[str, Any], key: str, value: Any) -> Data:
    """Returns a copy of a policy's data with one key set, or removed if `value` is None."""
    changed = table = dict(data)
    *path, last = key.split(".")
    for name in path:
        if not isinstance(inner := table.get(name, {}), dict):
            raise PolicyError(f"{key}: {name} is a value, not a table.")
        table[name] = table = dict(inner)
    if value == {}:
        table.setdefault(last, {})  # a rule that is on already keeps its settings
    elif value is not None:
        table[last] = value
    elif table.pop(last, None) is None:
        for depth, name in enumerate([*path, last]):
            if (known := _fields_at(path[:depth])) and name not in known:
                raise PolicyError(_unknown_key(path[:depth], name))
        return dict(data)  # unsetting a key must not switch its rule on
    return changed


def validated(data: Mapping[str, Any]) -> Policy:
    try:
        return Policy.model_validate(data)
    except ValidationError as error:
        raise PolicyError("\n".join(map(_explained, error.errors()))) from error


def policy_data(policy: Policy) -> Data:
    """Returns only the keys that were set, so that reading them back gives an equal policy."""
    return policy.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"version"})


def policy_toml(policy: Policy) -> str:
    """Writes every setting of the rules that are on, so that a changed default cannot affect the file."""
    data = policy.model_dump(mode="json", exclude_none=True)
    plain = Policy().model_dump(mode="json", exclude_none=True)
    return tomli_w.dumps(
        {"version": POLICY_VERSION} | {key: value for key, value in data.items() if value != plain.get(key)}
    )


@lru_cache(16)
def respelled(toml: str) -> str:
    """Rewrites a policy from an earlier release as `policy_toml` would now, with any keys added since."""
    try:
        return policy_toml(parse_policy(toml.encode(errors="surrogatepass")))
    except PolicyError:
        return toml


def _not_found(name: str) -> str:
    """Says that there is no such policy, and suggests a preset or, for a path, a file in its folder."""
    path = Path(name).expanduser()
    if path.name == name and path.suffix != ".toml":
        return f"{name} is neither a preset nor a file. {_suggestion(name, presets())}"
    folder = path.parent.absolute()
    similar = difflib.get_close_matches(path.name, [file.name for file in folder.glob("*.toml")], 1)
    advice = f" Did you mean {similar[0]}?" if similar else ""
    return f"There is no policy file {path.name} in {folder}.{advice}"


def _explained(error: ErrorDetails) -> str:
    *path, last = [part for part in error["loc"] if isinstance(part, str)] or ["policy"]
    key, given = ".".join([*path, last]), _shown(error["input"])
    if error["type"] == "extra_forbidden":
        return _unknown_key(path, last)
    if error["type"] == "literal_error":
        return f"{key} cannot be {given}. {_suggestion(given, choices_of(_fields_at(path)[last].annotation))}"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "model_type":
        message = f"is a table, with the keys {', '.join(_fields_at([*path, last]))}"
    elif error["type"] == "tuple_type":
        message = "should be a list"
    return f"{key}: {message}." if isinstance(error["input"], dict) else f"{key} = {given}: {message}."


def _shown(value: Any) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:
        return "a number too long to print"


def _unknown_key(path: list[str], name: str) -> str:
    known, prefix = _fields_at(path), ".".join([*path, ""])
    elsewhere = [key for key in _all_keys() if key.endswith(f".{name}")]
    if elsewhere and not difflib.get_close_matches(name, known, 1):
        return f"{prefix}{name} is not a policy key. Did you mean {' or '.join(elsewhere)}?"
    return f"{prefix}{name} is not a policy key. {_suggestion(name, known, prefix)}"


def _suggestion(given: str, valid: Collection[str], prefix: str = "") -> str:
    return f"Did you mean {prefix}{nearest(given, valid)}? Valid: {', '.join(valid)}."


def nearest(given: str, valid: Iterable[str]) -> str:
    """Returns the valid name that is spelled most like the given one, in any case."""
    spelling = {name.lower(): name for name in valid}
    return spelling[difflib.get_close_matches(given.lower(), spelling, 1, cutoff=0)[0]]


def choices_of(annotation: Any) -> list[str]:
    """Returns the literal values that a field's type allows."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices_of(inner)]


def table_of(annotation: Any) -> type[BaseModel] | None:
    """Returns the class of the table that a field holds, or None if it holds a value."""
    classes = (candidate for candidate in (annotation, *get_args(annotation)) if isinstance(candidate, type))
    return next((table for table in classes if issubclass(table, BaseModel)), None)


def _fields_at(path: Iterable[str]) -> dict[str, Any]:
    fields = Policy.model_fields
    for name in path:
        table = table_of(fields[name].annotation) if name in fields else None
        fields = table.model_fields if table else {}
    return fields


def _all_keys() -> list[str]:
    return [f"{table}.{key}" for table in Policy.model_fields for key in _fields_at([table])]
