"""Keeps the price table that the user downloaded. `rows.stored_prices` reads it back."""

from ctxlab.prices.table import Download
from ctxlab.store.store import Store


def save_price_table(store: Store, download: Download | None) -> None:
    """Replaces the stored table. None goes back to the one that is installed."""
    with store.database.writing() as connection:
        connection.execute("DELETE FROM price_table")
        if download:
            row = download.source, download.fetched.replace(tzinfo=None), download.providers
            connection.execute("INSERT INTO price_table VALUES (?, ?, ?)", row)
