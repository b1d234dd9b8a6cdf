"""The `ctxlab` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from ctxlab.cli import (
    audit,
    collect,
    compare,
    download,
    library,
    price,
    proxy,
    replay,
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

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback(invoke_without_command=True)(serve.root)
app.command("serve")(serve.serve)
app.command("import")(library.import_)
app.command("sessions")(sessions.sessions)
app.command("replay")(replay.replay)
app.command("fidelity")(replay.fidelity)
app.command("audit")(audit.audit)
app.command("trace")(trace.trace)
app.command("startup")(startup.startup)
app.command("report")(audit.report)
app.command("tune")(tune.tune)
app.command("compare")(compare.compare)
app.command("rerun")(rerun.rerun)
app.command("runs")(runs.runs)
app.command("run", context_settings={"allow_interspersed_args": False})(run.run)
app.command("proxy")(proxy.proxy)
app.command("collect")(collect.collect)
app.command("presets")(replay.presets)
app.command("download")(download.download)
app.command("price")(price.price)
app.command("export")(library.export)
app.command("export-tables")(library.export_tables)
app.command("label")(library.label)
app.command("delete")(library.delete)
app.command("rebuild")(library.rebuild)


def main() -> None:
    try:
        app(prog_name="ctxlab")
    except CtxlabError as error:
        tell(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        tell(f"Error: {error.filename or ''}: {error.strerror}")
        sys.exit(1)
