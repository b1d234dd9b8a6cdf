"""Each long public log gives its independent totals."""

import json

import pytest

from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.conftest import SHARED, shared_folder

LISTING = SHARED / "long-logs" / "expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {"absent": {}}
PROVENANCE = {"repo", "commit", "path", "model", "date"}


@pytest.mark.parametrize("name", EXPECTED)
def test_totals(name):
    imported = import_logs(store := Store(), [shared_folder("long-logs") / name])
    (summary,) = summaries(store, store.prices())
    expected = {key: value for key, value in EXPECTED[name].items() if key not in PROVENANCE}
    assert {key: getattr(summary, key) for key in expected} == expected
    assert EXPECTED[name]["model"] in summary.models
    assert not imported.report.unknown_records
