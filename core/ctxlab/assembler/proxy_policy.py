"""What the proxy makes of a policy. Simulating the result shows what the proxy would do."""

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import policy_data, validated

NO_SUMMARIES = (
    "Compaction is left to the agent. The proxy writes summaries only if CTXLAB_SUMMARY_KEY gives it a key."
)
LEFT_OUT = {
    "model": "The proxy never changes the model.",
    "isolate": "The proxy cannot start sub-agents, so [isolate] is left out.",
    "server_side": "The proxy makes the edits itself, so server_side is left out.",
}


def proxy_policy(policy: Policy, can_summarise: bool = False) -> tuple[Policy, list[str]]:
    """Returns the part of a policy that the proxy applies, and a sentence on each part that it cannot."""
    left_out = LEFT_OUT | (
        {} if can_summarise else dict.fromkeys(("compaction", "rolling_summary"), NO_SUMMARIES)
    )
    notes = dict.fromkeys(note for key, note in left_out.items() if getattr(policy, key))
    data = {key: value for key, value in policy_data(policy).items() if key not in left_out}
    if policy.logged_edits_mode == "undo" or not (data.get("compaction") or data.get("rolling_summary")):
        data["logged_edits"] = "keep"  # the client goes on making its own cuts
    if validated(data).strategies():
        data["recall"] = {}
    return validated(data), list(notes)
