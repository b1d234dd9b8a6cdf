"""Random requests of each protocol, with fields, part types and messages that no parser knows.

Every text is unique, so that a test can say what an edit should do by replacing text in the JSON.
"""

import random
from itertools import count

from ctxlab.wire.protocols import ANTHROPIC, CHAT, GEMINI, RESPONSES

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Generator:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count(1000)

    def text(self):
        return f"text{next(self.numbers)} " + "of some length, " * self.random.choice([0, 3, 40]) + "é."

    def value(self, depth=2):
        scalars = [None, True, 0, -1.5, 2**70, "", "😀"]
        if not depth or self.random.random() < 0.4:
            return self.random.choice(scalars)
        items = [self.value(depth - 1) for _ in range(self.random.randint(0, 2))]
        return self.random.choice([items, dict(zip(("type", "role"), items, strict=False))])

    def extended(self, known):
        """The object, often with an unknown field before or after its own."""
        unknown = {f"x_{next(self.numbers)}": self.value()}
        return self.random.choice([known, known | unknown, unknown | known])

    def some(self, *makers):
        return [self.extended(make()) for make in makers if self.random.random() < 0.4]

    def unknown(self):
        return {"type": f"future_{next(self.numbers)}", "payload": self.value()}

    def rounds(self):
        """For each reply, the ids of its tool calls."""
        for _ in range(self.random.randint(0, 4)):
            yield [f"call_{next(self.numbers)}" for _ in range(self.random.randint(0, 2))]

    def content(self, text_type, *others):
        """Plain text, or a list of parts."""
        parts = [self.extended({"type": text_type, "text": self.text()}), *self.some(*others)]
        return self.random.choice([self.text(), parts])

    def anthropic(self):
        def picture():
            inline = {"type": "base64", "media_type": "image/png", "data": PNG}
            linked = {"type": "url", "url": "https://example.com/a.png"}
            return {"type": "image", "source": self.random.choice([inline, linked])}

        def user():
            return {"role": "user", "content": self.content("text", picture, self.unknown)}

        messages = [user()]
        for ids in self.rounds():
            said = self.some(
                lambda: {"type": "thinking", "thinking": self.text(), "signature": self.text()},
                lambda: {"type": "redacted_thinking", "data": self.text()},
                self.unknown,
            )
            said += [{"type": "text", "text": self.text()}]
            said += [{"type": "tool_use", "id": id_, "name": "read", "input": {"a": id_}} for id_ in ids]
            results = [
                {"type": "tool_result", "tool_use_id": id_, "content": self.content("text", picture)}
                for id_ in ids
            ]
            messages.append({"role": "assistant", "content": list(map(self.extended, said))})
            messages.append({"role": "user", "content": list(map(self.extended, results))} if ids else user())
            messages += self.some(lambda: {"role": "future", "content": self.value()})
        tools = [{"name": "read", "input_schema": {"type": "object"}}]
        tools += self.some(lambda: {"name": "late", "input_schema": {}, "defer_loading": True}, self.unknown)
        return {"system": self.content("text"), "tools": tools, "messages": messages}

    def chat(self):
        def picture():
            return {"type": "image_url", "image_url": {"url": "https://example.com/a.png", "detail": "low"}}

        def user():
            return {"role": "user", "content": self.content("text", picture, self.unknown)}

        messages = [{"role": "developer", "content": self.content("text")}, user()]
        for ids in self.rounds():
            calls = [
                {
                    "id": id_,
                    "type": "function",
                    "function": {"name": "read", "arguments": f'{{"a": "{id_}"}}'},
                }
                for id_ in ids
            ]
            reply = {
                "role": "assistant",
                "content": self.random.choice([self.text(), None if ids else "Hm."]),
            }
            reply |= self.random.choice([{}, {"reasoning_content": self.text()}])
            messages.append(reply | ({"tool_calls": list(map(self.extended, calls))} if ids else {}))
            results = [{"role": "tool", "tool_call_id": id_, "content": self.content("text")} for id_ in ids]
            messages += results or [user()]
            messages += self.some(lambda: {"role": "future", "content": self.value()})
        tools = [{"type": "function", "function": {"name": "read", "parameters": {}, "strict": True}}]
        return {"tools": tools + self.some(self.unknown), "messages": messages}

    def responses(self):
        def picture():
            return {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}

        def user():
            return {"role": "user", "content": self.content("input_text", picture, self.unknown)}

        items = [user()]
        for ids in self.rounds():
            items += self.some(lambda: {"type": "reasoning", "summary": [], "encrypted_content": self.text()})
            said = self.content("output_text", self.unknown)
            items.append({"type": "message", "id": self.text(), "role": "assistant", "content": said})
            items += [
                {"type": "function_call", "call_id": id_, "name": "read", "arguments": f'{{"a": "{id_}"}}'}
                for id_ in ids
            ]
            items += [
                {
                    "type": "function_call_output",
                    "call_id": id_,
                    "output": self.content("input_text", picture),
                }
                for id_ in ids
            ] or [user()]
            items += self.some(self.unknown)
        tools = [{"type": "function", "name": "read", "parameters": {}, "strict": True}]
        return {"instructions": self.text(), "tools": tools + self.some(self.unknown), "input": items}

    def gemini(self):
        def parts():
            picture = {"inlineData": {"mimeType": "image/png", "data": PNG}}
            others = self.some(lambda: picture, lambda: {"futurePart": self.value()})
            return [self.extended({"text": self.text()}), *others]

        contents = [{"role": "user", "parts": parts()}]
        for ids in self.rounds():
            said = [*self.some(lambda: {"text": self.text(), "thought": True}), *parts()]
            said += [{"functionCall": {"id": id_, "name": "read", "args": {"a": id_}}} for id_ in ids]
            results = [
                {"functionResponse": {"id": id_, "name": "read", "response": {"output": self.text()}}}
                for id_ in ids
            ]
            contents.append({"role": "model", "parts": said})
            contents.append({"role": "user", "parts": list(map(self.extended, results)) or parts()})
        tools = [{"functionDeclarations": [{"name": "read"}]}, *self.some(lambda: {"googleSearch": {}})]
        return {"systemInstruction": {"parts": [{"text": self.text()}]}, "tools": tools, "contents": contents}


def generated_request(protocol, seed):
    generator = Generator(seed)
    make = {
        ANTHROPIC: generator.anthropic,
        CHAT: generator.chat,
        RESPONSES: generator.responses,
        GEMINI: generator.gemini,
    }
    body = generator.extended({"model": "some-model"} | make[protocol]())
    if protocol is not GEMINI:  # whose messages of one role are joined when they come to meet
        body[protocol.history] = list(map(generator.extended, body[protocol.history]))
    return body
