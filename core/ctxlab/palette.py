"""One name and one colour per component, everywhere: Okabe and Ito's, for colour-blind readers."""

from ctxlab.model import Component

# In stacking order, from the bottom.
COLOURS: dict[Component, str] = {
    "unlogged": "#9aa0a6",
    "system": "#d55e00",
    "tools": "#56b4e9",
    "memory": "#cc79a7",
    "retrieved": "#009e73",
    "history": "#0072b2",
    "tool_output": "#e69f00",
}
NAMES: dict[Component, str] = {component: component.replace("_", " ").capitalize() for component in COLOURS}
NEUTRAL = "#808495"
ALERT = "#e5484d"
SERIES = ("#8a63d2", "#44aa99", "#cc6677", "#999933", "#a0714f")
"""For lines that are not components."""
UNLOGGED = "Unlogged tokens were billed but are not in the log, like most agents' system prompt."
