"""What the user is looking at. It follows them from page to page, and lives in the URL."""

import json
import re
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import msgspec
import streamlit as st

from ctxlab.assembler.policy_files import load_policy, policy_data, presets
from ctxlab.location import Location

TEXTS = ("session", "thread", "view", "text", "find", "other")
NUMBERS = ("turn", "block", "row", "since", "usable")
UNLISTED = ("page", "options", "linked", "notices")
MAX_PINS = 4
MAX_QUOTED = 60
NOTHING_SELECTED = {"session": ""}
"""What back_button.js puts in place of an empty query, so that Back can return to it."""
RENAMED_TABS = {"Compare": "Side by side"}
"""Old names, which bookmarks may still hold."""
OTHER_PAGES_OPTION = re.compile(r"([A-Z][\w-]*)\.(.+)")


@dataclass
class Selection:
    session: str = ""
    thread: str = ""
    turn: int | None = None
    block: int | None = None
    text: str = ""
    """What to highlight in the open block."""
    row: int | None = None
    """The open row of the tab's list, by number, as old links give it. `kept_row` turns it into an id."""
    view: str = ""
    """The open tab."""
    policy: dict[str, Any] | None = None
    """As in a policy file, and not necessarily valid. None until the user has chosen one."""
    pins: list[dict[str, Any]] = field(default_factory=list)
    """Policies kept for comparison."""
    since: int | None = None
    """The turn that `turn` is compared with."""
    find: str = ""
    """The text that Trace follows."""
    other: str = ""
    """The session shown beside this one."""
    usable: int | None = None
    """The usable window, in tokens."""
    wrong: list[int] = field(default_factory=list)
    """Blocks that the user has marked as wrong."""

    page: str = ""
    options: dict[str, dict[str, str]] = field(default_factory=dict)
    """By page: what else the URL holds. Other pages' options have a prefix, as in `Sessions.sort`."""
    linked: dict[str, str] = field(default_factory=dict)
    """The query that this selection was read from."""
    notices: list[str] = field(default_factory=list)
    """What the link asked for that cannot be shown. Displayed above the page until dismissed."""

    @property
    def here(self) -> dict[str, str]:
        """The open page's own options."""
        return self.options.setdefault(self.page, {})

    @property
    def location(self) -> Location:
        return Location(self.session, self.thread, self.turn, self.block, self.text)

    def show(self, location: Location, view: str | None = None) -> None:
        self.open(location.session, location.thread)
        self.turn, self.block, self.text = location.turn, location.block, location.text
        self.view, self.row = view or self.view, None

    def open(self, session: str, thread: str = "") -> None:
        if (session, thread) != (self.session, self.thread):
            self.session, self.thread, self.wrong, self.text = session, thread, [], ""
            self.turn = self.block = self.row = self.since = None

    def go_to(self, turn: int, block: int | None = None, view: str | None = None) -> None:
        self.turn = turn
        if block is not None:
            self.show_block(block)
        self.view = view or self.view

    def show_block(self, block: int) -> None:
        self.block, self.text = block, ""

    def show_view(self, view: str) -> None:
        self.view, self.row = view, None

    def notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def reject(self, name: str, value: object, reason: str = "is not valid here") -> None:
        """Tells the user that a parameter was ignored, if its value came from their link."""
        if (text := str(value)) == self.linked.get(name):
            del self.linked[name]
            shown = text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}…"
            self.notify(f"The link's {name}={shown} {reason}, and was ignored.")

    def as_query(self) -> dict[str, str]:
        values = {slot.name: getattr(self, slot.name) for slot in fields(self) if slot.name not in UNLISTED}
        values["policy"] = None if self.policy is None else preset_of(self.policy) or compact(self.policy)
        values["pins"] = compact(self.pins) if self.pins else None
        values["wrong"] = ",".join(map(str, self.wrong))
        for page, options in self.options.items():
            prefix = "" if page == self.page else f"{page}."
            values |= {prefix + name: text for name, text in options.items() if prefix + name not in values}
        return {name: str(value) for name, value in values.items() if value not in (None, "")}

    @classmethod
    def from_query(cls, page: str, query: dict[str, str]) -> "Selection":
        """Reads a URL's query. A parameter that makes no sense is ignored, with a notice."""
        chosen = cls(page=page, linked=dict(query))
        for name, text in query.items():
            if name in ("view", "Replay.view"):
                text = RENAMED_TABS.get(text, text)
            if other := OTHER_PAGES_OPTION.fullmatch(name):
                chosen.options.setdefault(other[1], {})[other[2]] = text
            elif name not in cls.__dataclass_fields__:
                chosen.here[name] = text
            elif (value := _parsed(name, text)) is not None:
                setattr(chosen, name, value)
            elif text:
                chosen.reject(name, text, "is damaged or unknown")
        return chosen


def _parsed(name: str, text: str) -> Any:
    """The value of one of Selection's fields, or None if the text is not one."""
    if name in NUMBERS:
        number = _number(text)
        return None if name == "usable" and number is not None and number < 1 else number
    if name == "wrong":
        blocks = [_number(part) for part in text.split(",")]
        return None if None in blocks else blocks
    if name == "pins":
        pins = decoded(text, list[dict[str, Any]])
        return pins if pins and len(pins) <= MAX_PINS else None
    if name == "policy":
        # Only a preset's name or the policy itself: a link must not make us open a file.
        return preset_data().get(text, decoded(text, dict))
    return text if name in TEXTS else None


def selection() -> Selection:
    chosen: Selection = st.session_state["selection"]
    return chosen


def read_url(page: str) -> None:
    """Takes the selection from the URL, if the user changed that by a link or the back button.

    Navigation empties the query. A quick second action may come with the URL from before the first.
    """
    query, written = st.query_params.to_dict(), st.session_state.get("written_query")
    is_new = "selection" not in st.session_state
    if is_new or (query and query != written and selection().as_query() == written):
        st.session_state["selection"] = Selection.from_query(page, query)
        st.session_state["written_query"] = query
    if (chosen := selection()).page != page:
        chosen.page, chosen.linked, chosen.notices = page, {}, []


def write_url() -> None:
    """Puts the selection in the URL. It runs after every page."""
    query = st.session_state["written_query"] = selection().as_query()
    if st.query_params.to_dict() not in (query, query or NOTHING_SELECTED):
        st.query_params.from_dict(query)


@cache
def preset_data() -> dict[str, dict[str, Any]]:
    return {name: policy_data(load_policy(name)) for name in presets()}


def preset_of(data: dict[str, Any]) -> str | None:
    return next((name for name, preset in preset_data().items() if preset == data), None)


def compact(data: object) -> str:
    """Writes JSON for a URL."""
    return json.dumps(data, separators=(",", ":"), default=str)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?\d{1,12}", text) else None


def decoded(text: str, kind: Any) -> Any:
    """Reads JSON from a URL. Returns None unless it is of this `kind`."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None
