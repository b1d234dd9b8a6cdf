"""All that a program may depend on. Run as a module, this pins new names and rewrites their page."""

import inspect
import json
import re
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

import typer
from typer.testing import CliRunner

import ctxlab
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import presets, table_of
from ctxlab.cli import app
from ctxlab.paths import sample_logs
from tests.browser.logs import write_log
from tests.live.server import API_KEY, Server

ROOT = Path(__file__).resolve().parents[2]
PINNED = Path(__file__).with_name("surface.txt")
PAGE = ROOT / "docs" / "commands.md"
MARKER = "<!-- The rest is generated: python -m tests.releases.surface -->\n"
FOR_READERS = (
    *("model.Block", "model.Usage", "model.Session", "formats.reader.Reader"),
    *("formats.source.Source", "formats.builder.ThreadBuilder"),
)
ADAPTERS = (
    *("integrations.langchain.PolicyMiddleware", "integrations.pydantic_ai.PolicyCapability"),
    *("integrations.openai_agents.PolicyModel", "integrations.openai_agents.PolicyProvider"),
)
COMMON = ("--db", "--json")
# Their keys are data, such as the names of caps or settings, and not part of the format.
OPEN_TABLES = (
    "labels",
    "policy",
    "budget",
    "budget_of",
    "unknown_records",
    "left_out",
    "settings",
    "input",
    "request",
)


def commands():
    return typer.main.get_command(app).commands


@cache
def outputs():
    """What each command prints with --json, on the samples."""
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        (junk := Path(folder, "junk.json")).write_text("{}")
        logs = [write_log(Path(folder, f"{it}.jsonl"), 40, session=it, lines=150) for it in "abcde"]
        lines = {
            "import": [*sample_logs(), junk],
            "sessions": [],
            "replay": ["sample-coding", "--policy", "fixed-32k"],
            "fidelity": ["sample-coding"],
            "audit": ["sample-chat", "--max-cost", "100"],
            "audit --all": ["--max-cost", "100", "--workers", 1],
            "trace": ["sample-chat", "non-refundable"],
            "startup": ["sample-coding"],
            "report": ["sample-chat", "--out", Path(folder, "report.html")],
            "tune": [*logs, "--trials", 4, "--workers", 1, "--max-miss-rate", 1],
            "tune --sweep": ["compaction.threshold=5k,6k", "sample-chat", "--workers", 1],
            "label": ["sample-chat", "--set", "release=1"],
            "compare": ["--by", "model", "--workers", 1],
            "rerun": ["sample-chat", "--turn", 3, "--base-url", server.url, "--yes"],
            "presets": [],
            "price": ["claude-sonnet-4-6"],
            "export-tables": [Path(folder, "tables")],
            "rebuild": [],
            "delete": ["sample-chat"],
        }
        environment = {"CTXLAB_DB": str(Path(folder, "db")), "ANTHROPIC_API_KEY": API_KEY}
        environment |= {"ANTHROPIC_BASE_URL": server.url}
        printed = {}
        for name, arguments in lines.items():
            done = CliRunner().invoke(app, [*name.split(), *map(str, arguments), "--json"], env=environment)
            assert done.exit_code == 0, (name, done.output, done.exception)
            printed[name] = json.loads(done.stdout)
        return printed


def json_keys(value, path=""):
    """By the path to each object, its keys. A preset's name is written `NAME`."""
    found, inner = {}, []
    if isinstance(value, list):
        inner = [(f"{path}[]", it) for it in value]
    elif isinstance(value, dict):
        value = {
            "NAME" if key in presets() and presets().keys() <= value.keys() else key: it
            for key, it in value.items()
        }
        found[path] = dict.fromkeys(value)
        inner = [(f"{path}.{key}".lstrip("."), it) for key, it in value.items() if key not in OPEN_TABLES]
    for inner_path, it in inner:
        for place, keys in json_keys(it, inner_path).items():
            found[place] = found.get(place, {}) | keys
    return found


def _policy_keys(table, prefix=""):
    for name, field in table.model_fields.items():
        yield prefix + name
        if inner := table_of(field.annotation):
            yield from _policy_keys(inner, f"{prefix}{name}.")


def _parameters(name, function):
    """A parameter that may be given by position is pinned with its place."""
    parameters = inspect.signature(function).parameters.values()
    for place, it in enumerate(
        sorted(parameters, key=lambda parameter: parameter.kind is parameter.KEYWORD_ONLY)
    ):
        if it.name not in ("self", "cls"):
            yield f"{name}({it.name}{'' if it.kind is it.KEYWORD_ONLY else f' at {place}'})"


def _python(name, thing):
    yield name
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return
    yield from _parameters(name, thing)
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(value) or isinstance(value, classmethod):
                yield from _parameters(f"{name}.{member}", getattr(thing, member))


def names():
    public = {name: getattr(ctxlab, name) for name in ctxlab.__all__}
    for name in (*FOR_READERS, *ADAPTERS):
        module, _, member = name.rpartition(".")
        public[name] = getattr(import_module(f"ctxlab.{module}"), member)
    found = {f"python {line}" for name, it in public.items() for line in _python(name, it)}
    found |= {
        f"flag {name} {flag}"
        for name, it in (commands() | {"ctxlab": typer.main.get_command(app)}).items()
        for one in it.params
        for flag in one.opts
        if flag.startswith("-")
    }
    found |= {
        f"json {name} {path}:{key}"
        for name, output in outputs().items()
        for path, keys in json_keys(output).items()
        for key in keys
    }
    found |= {f"policy {key}" for key in _policy_keys(Policy)} | {f"preset {name}" for name in presets()}
    pages = re.findall(r'"pages/(\w+)\.py"', (ROOT / "app.py").read_text(encoding="utf-8"))
    return found | {f"page {page}" for page in pages}


def reference():
    return "".join(f"\n{part}\n" for name, command in commands().items() for part in _section(name, command))


def _section(name, command):
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    usage = [it.metavar or (it.name.upper() if it.required else f"[{it.name.upper()}]") for it in arguments]
    yield f"## `ctxlab {' '.join([name, *usage])}`"
    yield " ".join(command.help.split())
    if options := [it for it in command.params if it not in arguments and it.opts[0] not in COMMON]:
        yield "\n".join(["| Option | Meaning |\n|---|---|", *map(_option_row, options)])
    for variant, output in outputs().items():
        if variant.split()[0] == name:
            flag = variant.partition(" ")[2]
            heading = f"| JSON{f' with `{flag}`' if flag else ''} | Keys |\n|---|---|"
            yield "\n".join([heading, *_key_rows(output)])


def _option_row(option):
    value = "" if option.is_flag else f" {option.metavar or option.name.upper()}"
    default = f" Default: `{option.default}`." if option.default else ""
    return f"| `{option.opts[0]}{value}` | {((option.help or '') + default).strip()} |"


def _key_rows(output):
    """Objects that have the same keys share a row."""
    places = {}
    for path, keys in json_keys(output).items():
        places.setdefault(tuple(keys), []).append(f"`{path}`" if path else "top")
    for keys, paths in places.items():
        yield f"| {', '.join(paths)} | {', '.join(f'`{it}`' for it in keys)} |"


def written_part():
    return PAGE.read_text(encoding="utf-8").partition(MARKER)[0]


if __name__ == "__main__":
    pinned = set(PINNED.read_text(encoding="utf-8").splitlines())
    PINNED.write_text("".join(f"{name}\n" for name in sorted(pinned | names())), encoding="utf-8")
    PAGE.write_text(written_part() + MARKER + reference(), encoding="utf-8")
