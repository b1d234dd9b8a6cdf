"""Seeded traffic of agents that manage their own history, and what a tracker should find in it."""

import copy
import random
from dataclasses import dataclass, field

from tests.formats.test_capture import result, talk, use

MODEL = "claude-sonnet-4-6"
WORDS = ["the", "harbour", "opens", "at", "noon", "today", "gate", "tide"]
ACTIONS = ["chat", "tool", "tool", "tool", "launch", "compact", "compact apart", "clear", "rewind", "refresh"]


@dataclass
class Agent:
    system: str
    contents: list
    tools: list = field(default_factory=lambda: ["read", "task"])
    calls: int = 0
    """Since the history began, or was last compacted."""


class Traffic:
    """`exchanges` has each request with its response. `odd_bills` adds calls with no usage, or with zeros."""

    def __init__(self, seed, steps=16, odd_bills=False, words=20):
        self.random, self.odd_bills, self.words = random.Random(seed), odd_bills, words
        self.exchanges, self.agents, self.launches, self.compactions = [], [], 0, 0
        for _ in range(self.random.randint(1, 3)):
            self._start(self._prose())
        for _ in range(steps):
            self._act(self.random.choice(self.agents), self.random.choice(ACTIONS))

    def _prose(self):
        return " ".join([*self.random.choices(WORDS, k=self.words), str(self.random.getrandbits(48))])

    def _start(self, brief):
        self.agents.append(agent := Agent(f"You are agent {len(self.agents)}.", [brief]))
        self._act(agent, "tool")

    def _send(self, system, contents, said, tools=()):
        request = {"model": MODEL, "max_tokens": 99, "system": system, "messages": talk(*contents)}
        request["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in tools]
        content = [{"type": "text", "text": said}] if isinstance(said, str) else said
        response = {"id": f"msg_{len(self.exchanges)}", "type": "message", "content": content}
        bills = [{"usage": {"input_tokens": len(str(request)) // 4, "output_tokens": 30}}] * 4
        bills += [{}, {"usage": {"input_tokens": 0}}] * self.odd_bills
        self.exchanges.append(copy.deepcopy((request, response | self.random.choice(bills))))

    def _act(self, agent, action):
        contents, call_id = agent.contents, f"toolu_{self.random.getrandbits(80):020x}"
        if action.startswith("compact") and agent.calls >= 3:
            self._compact(agent, is_apart=action.endswith("apart"))
        elif action == "rewind" and agent.calls >= 3:
            del contents[-2:]
            agent.calls -= 1
        elif action == "refresh":
            agent.system, agent.tools = f"{agent.system} {self._prose()}", agent.tools[::-1]
        elif action == "clear":
            for part in (part for content in contents[:-1] if isinstance(content, list) for part in content):
                part.update({"content": "[cleared]"} if part["type"] == "tool_result" else {})
        brief = self._prose()
        said = {"chat": brief, "launch": use(call_id, "task", prompt=brief)}.get(
            action, use(call_id, path="a")
        )
        self._send(agent.system, contents, said, agent.tools)
        contents += [said, self._prose() if action == "chat" else result(call_id, self._prose())]
        agent.calls += 1
        if action == "launch":
            self.launches += 1
            self._start(brief)

    def _compact(self, agent, is_apart):
        """The summary is asked for in the conversation, or of a summariser with a prompt of its own."""
        summary = self._prose()
        if is_apart:
            self._send("Summarise the transcript.", [str(agent.contents)], summary)
        else:
            *earlier, last = agent.contents
            parts = [{"type": "text", "text": last}] if isinstance(last, str) else last
            asked = [*earlier, [*parts, {"type": "text", "text": "Summarise all this."}]]
            self._send(agent.system, asked, summary, agent.tools)
        agent.contents[:], agent.calls = [f"Earlier: {summary}"], 0
        self.compactions += 1
