"""A sub-agent: a clean window and its own tool loop. Only its conclusion comes back."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NotRequired, TypedDict, Unpack

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import as_policy
from ctxlab.errors import CtxlabError
from ctxlab.integrations.context import Context, ToolCall
from ctxlab.runtime.clients import Client, Sender, sender_in
from ctxlab.runtime.routines import Routine, arun, run
from ctxlab.runtime.summaries import cut_to_tokens
from ctxlab.wire.protocols import read_reply

INSTRUCTIONS = (
    "Another agent has given you one task. It will see nothing but your last message, so end with a "
    "conclusion that stands alone: findings, exact names and values, and what is still unknown. "
    "Keep it within {tokens} tokens."
)
LAST_CALL = "There are no turns left. Give your conclusion now."


class Options(TypedDict):
    model: str
    api: NotRequired[str]
    """As for a `Context`. By default the client and the model decide."""
    system: NotRequired[str]
    tools: NotRequired[Iterable[Mapping[str, Any]]]
    execute: NotRequired[Callable[[ToolCall], Any]]
    """Runs a tool call and returns its result. What it raises is shown to the model as an error."""
    policy: NotRequired[Policy | str | Path]
    """For the sub-agent's own window. By default nothing is cut."""
    max_turns: NotRequired[int]
    """Default 20. The last is kept for the conclusion."""
    conclusion_tokens: NotRequired[int]
    """Default 400. A longer conclusion is cut."""
    parent: NotRequired[Context]
    """Lends its scratch store and its log, in which the sub-agent becomes a thread."""
    call_id: NotRequired[str]
    """The parent's tool call that launched it."""


def run_subagent(client: Client, brief: str, **options: Unpack[Options]) -> str:
    """Works on the brief alone, and returns the conclusion. Raises `CtxlabError` if there is none."""
    return run(_work(client, brief, options, Context.request))


async def arun_subagent(client: Client, brief: str, **options: Unpack[Options]) -> str:
    """Like `run_subagent`, for an asynchronous client. `execute` may be sync or async."""
    return await arun(_work(client, brief, options, Context.arequest))


def _work(
    client: Client, brief: str, options: Options, next_request: Callable[[Context], Any]
) -> Routine[str]:
    turns, tokens = options.get("max_turns", 20), options.get("conclusion_tokens", 400)
    if min(turns, tokens) < 1:
        raise CtxlabError("max_turns and conclusion_tokens must be 1 or more.")
    if not (known := Options.__annotations__.keys()) >= options.keys() or "model" not in options:
        raise TypeError(f"A sub-agent needs model, and takes only {', '.join(known)}.")
    sender = sender_in(options.get("api"), client, options["model"])
    context = _clean_context(sender, options, tokens)
    context.add_user(brief)
    for left in reversed(range(turns)):
        if not left and turns > 1:
            context.add_user(LAST_CALL)
        request = yield partial(next_request, context)
        forbidden = {"tool_choice": sender.api.no_tools} if not left and "tools" in request else {}
        response = yield from sender.ask(request | forbidden)
        calls, reply = context.add_reply(response), read_reply(response)
        if not left or not (reply.calls or reply.is_paused):
            break
        for call in calls:
            try:
                context.add_result(call.id, (yield partial(options.get("execute", _no_tool), call)))
            except Exception as error:
                context.add_result(call.id, f"{type(error).__name__}: {error}", is_error=True)
    if calls or reply.is_refusal or not reply.text.strip():
        raise CtxlabError(
            f"The sub-agent gave no conclusion. It stopped with {reply.stop_reason or 'no text'}."
        )
    conclusion = cut_to_tokens("tool_result", reply.text, tokens, context.conversation.sizer).text
    return conclusion if reply.is_finished else f"{conclusion}\n[unfinished: {reply.stop_reason}]"


def _clean_context(sender: Sender, options: Options, tokens: int) -> Context:
    if options.get("tools") and "execute" not in options:
        raise TypeError("A sub-agent with tools needs execute.")
    parent, policy = options.get("parent"), as_policy(options.get("policy", Policy()))
    recording = parent.conversation.recording if parent else None
    return Context(
        policy,
        model=options["model"],
        api=sender.api.name,
        system=f"{options.get('system', '')}\n\n{INSTRUCTIONS.format(tokens=tokens)}".lstrip(),
        tools=options.get("tools", ()),
        summariser=sender,
        scratch=parent.scratch.folder if parent else None,
        log=recording.for_subagent(policy, options.get("call_id", "")) if recording else None,
    )


def _no_tool(call: ToolCall) -> str:
    raise LookupError(f"There is no tool named {call.name}.")
