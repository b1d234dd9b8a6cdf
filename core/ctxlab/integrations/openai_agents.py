"""Applies a policy to a run of the OpenAI Agents SDK, as a model or a model provider."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from anyio import from_thread

from ctxlab.errors import CtxlabError
from ctxlab.integrations.adapter import pieces
from ctxlab.integrations.adapter.exchange import Adapter, Exchange, Options, PolicyChoice, in_thread
from ctxlab.integrations.adapter.extras import needs_extra
from ctxlab.integrations.adapter.pieces import ModelCall, Piece, Window
from ctxlab.wire.blocks import as_text
from ctxlab.wire.types import Json, Reply

with needs_extra("openai-agents"):
    from agents import FunctionTool, Model, ModelProvider, ModelResponse, MultiProvider, get_current_trace
    from agents.models.fake_id import FAKE_RESPONSES_ID

FRAMEWORK = "openai-agents"
ARGUMENTS = "system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing"
"""The positional parameters of `Model.get_response`."""
INSTRUCTIONS = object()
"""The source of the piece that holds the instructions. Any other piece's is the SDK's own item."""


class _Wrapper(Model):
    def __init__(self, model: Model, adapter: Adapter) -> None:
        self._wrapped, self._adapter = model, adapter
        for name in vars(Model).keys() - {"get_response", "stream_response"}:
            if not name.startswith("__") and callable(method := getattr(model, name)):
                setattr(self, name, method)  # the model's own retry advice, defaults and clean-up

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_wrapped"), name)

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        exchange = self._exchange(arguments, named)
        try:
            response = await self._wrapped.get_response(**await in_thread(exchange.prepare))
        except Exception as error:
            if not (unedited := await in_thread(exchange.retry, error)):
                raise
            response = await self._wrapped.get_response(**unedited)
        await in_thread(exchange.record, response)
        return response

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[Any]:
        exchange, has_begun = self._exchange(arguments, named), False
        request: Json | None = await in_thread(exchange.prepare)
        while request:
            stream: Any = self._wrapped.stream_response(**request)
            try:
                async with aclosing(stream):
                    async for event in stream:
                        if event.type in ("response.completed", "response.incomplete"):
                            await in_thread(exchange.record, event.response)
                        has_begun = True
                        yield event
                return
            except Exception as error:
                if has_begun or not (request := await in_thread(exchange.retry, error)):
                    raise

    def _exchange(self, arguments: tuple[Any, ...], named: Json) -> "_Exchange":
        exchange = _Exchange(self._adapter, dict(zip(ARGUMENTS, arguments, strict=False)) | named)
        exchange.model = self._wrapped
        return exchange


class PolicyModel(_Wrapper):
    """Edits what a `Model` object is sent, and leaves the run's items and its session as they are."""

    def __init__(self, model: Model, policy: PolicyChoice = None, **options: Unpack[Options]) -> None:
        if not isinstance(model, Model):
            raise CtxlabError(
                "PolicyModel wraps a Model object. For an agent that names its model, or has the default "
                "one, use RunConfig(model_provider=PolicyProvider(policy))."
            )
        super().__init__(model, Adapter(FRAMEWORK, policy, **options))


class PolicyProvider(ModelProvider):
    """Applies a policy to every agent of a run that names its model. `provider` looks the names up."""

    def __init__(
        self,
        policy: PolicyChoice = None,
        *,
        provider: ModelProvider | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._adapter, self._provider = Adapter(FRAMEWORK, policy, **options), provider or MultiProvider()

    def get_model(self, model_name: str | None) -> Model:
        return _Wrapper(self._provider.get_model(model_name), self._adapter)

    async def aclose(self) -> None:
        await self._provider.aclose()


class _Exchange(Exchange[Json, Any]):
    """The request is the arguments of `get_response`, whose items are in the runtime's form already."""

    model: Model

    @property
    def _name(self) -> str:
        return str(getattr(self.model, "model", ""))

    def read(self) -> ModelCall:
        request = self.request
        given, instructions = request["input"], request["system_instructions"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        parts = [Piece(pieces.text_item("system", instructions), INSTRUCTIONS)] if instructions else []
        parts += [Piece(item, item) for item in items]
        tools = [Piece(_tool_item(tool), tool) for tool in request["tools"]]
        tools += [
            Piece(pieces.tool_item(to.tool_name, to.tool_description, to.input_json_schema, "handoff"), None)
            for to in request["handoffs"]
        ]
        group = as_text(getattr(get_current_trace(), "group_id", None))
        held = request.get("previous_response_id") or request.get("conversation_id") or ""
        return ModelCall(self._name, parts, tools, group, request["model_settings"].tool_choice, held)

    def write(self, window: Window) -> Json:
        instructions, items = None, []
        for sent in window.pieces:
            if sent.source is INSTRUCTIONS:
                instructions = sent.new_text or self.request["system_instructions"]
            else:
                items.append(sent.json if sent.is_changed else sent.source)
        tools = [tool for tool in window.tools if tool is not None]
        return self.request | {"system_instructions": instructions, "input": items, "tools": tools}

    def reply(self, answer: Any) -> Reply:
        """Takes a `ModelResponse`, or the response with which a stream ends."""

        def count(*path: str) -> int:
            value = answer.usage
            for name in path:
                value = getattr(value, name, None)
            return value or 0

        usage = pieces.usage_of(
            count("input_tokens"),
            count("input_tokens_details", "cached_tokens"),
            count("input_tokens_details", "cache_write_tokens"),
            0,
            count("output_tokens"),
            count("output_tokens_details", "reasoning_tokens"),
        )
        reply_id = answer.response_id if isinstance(answer, ModelResponse) else answer.id
        return pieces.reply_of(
            answer.output, None if reply_id == FAKE_RESPONSES_ID else reply_id, self._name, usage
        )

    def ask(self, question: str) -> Any:
        settings = replace(self.request["model_settings"], tool_choice=None, parallel_tool_calls=None)
        bare: Json = {
            "system_instructions": None,
            "output_schema": None,
            "prompt": None,
            "tools": [],
            "handoffs": [],
        }
        request: Json = self.request | bare | {"input": question, "model_settings": settings}
        return from_thread.run(partial(self.model.get_response, **request))


def _tool_item(tool: Any) -> Json:
    if not isinstance(tool, FunctionTool):
        return {"type": tool.name}
    schema = pieces.tool_item(tool.name, tool.description, tool.params_json_schema)
    return schema | ({"strict": True} if tool.strict_json_schema else {})
