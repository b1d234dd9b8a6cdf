"""An agent that keeps its own history, in each protocol's JSON, with fields that ctxlab does not know."""

import copy

from ctxlab.wire.protocols import ANTHROPIC, CHAT, GEMINI, RESPONSES

MODELS = {ANTHROPIC: "claude-sonnet-4-6", CHAT: "gpt-5.5", RESPONSES: "gpt-5.5", GEMINI: "gemini-2.5-pro"}
SCHEMA = {"type": "object"}


class Agent:
    def __init__(self, protocol, thread_id=""):
        self.thread_id = thread_id
        self.protocol, self.system, self.tools, self.calls = protocol, "Monday.", ["read"], 0
        said = {"parts": [{"text": "Read."}]} if protocol is GEMINI else {"content": "Read."}
        self.history = [{"role": "user"} | said]

    def request(self, replacing=None):
        """The next request. `replacing` has texts to exchange for others."""
        system, tools, history = self.system, self.tools, _replaced(self.history, replacing or {})
        functions = [{"name": name, "parameters": SCHEMA, "strict": True} for name in tools]
        body = {
            ANTHROPIC: {
                "system": system,
                "tools": [{"name": name, "input_schema": SCHEMA} for name in tools],
                "messages": history,
            },
            CHAT: {
                "tools": [{"type": "function", "function": function} for function in functions],
                "messages": [{"role": "system", "content": system}, *history],
            },
            RESPONSES: {
                "instructions": system,
                "tools": [{"type": "function"} | function for function in functions],
                "input": history,
            },
            GEMINI: {
                "systemInstruction": {"parts": [{"text": system}]},
                "tools": [{"functionDeclarations": functions}],
                "contents": history,
            },
        }[self.protocol]
        request = self.protocol.request(body | {"model": MODELS[self.protocol], "novel": {"kept": True}})
        request.thread_id = self.thread_id
        return request

    def call_tool(self, result):
        """Returns a response that calls a tool, and adds it to the history with its result."""
        self.calls += 1
        name = f"call_{self.calls}"
        if self.protocol is ANTHROPIC:
            said = {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": name, "name": "read", "input": {}}],
            }
            part = {"type": "tool_result", "tool_use_id": name, "content": result, "novel": 1}
            response, answer = said, {"role": "user", "content": [part]}
        elif self.protocol is CHAT:
            call = {"id": name, "type": "function", "function": {"name": "read", "arguments": "{}"}}
            said = {"role": "assistant", "tool_calls": [call]}
            response = {"choices": [{"message": said}]}
            answer = {"role": "tool", "tool_call_id": name, "content": result, "novel": 1}
        elif self.protocol is RESPONSES:
            said = {"type": "function_call", "call_id": name, "name": "read", "arguments": "{}"}
            response = {"object": "response", "output": [said]}
            answer = {"type": "function_call_output", "call_id": name, "output": result, "novel": 1}
        else:
            said = {"role": "model", "parts": [{"functionCall": {"id": name, "name": "read", "args": {}}}]}
            part = {
                "functionResponse": {"id": name, "name": "read", "response": {"output": result}},
                "novel": 1,
            }
            response, answer = {"candidates": [{"content": said}]}, {"role": "user", "parts": [part]}
        self.history += [said, answer]
        return copy.deepcopy(response) | {"id": f"reply_{self.calls}"}


def _replaced(value, texts):
    if isinstance(value, dict):
        return {key: _replaced(inner, texts) for key, inner in value.items()}
    return (
        [_replaced(inner, texts) for inner in value] if isinstance(value, list) else texts.get(value, value)
    )
