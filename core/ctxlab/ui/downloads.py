"""A download button for a file that depends on the boxes beside it.

`st.download_button` saves what the last run offered, so it misses an edit that the same click commits.
"""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import streamlit as st

from ctxlab.ui.components import component


def download_button(label: str, content: Callable[[], str | None], file_name: str, **style: Any) -> None:
    """Saves what `content` returns once every edit has arrived. None saves nothing."""
    is_clicked = st.button(label, icon=":material/download:", **style)
    if is_clicked and (text := content()) is not None:
        component("download")(data={"id": uuid4().hex, "name": file_name, "text": text}, height=0)
