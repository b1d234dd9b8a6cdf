"""Why a prompt cache breaks, and what to do about each cause."""

from typing import NamedTuple

# The values of `Occurrence.cause`, each of which covers one cause or more.
IDLE = "idle past the lifetime"
PREFIX = "prefix changed"
SWITCH = "model switch"
COMPACTION = "compaction"
LOOKBACK = "beyond the lookback"
POLICY_EDIT = "the policy's edit"
UNEXPLAINED = "unexplained"
UNKNOWN = "unknown"


class Cause(NamedTuple):
    group: str
    advice: str


CAUSES = {
    IDLE: Cause(
        IDLE,
        "For short pauses, ask for a longer cache lifetime where one is on offer. Before a long pause, "
        "compact or start afresh while the cache is still warm.",
    ),
    SWITCH: Cause(
        SWITCH, "Each model has its own cache: switch between sessions, or hand the work to a sub-agent."
    ),
    "speed switch": Cause(SWITCH, "Each speed has its own cache: choose one when the session starts."),
    COMPACTION: Cause(COMPACTION, "Compact less often, or keep fewer turns when you do."),
    LOOKBACK: Cause(LOOKBACK, "Add a breakpoint where the previous prompt ended."),
    PREFIX: Cause(
        PREFIX, "Append instead of editing: put what changes last, and make edits in rare, large batches."
    ),
    POLICY_EDIT: Cause(
        PREFIX,
        "The policy breaks the cache on purpose, to send less afterwards. If few turns follow, make it wait "
        "longer or cut more at once.",
    ),
    "tools changed": Cause(
        PREFIX,
        "Tools come first in the prompt. Connect servers and load tools at the start, while the prompt is "
        "short, and keep their order fixed.",
    ),
    "system prompt changed": Cause(
        PREFIX, "Keep dates, repository state and other changing text out of the system prompt."
    ),
    "history changed": Cause(
        PREFIX, "Send earlier messages back exactly as they were. Add news as a message at the end."
    ),
    "request changed": Cause(PREFIX, "Look up the stated reason in the provider's guide to caching."),
    "thinking dropped": Cause(
        PREFIX, "This model drops earlier thinking at each user message. Prefer one that keeps it."
    ),
    "rewind": Cause(PREFIX, "Rewind soon, while the cache still holds the earlier prompt."),
    "tool search": Cause(
        PREFIX, "Loading a deferred tool can change the tool list. Load what you will need early on."
    ),
    "deferred tools changed": Cause(PREFIX, "Connect and disconnect MCP servers between sessions."),
    "client upgrade": Cause(PREFIX, "A new version brings new prompts and tools. Upgrade between sessions."),
    "resume": Cause(
        PREFIX, "A restarted client builds its system prompt again. Leave it open over short breaks."
    ),
    "effort switch": Cause(PREFIX, "Choose the effort at the start, or hand the work to a sub-agent."),
    "thinking switch": Cause(PREFIX, "Choose the thinking settings when the session starts."),
    "tool choice switch": Cause(PREFIX, "Keep `tool_choice` the same on every call."),
    "mode switch": Cause(PREFIX, "Switch modes early, while the prompt is short."),
    "retry": Cause(
        UNEXPLAINED, "A retry may reach a server without your cache. Behind a gateway, pin the provider."
    ),
    UNKNOWN: Cause(
        UNEXPLAINED,
        "Look for changes that the log omits: tools, system prompt, thinking settings or routing.",
    ),
}

STATED = {
    "model_changed": (SWITCH, "the model or its speed changed"),
    "tools_changed": ("tools changed", "the tools changed"),
    "system_changed": ("system prompt changed", "the system prompt changed"),
    "messages_changed": ("history changed", "an earlier message changed"),
}
"""By `Turn.cache_miss_reason`: the cause, and the reason in words."""

LIKELY = {
    "effort": ("effort switch", "a change of effort"),
    "thinking": ("thinking switch", "a change of thinking settings"),
    "tool_choice": ("tool choice switch", "a change of tool choice"),
    "version": ("client upgrade", "a change of the client's version"),
    "resume": ("resume", "a resume"),
    "tool_search": ("tool search", "a tool search"),
    "deferred_tools": ("deferred tools changed", "a change of deferred tools"),
    "retry": ("retry", "a failed request"),
    "mode": ("mode switch", "a change of mode"),
}
"""By entry of `Turn.events`: the cause, and the event in words. The surest to break a cache come first."""
