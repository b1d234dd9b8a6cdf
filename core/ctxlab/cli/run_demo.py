"""`ctxlab run --demo`: applies a policy to the scripted agent, and measures what it did."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ctxlab.assembler.policy_files import AS_LOGGED, load_policy
from ctxlab.assembler.proxy_policy import NO_SUMMARIES, proxy_policy
from ctxlab.cli.compare import compared, print_comparison
from ctxlab.cli.options import demo_store
from ctxlab.cli.proxy import Faults
from ctxlab.cli.terminal import say, tell
from ctxlab.compare.groups import grouped
from ctxlab.demo.triage import MAX_CALLS, SAMPLE_POLICY, experiment
from ctxlab.formats.native import write_native
from ctxlab.labels import ARM, SCORE
from ctxlab.runtime.log import logger
from ctxlab.store.queries import summaries

NO_COMPACTION = "The scripted model writes no summaries, so the demo leaves compaction out."


def run_demo(preset_or_file: str | None, settings: list[str] | None) -> None:
    is_chosen = preset_or_file or settings
    chosen = load_policy(preset_or_file or AS_LOGGED, settings or ()) if is_chosen else SAMPLE_POLICY
    policy, notes = proxy_policy(chosen)
    for note in notes:
        tell(NO_COMPACTION if note == NO_SUMMARIES else note)
    logger.addHandler(Faults(tell))
    # The agent can read only its jobs' logs, so a path to what was cut would be of no use to it.
    sessions = list(experiment(policy.model_copy(update={"recall": None})))
    with TemporaryDirectory() as folder:
        (log := Path(folder, "arms.jsonl")).write_bytes(
            b"".join(b"".join(write_native(it)) for it in sessions)
        )
        store = demo_store([log])
    which = "your policy" if is_chosen else "the samples' cap on results. Give another with --policy or --set"
    say(f"A scripted agent did {len(sessions) // 2} tasks twice: left alone, and under {which}.")
    if not any(session.main.was_edited for session in sessions):
        say("The policy made no edit. Here a result has about 1k tokens, and a prompt at most 5k.")
    if failed := sum(session.labels[SCORE] == "fail" for session in sessions):
        say(f"Under the policy, {failed} of the tasks got no report within {MAX_CALLS} calls.")
    say()
    print_comparison(compared(store, grouped(summaries(store, store.prices()), ARM, None), worker_count=1))
