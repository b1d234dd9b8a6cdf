"""`ctxlab price`: shows and sets a model's prices and window size, and refreshes the price table."""

import math
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from ctxlab.cli.options import Db, Json, existing_store, open_store, option, optional_store
from ctxlab.cli.terminal import print_json, print_table, say, tell
from ctxlab.text import counted

if TYPE_CHECKING:
    from ctxlab.prices import Prices
    from ctxlab.store import Store


def _a_number(value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # which passes any range
        raise typer.BadParameter("nan is not a price.")
    return value


Price = Annotated[
    float | None, typer.Option(min=0, max=1e6, callback=_a_number, help="US dollars per million tokens.")
]


def price(
    model: Annotated[
        str | None, typer.Argument(help='The model, as the log names it. "" for logs that name none.')
    ] = None,
    input: Price = None,
    output: Price = None,
    cache_read: Price = None,
    cache_write: Price = None,
    cache_write_1h: Price = None,
    window: Annotated[int | None, typer.Option(min=1, max=10**12, help="The window size in tokens.")] = None,
    reset: Annotated[
        bool,
        typer.Option("--reset", help="Remove your prices for MODEL or, without MODEL, the downloaded table."),
    ] = False,
    refresh: Annotated[
        bool, option("--refresh", None, "Download the newest price table, and keep it.")
    ] = False,
    source: Annotated[
        str | None,
        option("--source", "URL", "Where to refresh from. Default: CTXLAB_PRICES_URL, or genai-prices."),
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show a model's prices and window size, give your own, or refresh the price table."""
    from ctxlab.prices import Override

    given = asdict(Override(input, output, cache_read, cache_write, cache_write_1h, window))
    changes = {key: value for key, value in given.items() if value is not None}
    if source is not None and not refresh:
        raise typer.BadParameter("--source needs --refresh.")
    if model is None and (changes or refresh == reset):
        raise typer.BadParameter("Name a model, or give either --refresh or --reset alone.")
    store = open_store(db) if changes or refresh else existing_store(db) if reset else optional_store(db)
    if refresh:
        _refresh(store, source)
    elif model is None:
        store.save_price_table(None)
    if model is None:
        prices = store.prices()
        print_json({"table": _table_json(prices)}) if as_json else say(prices.origin)
        return
    if changes or reset:
        earlier = Override() if reset else store.prices().overrides.get(model, Override())
        store.override(model, replace(earlier, **changes))
    _show(store.prices(), model, as_json)


def _refresh(store: "Store", source: str | None) -> None:
    from ctxlab.prices.refresh import default_source, download_prices

    download, models = download_prices(default_source() if source is None else source)
    store.save_price_table(download)
    tell(f"Refreshed the prices of {counted(models, 'model')}.")


def _table_json(prices: "Prices") -> dict[str, object] | None:
    download = prices.download
    return {"source": download.source, "fetched": download.fetched} if download else None


def _show(prices: "Prices", model: str, as_json: bool) -> None:
    from ctxlab.prices import Rates
    from ctxlab.prices.notes import ModelUse, price_notes

    pricing, limits = prices.pricing(model, None), prices.limits(model)
    rates = asdict(pricing.rates(0)) if pricing else dict.fromkeys(Rates.__dataclass_fields__)
    figures = rates | {"window": limits.window, "input_limit": limits.input}
    notes = price_notes(prices, [ModelUse(model, needs_window=True)])
    for note in notes:
        tell(
            f"{model} is unpriced until it has both --input and --output."
            if note.kind == "unpriced"
            else note.text
        )
    if as_json:
        about = {"price_notes": notes, "table": _table_json(prices)}
        print_json({"model": model, "overridden": model in prices.overrides} | figures | about)
    else:
        row = ["unknown" if figure is None else f"{figure:,}" for figure in figures.values()]
        print_table(list(figures), [row])
