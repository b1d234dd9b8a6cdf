"""An agent on the official SDK that keeps its own history, and a proxy to put before it."""

import copy
import random
import ssl
from contextlib import contextmanager

import httpx2
from yarl import URL

from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.proxy_policy import proxy_policy
from ctxlab.importer import import_logs
from ctxlab.integrations.proxy.server import Proxy
from ctxlab.integrations.recordings.sessions import Sessions, Settings
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.live.server import thinking, tool_use

MODEL = "claude-sonnet-5-5"
TOOLS = [{"name": "Read", "description": "Reads a file.", "input_schema": {"type": "object"}}]
SYSTEM = "You keep the harbour office's books. " * 60
MARK = {"type": "ephemeral"}
CLEARS = ("clear_tool_results.keep=1", "clear_tool_results.at_least=2500")
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""No test uses TLS, and a client that is given no context takes long to load its certificates."""


def client():
    return httpx2.Client(verify=TLS, trust_env=False, timeout=60)


def post(url, **options):
    with client() as poster:
        return poster.post(url, **options)


def policy_of(*settings, preset="as-logged", can_summarise=False):
    return proxy_policy(load_policy(preset, settings), can_summarise)[0]


@contextmanager
def proxy_to(upstream, folder, **settings):
    """Yields the address of a proxy in this process."""
    with Proxy(Sessions(ProxyFiles(folder / "ctxlab.duckdb"), Settings(**settings))) as proxy:
        yield str(proxy.listen(URL(upstream)))


def recorded(folder):
    """The sessions that the recordings give."""
    store = Store()
    imported = import_logs(store, [ProxyFiles(folder / "ctxlab.duckdb").recordings])
    assert not imported.report.problems
    return [store.load(session_id) for session_id in imported.session_ids]


def ledger(name, lines=60):
    pick = random.Random(name)
    return "".join(
        f"{name} berth {pick.randint(1, 40)} paid {pick.randint(500, 9000)} cents\n" for _ in range(lines)
    )


def read_next(body):
    """A model's answer that thinks, and reads a file named after the task and the turn."""
    task, turn = body["messages"][0]["content"][0]["text"].split()[-1], len(body["messages"]) // 2
    return [thinking(f"File {turn} is next."), tool_use("Read", file_path=f"{task}-{turn}.txt")]


class Agent:
    def __init__(self, server, url, task="fees", headers=None, model=MODEL, mark=MARK):
        self.server, self.headers, self.model, self.mark = server, headers or {}, model, mark
        self.messages = [{"role": "user", "content": [{"type": "text", "text": f"Check the {task}"}]}]
        self.connect(url)

    def connect(self, url):
        self.client = self.server.client(base_url=url, default_headers=self.headers, http_client=client())

    def request(self, *more):
        messages = copy.deepcopy([*self.messages, *more])
        messages[-1]["content"][-1]["cache_control"] = self.mark
        system = [{"type": "text", "text": SYSTEM, "cache_control": self.mark}]
        return {"model": self.model, "system": system, "tools": TOOLS, "messages": messages}

    def step(self, result=None):
        with self.client.messages.stream(max_tokens=1000, **self.request()) as stream:
            return self.take(stream.get_final_message(), result)

    def take(self, reply, result=None):
        """Adds the reply to the history, with a result for each call."""
        content = [part.model_dump(exclude_none=True, exclude={"parsed_output"}) for part in reply.content]
        results = [
            {
                "type": "tool_result",
                "tool_use_id": part["id"],
                "content": result or ledger(part["input"]["file_path"]),
            }
            for part in content
            if part["type"] == "tool_use"
        ]
        self.messages += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results or [{"type": "text", "text": "Go on."}]},
        ]
        return reply

    def run(self, steps):
        return [self.step() for _ in range(steps)]


def results_in(body):
    parts = (part for message in body["messages"] for part in message["content"] if isinstance(part, dict))
    return [part["content"] for part in parts if part["type"] == "tool_result"]
