"""Runs the docs' recipes, so that what a page shows is what is tested."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def run_recipe(page, words, **names):
    """Runs the page's one Python block that holds `words`, with `names` defined. Returns its names."""
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    (code,) = [block for block in blocks if words in block]
    exec(code, names)
    return names
