"""Finds the rules of a policy that the logged agent had already applied, so that none is applied twice.

A preset only approximates its agent. Where the agent's log shows that it passed an output, or went on without
compacting, the log is right and the preset must not claim the difference as a saving.
"""

from functools import cache

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import load_policy
from ctxlab.model import Session, Thread
from ctxlab.names import agent_name

AGENT_PRESETS = ("claude-code", "codex", "gemini-cli", "opencode", "openhands", "swe-agent")
ENTRY_CAPS = ("cap_tool_output", "scratch")
"""Rules that treat each result alone, and so do the same whatever else a policy changes."""


def own_preset(session: Session) -> Policy | None:
    """Returns the preset of the agent that wrote the log, if there is one."""
    names = session.format, agent_name(session.agent).lower().replace(" ", "-")
    return next((_preset(name) for name in names if name in AGENT_PRESETS), None)


def is_own_preset(session: Session, thread: Thread, policy: Policy) -> bool:
    """Whether the policy is the agent's own preset, and has no compaction to place in this thread."""
    compacted = thread.late_compactions or any(turn.compactions for turn in thread.turns if turn.parent)
    return not compacted and policy == own_preset(session)


def own_caps(session: Session, policy: Policy) -> list[str]:
    """Returns those of the policy's caps on tool output that are the agent's own."""
    own = own_preset(session)
    return [
        rule
        for rule in ENTRY_CAPS
        if own and getattr(own, rule) and getattr(own, rule) == getattr(policy, rule)
    ]


def without_own_caps(session: Session, policy: Policy) -> Policy:
    return policy.model_copy(update=dict.fromkeys(own_caps(session, policy)))


@cache
def _preset(name: str) -> Policy:
    return load_policy(name)
