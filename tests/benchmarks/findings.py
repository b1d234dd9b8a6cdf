"""What the audit finds on the long logs. Run as `python -m tests.benchmarks.findings`."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from ctxlab.audit import audit
from ctxlab.replay import Replayer
from tests.benchmarks.logs import long_logs, shared, show

USEFUL_SHARE = 0.02
LABELS = json.loads(Path(__file__).with_name("finding_labels.json").read_text(encoding="utf-8"))["labels"]


def label_of(session, finding):
    key = f"{session.id[:8]}:{finding.rule}:{finding.turn}"
    return next((label for label, keys in LABELS.items() if key in keys), "unlabelled")


def main():
    logs, by_rule = long_logs(), defaultdict(list)
    labelled_logs = " ".join(path.name for path in shared("long-logs").rglob("*.gz"))
    labels = defaultdict(Counter)
    for replayer in map(Replayer, logs):
        bill = replayer.baseline.threads[0].totals.cost_usd
        for finding in audit(replayer).findings:
            at_stake = max(finding.cost_usd or 0, (finding.fix and finding.fix.saving_usd) or 0)
            by_rule[finding.rule].append((at_stake >= USEFUL_SHARE * bill, bool(finding.fix)))
            if finding.concern == "quality" and replayer.session.id[:36] in labelled_logs:
                labels[finding.rule][label_of(replayer.session, finding)] += 1
    labels["all"] = sum(labels.values(), Counter())
    by_rule["all"] = [it for found in by_rule.values() for it in found]
    rows = [(rule, len(found), *map(sum, zip(*found, strict=True))) for rule, found in by_rule.items()]
    columns = ["rule", "findings", f"worth {USEFUL_SHARE:.0%} of the bill or more", "with a fix"]
    show(f"Findings on {len(logs)} long logs", columns, rows)
    columns = ["true", "false", "unlabelled"]
    rows = [(rule, *(counts[label] for label in columns)) for rule, counts in labels.items()]
    show("Quality findings on the logs of `long-logs`, model-labelled", ["rule", *columns], rows)


if __name__ == "__main__":
    main()
