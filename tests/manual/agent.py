"""Stands in for the agents that the manual runs: `claude`, `codex` and `my_agent.py`."""

import json
import os
import sys
import uuid
from pathlib import Path
from urllib.request import Request, urlopen

SESSIONS = 24
"""Enough for a control of 50% to fill both arms, but for once in eight million runs."""


def post(url, body, **headers):
    request = Request(url, json.dumps(body).encode(), {"content-type": "application/json", **headers})
    with urlopen(request) as reply:
        reply.read()


def converse(url, history_key, **body):
    for session in (str(uuid.uuid4()) for _ in range(SESSIONS)):
        headers = {"authorization": f"Bearer {os.environ['AGENT_KEY']}", "x-ctxlab-session": session}
        post(url, body | {history_key: [{"role": "user", "content": f"Look up {session}."}]}, **headers)


def main():
    match Path(sys.argv[0]).name:
        case "claude":
            url = os.environ["ANTHROPIC_BASE_URL"]
            converse(f"{url}/v1/messages", "messages", model="claude-sonnet-4-6", max_tokens=99)
        case "codex":
            url = json.loads(sys.argv[2].removeprefix("openai_base_url="))
            converse(f"{url}/responses", "input", model="gpt-5.1")
        case "my_agent.py":
            url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]
            post(f"{url}/v1/traces", json.loads(Path("spans.json").read_bytes()))
    print("The agent is done.")


if __name__ == "__main__":
    main()
