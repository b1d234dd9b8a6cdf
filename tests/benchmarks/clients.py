"""How exactly real clients' logs are read. Run as `python -m tests.benchmarks.clients`."""

import sys
import tempfile
from statistics import median

from tests.benchmarks.logs import show
from tests.clients.comparison import COMPONENTS, Comparison
from tests.clients.install import installed_version
from tests.clients.programs import CLIENTS
from tests.clients.sandbox import why_unavailable
from tests.clients.scenario import start_scenario


def window_row(comparison):
    pairs = comparison.pairs()
    exact = sum(pair.prompt == pair.request.bill.prompt for pair in pairs)
    errors = (worst_error(pairs, component) for component in COMPONENTS)
    unlogged = [pair.unlogged for pair in pairs]
    return [f"{exact} of {len(pairs)}", f"{median(unlogged):.1%}", f"{max(unlogged):.1%}", *errors]


def worst_error(pairs, component):
    if not any(pair.tokens(component) for pair in pairs):
        return "not logged"
    return f"{max((pair.error(component) for pair in pairs), key=abs):+.1%}"


def bill_row(comparison):
    ours, truth = (sum(bill.values()) for bill in (comparison.our_bill(), comparison.true_bill()))
    compactions = f"{comparison.our_compactions()} of {comparison.true_compactions()}"
    unknown = len(comparison.imported.report.unknown_records)
    return [
        len(comparison.run.billed()),
        f"{truth:,}",
        f"{ours:,}",
        f"{ours / truth - 1:+.2%}",
        compactions,
        unknown,
    ]


def main():
    for client in CLIENTS.values():
        if reason := why_unavailable(client):
            sys.exit(f"{client.name} {reason}")
    windows, bills = [], []
    for client in CLIENTS.values():
        with tempfile.TemporaryDirectory() as folder, start_scenario(client, folder) as run:
            comparison = Comparison(run.wait())
            about = [client.name, installed_version(client), run.billed("main")[0].model]
            windows.append([*about, *window_row(comparison)])
            bills.append([client.name, *bill_row(comparison)])
    columns = ["client", "version", "model", "exact prompts", "unlogged: median", "worst", "system", "tools"]
    show("The window, with each component's error on its worst turn", [*columns, "tool output"], windows)
    columns = [
        "client",
        "calls",
        "tokens billed",
        "tokens read",
        "error",
        "compactions",
        "unknown record types",
    ]
    show("The bill", columns, bills)


if __name__ == "__main__":
    main()
