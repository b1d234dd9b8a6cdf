"""One widget for one setting of a policy, chosen from the setting's type."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args, get_origin

import streamlit as st
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ctxlab.assembler.policy_files import Data, PolicyError, choices_of, parse_value, table_of, with_setting
from ctxlab.names import tool_name
from ctxlab.prices import listed_models
from ctxlab.text import size
from ctxlab.ui.text import md
from ctxlab.ui.what_if.trial import ROUND_SIZES
from ctxlab.ui.widgets import controlled

TOKEN_SLIDERS = {
    *("budget.total", "compaction.threshold", "scratch.over", "cap_tool_output.tokens"),
    *("clear_tool_results.trigger", "select_history.trigger", "select_history.tokens"),
}
COUNT_SLIDERS = {"compaction.keep_recent", "clear_tool_results.keep", "select_tools.keep"}
TEXTS = {
    *("embedder.model", "embedder.url", "embedder.query_prefix", "embedder.text_prefix"),
    *("reranker.model", "reranker.url"),
}
"""Taken as typed, since a prefix ends in a space and a model's name may look like a number."""
UNSET = "default"
COUNTS = [*range(13), 15, 20, 25, 30, 40, 50]
TOOL_LISTS = ("tools", "always", "exempt", "retrieved", "memory")
LABELS = {
    "budget.reserve_for_output": "For output",
    "scratch.over": "Store results over",
    "scratch.over_characters": "Store over, characters",
    "cap_tool_output.tokens": "Tokens a result",
    "select_history.tokens": "Old history kept",
    "clear_tool_results.at_least": "Batch size",
    "compaction.summary_tokens": "Summary size",
    "logged_edits": "The agent's own cuts",
    "server_side": "The provider makes the edits",
    "cache.head_lifetime": "Lifetime of system prompt and tools",
    "rolling_summary.at": "Fold at",
    "clear_tool_results.keep": "Results kept",
    "json_fields.keep": "Fields to keep",
    "components.retrieved": "Tools that are retrieval",
    "components.memory": "Tools that are memory",
    "cache.lifetime": "Cache lifetime",
    "cache.breakpoints": "Cache breakpoints",
    "isolate.tools": "Delegate runs of",
    "isolate.inline": "Inline sub-agents",
    "embedder.url": "Endpoint",
    "reranker.url": "Endpoint",
    "placement.pin": "Pin messages that hold",
}


@dataclass(frozen=True)
class Form:
    """A policy's data, as widgets. The data may be invalid: whatever it holds is shown as text."""

    read: Callable[[], Data]
    write: Callable[[Data], None]
    largest: int
    """How far the token sliders reach."""
    tools: Sequence[str]
    subagents: Sequence[str]
    notes: Mapping[str, str]
    """By key: a line to show under the setting."""

    def value(self, key: str) -> Any:
        found: Any = self.read()
        for name in key.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def set(self, key: str, value: Any) -> None:
        # The page already shows the error of a policy so malformed that it cannot be changed.
        with suppress(PolicyError):
            self.write(with_setting(self.read(), key, value))

    def bound(self, key: str, shown: Any, parse: Callable[[Any], Any] = lambda raw: raw) -> dict[str, Any]:
        return controlled(f"policy-{key}", shown, lambda value: self.set(key, parse(value)))

    def fields(self, table: str, model: type[BaseModel], names: Sequence[str]) -> None:
        """Draws some settings of a table. Sliders and lists take a row each, and the rest sit two abreast."""
        row = None
        for name in names:
            key, info = f"{table}.{name}".lstrip("."), model.model_fields[name]
            if inner := table_of(info.annotation):
                st.caption(f"{self._label(key)}: {md(info.description or '')}")
                self.fields(key, inner, list(inner.model_fields))
                row = None
            elif key in TOKEN_SLIDERS | COUNT_SLIDERS | TEXTS or _is_list(info) or table in ("", "cache"):
                self.field(key, info)
                row = None
            else:
                row = row or st.grid(2, min_column_width=100, gap="xsmall")
                with row:
                    self.field(key, info)

    def field(self, key: str, info: FieldInfo) -> None:
        if not key.startswith("budget."):
            self._widget(key, info)
            return
        with st.container(gap="xxsmall"):
            self._widget(key, info)
            if note := self.notes.get(key):
                st.caption(note)

    def _widget(self, key: str, info: FieldInfo) -> None:
        given, default = self.value(key), info.get_default(call_default_factory=True)
        value = default if given is None else given
        about: dict[str, Any] = {"label": self._label(key), "help": md(f"`{key}`: {info.description or ''}")}
        choices = choices_of(info.annotation)
        if key in TOKEN_SLIDERS and type(value) is int:
            steps = [step for step in ROUND_SIZES if self.largest / 400 <= step <= self.largest]
            self._slider(key, value, steps, about)
        elif key in COUNT_SLIDERS and type(value) is int:
            self._slider(key, value, COUNTS, about)
        elif _is_list(info):
            self._list(key, value, choices, about)
        elif choices:
            options = [UNSET, *choices] if default is None else choices
            shown = value if value in options else default or UNSET
            st.selectbox(options=options, **about, **self.bound(key, shown, _unless_unset))
        elif key == "model":
            options = list(dict.fromkeys([UNSET, *listed_models(), str(value or UNSET)]))
            bound = self.bound(key, str(value or UNSET), _unless_unset)
            st.selectbox(options=options, accept_new_options=True, **about, **bound)
        elif info.annotation is bool:
            st.checkbox(**about, **self.bound(key, value is True))
        else:
            hint = _as_text(default) or "off"
            parse = (lambda text: text or None) if key in TEXTS else parse_value
            st.text_input(placeholder=hint, **about, **self.bound(key, _as_text(given), parse))

    def _label(self, key: str) -> str:
        table, _, name = key.rpartition(".")
        if name == "keep_recent":
            units = {
                "messages": "messages",
                "requests": "requests",
                "percent": "share, %,",
                "tokens": "tokens",
            }
            return f"Recent {units.get(str(self.value(f'{table}.unit')), 'turns')} kept"
        return LABELS.get(key, name.replace("_", " ").capitalize())

    def _slider(self, key: str, value: int, steps: Sequence[int], about: dict[str, Any]) -> None:
        # The browser reports a step by its name, so a value between the steps is spelled out.
        names = {step: size(step) if step in ROUND_SIZES else f"{step:,}" for step in sorted({*steps, value})}
        st.select_slider(
            options=list(names), format_func=names.__getitem__, **about, **self.bound(key, value)
        )

    def _has_distinct_names(self, chosen: Sequence[str]) -> bool:
        """The browser reports a choice by its name, so "Read" and "read" in one list keep their case."""
        tools = {*self.tools, *chosen}
        return len(set(map(tool_name, tools))) == len(tools)

    def _list(self, key: str, value: Any, choices: Sequence[str], about: dict[str, Any]) -> None:
        items = list(
            dict.fromkeys(map(str, value if isinstance(value, list | tuple) else [value] if value else []))
        )
        name = key.rpartition(".")[2]
        known = ["*", *self.tools] if name in TOOL_LISTS else self.subagents if name == "inline" else choices
        st.multiselect(
            options=list(dict.fromkeys([*known, *items])),
            format_func=tool_name if name in TOOL_LISTS and self._has_distinct_names(items) else str,
            accept_new_options=not choices,
            placeholder="As logged" if value is None else "None" if known else "Type, then Enter",
            **about,
            **self.bound(key, items, lambda items: items or (None if choices else [])),
        )


def _unless_unset(choice: str | None) -> str | None:
    return None if choice == UNSET else choice


def _is_list(info: FieldInfo) -> bool:
    """Whether a setting is a list of names. Any other list is typed as it is in a policy file."""
    annotation: Any = info.annotation
    while annotation is not None and get_origin(annotation) is not tuple:
        annotation = next(iter(get_args(annotation)), None)
    return annotation is not None and get_origin(get_args(annotation)[0]) is not tuple


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{json.dumps(name)} = {json.dumps(item)}" for name, item in value.items())
        return pairs and f"{{{pairs}}}"
    return (
        "" if value in (None, (), []) else f"{value:,}" if type(value) is int and value > 999 else str(value)
    )
