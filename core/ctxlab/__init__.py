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
    "record": "integrations.record",
    "replay_recording": "integrations.recordings.replaying",
    "run_subagent": "integrations.subagent",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from ctxlab.assembler.policy_files import load_policy as load_policy
    from ctxlab.errors import CtxlabError as CtxlabError
    from ctxlab.integrations.context import Chunk as Chunk
    from ctxlab.integrations.context import Context as Context
    from ctxlab.integrations.context import ToolCall as ToolCall
    from ctxlab.integrations.record import record as record
    from ctxlab.integrations.recordings.replaying import replay_recording as replay_recording
    from ctxlab.integrations.subagent import arun_subagent as arun_subagent
    from ctxlab.integrations.subagent import run_subagent as run_subagent
    from ctxlab.memory.learner import Learner as Learner
    from ctxlab.memory.playbook import Playbook as Playbook
    from ctxlab.memory.scratch import ScratchStore as ScratchStore
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *__all__]
