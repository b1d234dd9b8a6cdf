"""See what filled an LLM agent's context window, and what another budget would have done.

These names are the library; see docs/library.md. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Chunk": "integrations.context",
    "Context": "integrations.context",
    "CtxlabError": "errors",
    "Learner": "memory.learner",
    "Playbook": "memory.playbook",
    "ScratchStore": "memory.scratch",
    "ToolCall": "integrations.context",
    "arun_subagent": "integrations.subagent",
    "load_policy": "assembler.policy_files",
    "record": "integrations.anthropic_sdk",
    "replay_recording": "integrations.replaying",
    "run_subagent": "integrations.subagent",
}
__all__ = [
    "Chunk",
    "Context",
    "CtxlabError",
    "Learner",
    "Playbook",
    "ScratchStore",
    "ToolCall",
    "arun_subagent",
    "load_policy",
    "record",
    "replay_recording",
    "run_subagent",
]

if TYPE_CHECKING:
    from ctxlab.assembler.policy_files import load_policy
    from ctxlab.errors import CtxlabError
    from ctxlab.integrations.anthropic_sdk import record
    from ctxlab.integrations.context import Chunk, Context, ToolCall
    from ctxlab.integrations.replaying import replay_recording
    from ctxlab.integrations.subagent import arun_subagent, run_subagent
    from ctxlab.memory.learner import Learner
    from ctxlab.memory.playbook import Playbook
    from ctxlab.memory.scratch import ScratchStore
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *__all__]
