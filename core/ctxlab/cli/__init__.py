"""The `ctxlab` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from ctxlab.cli import (
    audit,
    collect,
    compare,
    download,
    library,
    price,
    proxy,
    replay,
    report,
    rerun,
    run,
    runs,
    serve,
    sessions,
    startup,
    trace,
    tune,
)
from ctxlab.cli.terminal import tell
from ctxlab.errors import CtxlabError

GROUPS: dict[str, dict[str, Callable[..., None]]] = {
    "Inspect what filled the window": {
        "serve": serve.serve,
        "import": library.import_,
        "sessions": sessions.sessions,
        "audit": audit.audit,
        "trace": trace.trace,
        "startup": startup.startup,
        "report": report.report,
        "collect": collect.collect,
    },
    "Predict what a policy would do": {
        "presets": replay.presets,
        "replay": replay.replay,
        "tune": tune.tune,
        "fidelity": replay.fidelity,
        "rerun": rerun.rerun,
        "runs": runs.runs,
    },
    "Apply a policy to a running agent": {
        "run": run.run,
        "proxy": proxy.proxy,
        "download": download.download,
    },
    "Measure what it did": {
        "compare": compare.compare,
    },
    "Look after the store": {
        "label": library.label,
        "price": price.price,
        "export": library.export,
        "export-tables": library.export_tables,
        "delete": library.delete,
        "rebuild": library.rebuild,
    },
}


class GroupedHelp(TyperGroup):
    """Lists the commands under headings. Typer's own panels would load Rich, which is slow."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(width), self.commands[name].get_short_help_str(sys.maxsize))
                        for name in names
                    ]
                )


app = typer.Typer(
    cls=GroupedHelp,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(serve.root)
for commands in GROUPS.values():
    for name, command in commands.items():
        # The options that follow an agent's command are the agent's.
        app.command(name, context_settings={"allow_interspersed_args": name != "run"})(command)


def main() -> None:
    try:
        app(prog_name="ctxlab")
    except CtxlabError as error:
        tell(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        tell(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
        sys.exit(1)
