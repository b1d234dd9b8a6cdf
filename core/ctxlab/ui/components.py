"""Puts our own scripts and styles, from `assets/`, on a page."""

from functools import cache
from importlib.resources import files
from typing import Any

import streamlit as st


def asset(name: str) -> str:
    return (files("ctxlab.ui") / "assets" / name).read_text(encoding="utf-8")


def add_style(name: str) -> None:
    st.html(f"<style>{asset(f'{name}.css')}</style>")


@cache
def component(name: str, has_style: bool = False) -> Any:
    """Registers `name`.js as a Streamlit component, once, and returns the function that draws it."""
    css = asset(f"{name}.css") if has_style else None
    return st.components.v2.component(f"ctxlab_{name}", js=asset(f"{name}.js"), css=css, isolate_styles=False)
