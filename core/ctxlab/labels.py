"""Labels: short text by key, which a log carries or the user gives a session."""

from collections.abc import Iterable, Mapping

from ctxlab.errors import CtxlabError

TAGS = "tags"
"""Holds several values, joined by commas."""
TRACE = "trace"
"""The name of a trace's root span, which many sessions share."""
TASK, SCORE = "task", "score"
"""`compare` pairs the sessions of one task, and averages a score that is a number."""
ARM, CONTROL = "arm", "control"
"""The proxy's draw, and the arm that it leaves untouched."""
ASSUMED_MODEL = "assumed_model"
"""What `import --model` gave to the calls that name no model."""
MAX_LABELS = 50
MAX_CHARACTERS = 200


def labels_from(metadata: object = None, /, **known: object) -> dict[str, str]:
    """Turns a log's own metadata into labels. Give what the format defines by name, as in `release=...`.

    Text, numbers and truth values are kept, and `tags` may be a list. Anything empty, nested or long is
    left out. `known` wins over `metadata`, which is ignored unless it is a mapping.
    """
    stated = [*known.items(), *(metadata.items() if isinstance(metadata, Mapping) else ())]
    labels: dict[str, str] = {}
    for key, value in stated:
        if key == TAGS and isinstance(value, list | tuple):
            value = ",".join(sorted({_text(tag) for tag in value} - {""}))
        if (name := _text(key)) and "=" not in name and (text := _text(value)) and len(labels) < MAX_LABELS:
            labels.setdefault(name, text)
    return dict(sorted(labels.items()))


def _text(value: object) -> str:
    """Returns the value as a label's text, or nothing if it cannot be one."""
    if not isinstance(value, str | int | float):
        return ""
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    return text if len(text) <= MAX_CHARACTERS and text.isprintable() else ""


def parse_label(label: str) -> tuple[str, str]:
    """Reads the user's `KEY=VALUE`."""
    key, _, value = (part.strip() for part in label.partition("="))
    if not (key and value):
        raise CtxlabError("A label takes a key and a value, such as release=1.4.")
    if not (_text(key) and _text(value)):
        raise CtxlabError(f"A label's key and value take up to {MAX_CHARACTERS} printable characters each.")
    return key, value


def parse_labels(labels: Iterable[str] | None) -> dict[str, str]:
    return dict(map(parse_label, labels or ()))


def values_of(labels: Mapping[str, str], key: str) -> list[str]:
    """Returns the values that a filter on `key` may ask for. Each of the tags is one."""
    if key not in labels:
        return []
    return list(dict.fromkeys([*labels[key].split(","), labels[key]])) if key == TAGS else [labels[key]]
