"""What the page remembers: settings in the store, and API keys in the tab's memory. Neither is in a URL."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from ctxlab.errors import CtxlabError
from ctxlab.store import Store
from ctxlab.store.preferences import EVERY_SESSION, load_preferences, save_preference
from ctxlab.ui.widgets import controlled

FOR_EVERY_SESSION = ("api", "url", "cap", "token cap", "timeout")


@dataclass(frozen=True)
class Preferences:
    store: Store
    session_id: str
    values: dict[str, Any]

    @classmethod
    def load(cls, store: Store, session_id: str) -> "Preferences":
        return cls(store, session_id, load_preferences(store, session_id))

    def get(self, name: str, default: Any) -> Any:
        return self.values.get(name, default)

    def set(self, name: str, value: Any) -> None:
        self.values[name] = value
        try:
            save_preference(
                self.store, EVERY_SESSION if name in FOR_EVERY_SESSION else self.session_id, name, value
            )
        except CtxlabError as error:
            tab_memory()["error"] = f"That change was not saved. {error}"

    def field(self, name: str, default: Any) -> dict[str, Any]:
        """Returns arguments for a widget whose value is stored."""
        return controlled(f"live-{name}", self.get(name, default), lambda value: self.set(name, value))


def tab_memory() -> dict[str, Any]:
    """Values that end with the browser tab. Streamlit forgets a widget's own when its page is left."""
    memory: dict[str, Any] = st.session_state.setdefault("live", {})
    return memory
