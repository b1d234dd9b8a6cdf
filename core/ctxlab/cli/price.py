"""`ctxlab price`: shows and sets a model's prices and window size."""

import math
from dataclasses import asdict, replace
from typing import Annotated

import typer

from ctxlab.cli.options import Db, Json, open_store
from ctxlab.cli.terminal import print_json, print_table, tell


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # which passes any range
        raise typer.BadParameter("nan is not a price.")
    return value


Price = Annotated[
    float | None, typer.Option(min=0, max=1e6, callback=_a_number, help="US dollars per million tokens.")
]


def price(
    model: Annotated[str, typer.Argument(help='As the log names it. "" for logs that name none.')],
    input: Price = None,
    output: Price = None,
    cache_read: Price = None,
    cache_write: Price = None,
    cache_write_1h: Price = None,
    window: Annotated[int | None, typer.Option(min=1, max=10**12, help="The window size in tokens.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Forget your figures for this model.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show a model's prices and window size, or give your own."""
    from ctxlab.prices import Override

    store = open_store(db)
    given = asdict(Override(input, output, cache_read, cache_write, cache_write_1h, window))
    if (changes := {key: value for key, value in given.items() if value is not None}) or reset:
        earlier = Override() if reset else store.prices().overrides.get(model, Override())
        store.override(model, replace(earlier, **changes))
    prices = store.prices()
    tariff = prices.tariff(model, None)
    figures = (asdict(tariff.rates(0)) if tariff else dict.fromkeys(given)) | {"window": prices.window(model)}
    if not tariff:
        tell(f"{model} is unpriced until it has both --input and --output.")
    if as_json:
        print_json({"model": model, "overridden": model in prices.overrides} | figures)
    else:
        print_table(list(figures), [["unknown" if it is None else f"{it:,}" for it in figures.values()]])
