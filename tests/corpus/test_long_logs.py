"""Each long public log gives its independent totals, and a policy that does nothing changes none of them."""

import json

import pytest

from ctxlab.importer import import_logs
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.conftest import SHARED, shared_folder
from tests.corpus.test_replay import assert_no_unearned_credit
from tests.replay.test_attribution import UNREACHED, has_compaction

LISTING = SHARED / "long-logs" / "expected.json"
EXPECTED = json.loads(LISTING.read_text()) if LISTING.exists() else {"absent": {}}
PROVENANCE = {"repo", "commit", "path", "model", "date"}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_totals_and_that_no_policy_gets_unearned_credit(name):
    imported = import_logs(store := Store(), [shared_folder("long-logs") / name])
    (summary,) = summaries(store, store.prices())
    expected = {key: value for key, value in EXPECTED[name].items() if key not in PROVENANCE}
    assert {key: getattr(summary, key) for key in expected} == expected
    assert EXPECTED[name]["model"] in summary.models
    assert not imported.report.unknown_records
    if not has_compaction(session := store.load(summary.id)):
        assert assert_no_unearned_credit(Replayer(session), UNREACHED[:1])
