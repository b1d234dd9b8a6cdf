"""The command that downloads an embedder or a reranker."""

from typing import Annotated

import typer

from ctxlab.cli.options import Db, Json
from ctxlab.cli.terminal import print_json, say


def download(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Its name on the Hugging Face Hub.")],
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Download an embedder or a reranker, so that a policy can run it on this machine."""
    from ctxlab.ranking import hub

    folder = hub.download(model)
    if as_json:
        print_json({"model": model, "path": str(folder)})
    else:
        say(f"{model} is in {folder}.")
