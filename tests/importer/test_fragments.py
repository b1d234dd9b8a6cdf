"""Any fragment or earlier save of a log changes no total."""

from functools import cache
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.importer.long_logs import LONG_LOGS
from tests.importer.pieces import piece, torn, totals
from tests.importer.stored import FIXTURES, upload

LOGS = {name: path.read_bytes() for name, path in FIXTURES.items() if path.is_file()} | LONG_LOGS
SHARES = st.sampled_from([0, 1]) | st.integers(0, 100).map(lambda percent: percent / 100)


@cache
def alone(name):
    upload(store := Store(), LOGS[name])
    assert totals(store)["turns"]
    return totals(store)


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("whole_first", [True, False], ids=["after the whole", "before the whole"])
def test_heads_tails_and_middles_change_no_total(name, whole_first, store):
    pieces = {piece(LOGS[name], start / 7, end / 7): None for start, end in combinations(range(8), 2)}
    for logs in [[LOGS[name]], pieces][:: 1 if whole_first else -1]:
        imported = upload(store, *logs, name=f"{len(logs)} logs")
    assert totals(store) == alone(name)
    assert all(store.load(session_id) for session_id in imported.session_ids)


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
@settings(max_examples=5, phases=[Phase.generate])  # shrinking would take minutes
@given(st.data())
def test_no_order_name_or_grouping_of_imports_changes_a_total(name, data):
    cuts = data.draw(
        st.lists(st.tuples(st.sampled_from([piece, torn]), SHARES, SHARES), min_size=1, max_size=3)
    )
    logs = [LOGS[name], *(cut(LOGS[name], *sorted(shares)) for cut, *shares in cuts)]
    store, waiting = Store(), set()
    with TemporaryDirectory() as folder:
        for at in data.draw(st.permutations(range(len(logs)))):
            path = Path(folder, data.draw(st.sampled_from(["same.json", f"{at}.json"])))
            if path in waiting or data.draw(st.booleans()):
                import_logs(store, sorted(waiting))
                waiting.clear()
            path.write_bytes(logs[at])
            waiting.add(path)
        import_logs(store, sorted(waiting))
    assert totals(store) == alone(name)
