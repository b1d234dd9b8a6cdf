"""Writes the reference in docs/policies.md from the schema. Run as `python -m tests.assembler.reference`."""

import inspect
import json
from pathlib import Path
from typing import get_args

from ctxlab.assembler.policy import STRATEGIES, Policy
from ctxlab.assembler.policy_files import choices_of, presets, table_of
from ctxlab.assembler.strategy import Move

PAGE = Path(__file__).resolve().parents[2] / "docs" / "policies.md"
MARKER = "<!-- The rest is generated: python -m tests.assembler.reference -->\n"


def keys(model):
    rows, tables = ["| Key | Default | Meaning |", "|---|---|---|"], []
    for name, field in model.model_fields.items():
        if inner := table_of(field.annotation):
            tables.append((name, inner))
            continue
        default = field.get_default(call_default_factory=True)
        shown = "unset" if default is None else f"`{json.dumps(default)}`"
        choices = ", ".join(f"`{choice}`" for choice in choices_of(field.annotation))
        meaning = " ".join(field.description.split())  # a line break would end the table's row
        rows.append(f"| `{name}` | {shown} | {meaning}{choices and f' Values: {choices}.'} |")
    return "\n".join(rows), tables


def section(name, model, move=""):
    rows, tables = keys(model)
    heading = f"### {move}`[{name}]`\n\n{inspect.getdoc(model)}\n\n{rows}"
    return "\n\n".join([heading, *(section(f"{name}.{inner}", table, move) for inner, table in tables)])


def reference():
    listed = "\n".join(f"| `{name}` | {said} |" for name, said in presets().items())
    rows, tables = keys(Policy)
    parts = [
        f"## Presets\n\n| Preset | What it does |\n|---|---|\n{listed}",
        "## Running order\n\n" + " → ".join(f"`{strategy.rule}`" for strategy in STRATEGIES),
        f"## Keys\n\n{rows}",
        *(section(name, table) for name, table in tables if table not in STRATEGIES),
        *(
            section(it.rule, it, f"{move}: ")
            for move in get_args(Move)
            for it in STRATEGIES
            if it.move == move
        ),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def written_part():
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0]


if __name__ == "__main__":
    PAGE.write_text(written_part() + MARKER + reference(), encoding="utf-8")
