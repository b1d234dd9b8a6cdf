"""Gives a command the options that choose sessions."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from ctxlab.cli.options import option
from ctxlab.filters import Filters, parse_time
from ctxlab.labels import parse_label

NO_SESSIONS = "No sessions yet. Add some with `ctxlab import PATH`. `--demo` uses the samples."


def parse_filters(
    label: Annotated[list[str] | None, option("--label", "KEY=VALUE", "Only with this label.")] = None,
    agent: Annotated[list[str] | None, option("--agent", "NAME", "Only of this agent.")] = None,
    model: Annotated[list[str] | None, option("--model", "NAME", "Only those that used this model.")] = None,
    project: Annotated[list[str] | None, option("--project", "FOLDER", "Only in this project.")] = None,
    since: Annotated[str | None, option("--since", "TIME", "Started then or later: 2026-01-31, 7d.")] = None,
    until: Annotated[str | None, option("--until", "TIME", "Started then or earlier.")] = None,
    sample: Annotated[int | None, option("--sample", "N", "At most N, drawn at random.", min=1)] = None,
) -> Filters:
    return Filters(
        labels=tuple(map(parse_label, label or ())),
        agents=tuple(agent or ()),
        models=tuple(model or ()),
        projects=tuple(map(_folder, project or ())),
        since=None if since is None else parse_time(since),
        until=None if until is None else parse_time(until, ends_day=True),
        sample=sample,
    )


def _folder(project: str) -> str:
    """Makes `.` or `../shop` the full path that a log would give."""
    return str(Path(project).resolve()) if project.split("/")[0] in (".", "..") else project


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's keyword-only parameter `filters` by the options that make it."""
    options, signature = inspect.signature(parse_filters).parameters, inspect.signature(command)

    @wraps(command)
    def run(**arguments: Any) -> None:
        filters = parse_filters(**{name: arguments.pop(name) for name in options})
        command(filters=filters, **arguments)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, own in signature.parameters.items()
        for parameter in (options.values() if name == "filters" else [own])
    ]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
