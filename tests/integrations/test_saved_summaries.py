import os
import time

from ctxlab.integrations.adapter.saved_summaries import SavedSummaries
from ctxlab.integrations.sweeping import DAY


def test_saving_a_summary_deletes_those_unread_for_thirty_days(tmp_path):
    earlier = SavedSummaries(tmp_path)
    (tmp_path / "notes.json").touch()
    for keys, days in ((["unread", "read again"], 31), (["recent"], 29)):
        before = set(tmp_path.glob("?" * 64 + ".json"))
        earlier.update(dict.fromkeys(keys, "A summary."))
        for path in set(tmp_path.iterdir()) - before:
            os.utime(path, (time.time() - days * DAY,) * 2)
    os.utime(tmp_path / "notes.json", (0, 0))
    later = SavedSummaries(tmp_path)
    assert later["read again"] == "A summary."
    later["new"] = "Another."
    assert set(later) == {"read again", "recent", "new"} and (tmp_path / "notes.json").exists()
