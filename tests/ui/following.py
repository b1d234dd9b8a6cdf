"""Follows a seeded sample of every kind of link in some logs, and checks the block that opens.

For more logs or links than the tests take: `python -m tests.ui.following PATH... --samples 3 --seed 1`.
"""

import argparse
import html
import os
import random
import re
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from streamlit.components.v2 import manifest_scanner

from ctxlab.audit import audit
from ctxlab.audit.lanes import lanes
from ctxlab.importer import import_logs
from ctxlab.location import thread_of
from ctxlab.paths import default_database
from ctxlab.replay import Replayer
from ctxlab.search import Search
from ctxlab.store import Store
from ctxlab.store.search import find_matches, read_hits
from tests.ui.app import checked, run, words

POLICIES = [
    {"cap_tool_output": {"tokens": 1000}},
    {"compaction": {"threshold": 20_000}},
    {"clear_tool_results": {"trigger": 5000}},
]
ESCAPE = re.compile(r"\\+(?:[nrt]|u[0-9a-fA-F]{4})")


def letters(text):
    """Compares text without the matcher that is under test."""
    return re.sub("[^a-z0-9]", "", ESCAPE.sub("", text).lower())


def pane(app):
    """The open block's text, and its highlights."""
    [box] = [node for node in app.main if getattr(node.proto, "id", "").endswith("block-content")]
    bodies = [node.proto.body for node in box.get("html")]
    plain = [html.unescape(re.sub("<[^>]*>", "", body)) for body in bodies]
    marks = [html.unescape(mark) for body in bodies for mark in re.findall("<mark[^>]*>([^<]*)<", body)]
    return "\n".join([*plain, *(node.value for node in (*box.text, *box.code))]), marks


def press(app, start, number=0):
    """Presses the `number`th button whose label has this start."""
    matching = [button for button in app.button if button.label.startswith(start)]
    return checked(matching[number].click().run())


class Follower:
    """Follows `samples` links of each kind in one session, and counts them in `followed`."""

    def __init__(self, store, session_id, samples, seed):
        self.store, self.session, self.samples = store, store.load(session_id), samples
        self.replayer = Replayer(self.session, store.prices())
        self.chance, self.followed = random.Random(f"{seed} {session_id}"), Counter()

    def some(self, items):
        items = list(items)
        return self.chance.sample(items, min(len(items), self.samples))

    def open(self, page="replay", **query):
        given = {name: value for name, value in query.items() if value is not None}
        return run(page, **given | {"session": self.session.id})

    def check(self, kind, app, text="", block=None):
        """The pane must highlight `text`, and be the logged `block`."""
        (shown, marks), chosen = pane(app), app.session_state["selection"]
        where = (kind, chosen.location, text)
        assert not chosen.notices, where
        assert "This block does not hold" not in words(app), where
        if text:
            assert marks, where
            assert letters(marks[0]) == letters(text), where
        if block:
            assert chosen.block == block.id, where
        if block and not text and not block.media:
            longest = max(re.findall("[a-zA-Z]+", ESCAPE.sub(" ", block.text[:300])), key=len, default="")
            assert longest in shown, where
        self.followed[kind] += 1

    def search_hits(self):
        """Searches for phrases of the last thread, one of them from its last words, which no window held."""
        thread = self.session.agents[-1]
        own = "" if thread is self.session.main else thread.id
        worded = [block for block in thread.blocks if len(letters(block.text[:400])) > 30]
        for block in [*self.some(worded), *worded[-1:]]:
            parts = block.text.split()
            start = self.chance.randrange(max(1, len(parts) - 5))
            phrase = " ".join(parts[start : start + 6]).replace("’", "'")[:200].strip()
            search = Search(phrase)
            matches = find_matches(self.store, search)[self.session.id]
            hits = read_hits(self.store, self.session.id, matches, search)
            [place] = [hit.location for hit in hits if (hit.location.thread, hit.block.id) == (own, block.id)]
            app = self.open(thread=place.thread, block=place.block, text=place.text, view="Window")
            self.check("search", app, phrase, block)
            app = press(self.open(thread=own, view="Trace", find=phrase), "Open it")
            self.check("trace", app, phrase)

    def findings(self):
        found, blocks = audit(self.replayer), self.session.main.blocks
        numbered = enumerate(found.lossless_first)
        with_block = [pair for pair in numbered if pair[1].blocks and pair[1].rule != "cache-miss"]
        for number, finding in self.some(with_block):
            app = press(self.open(), "Show turn", number)
            chosen = app.session_state["selection"]
            assert chosen.turn == finding.turn
            self.check("finding", app, chosen.text, blocks[finding.blocks[0]])
        evidence = [
            seen for _, finding in with_block for seen in finding.occurrences if seen.block is not None
        ]
        quoted = [seen for finding in found.findings for seen in finding.occurrences if seen.text]
        for seen in self.some(quoted or evidence):
            app = self.open(turn=seen.turn, block=seen.block, text=seen.text, view="Window")
            self.check("evidence", app, seen.text, blocks[seen.block])
        for rewrite in self.some(rewrite for rewrite in found.cache_rewrites if rewrite.difference):
            app = press(self.open(turn=rewrite.turn, view="Cache rewrites"), "Show the changes")
            text = (rewrite.difference.after or rewrite.difference.before).strip("…").strip()
            self.check("rewrite", app, text, blocks[rewrite.difference.block])

    def misses(self):
        for policy in self.some(POLICIES):
            app = self.open("what_if", policy=policy, view="Lost evidence")
            if not app.dataframe:
                continue
            row, value = self.chance.choice(list(enumerate(app.dataframe[0].value["Value"])))
            app.session_state["selection"].row = row
            for stop in ("Came in", "Removed", "Used"):
                app.session_state["selection"].view = "Lost evidence"
                self.check(stop.lower(), press(checked(app.run()), f"{stop} on turn"), value)
            self.check("bookmark", self.open("what_if", **app.query_params), value)

    def subagents(self):
        for lane in self.some(
            lane for lane in lanes(self.replayer) if lane.launched_turn and lane.returned_turn
        ):
            parent = thread_of(self.session, lane.parent)
            for stop, block in (("Launched", lane.launch_block), ("Returned", lane.returned_block)):
                app = press(self.open(thread=lane.thread, view="Sub-agents"), stop)
                self.check(stop.lower(), app, block=parent.blocks[block])


def follow_links(paths, samples=1, seed=0):
    """Imports logs into the dashboard's store, and returns how many links of each kind were followed."""
    store, followed = Store(default_database()), Counter()
    for session_id in import_logs(store, paths).session_ids:
        follower = Follower(store, session_id, samples, seed)
        follower.search_hits()
        follower.findings()
        follower.misses()
        follower.subagents()
        followed += follower.followed
    return followed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--samples", type=int, default=1, help="links of each kind in each session")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    manifest_scanner.scan_component_manifests = cache(manifest_scanner.scan_component_manifests)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CTXLAB_DB"] = str(Path(folder, "links.duckdb"))
        for kind, count in follow_links(**vars(arguments)).items():
            print(f"{kind:10}{count:5}")


if __name__ == "__main__":
    main()
