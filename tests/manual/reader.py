"""Someone who types the manual's commands."""

import json
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.browser.driving import free_port
from tests.live.openai_server import OpenAIServer
from tests.live.server import API_KEY, Fault, Server
from tests.manual.terminal import Terminal
from tests.prices.serving import price_server

OUR_PROGRAMS = Path(sys.executable).parent
DASK_ON_LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
SERVERS = re.compile(r"(python -m ctxlab$|ctxlab (serve|proxy|collect)\b|dask )")
PLACEHOLDERS = {
    "LOG": "run.jsonl",
    "SESSION": "sample-support",
    "PATH...": "logs",
    "PATH": "logs",
    "FILE": "out.txt",
    "FOLDER": "tables",
    "KEY=VALUE": "team=tides",
    "KEY": "release",
    "K=V": "compaction.threshold=5k",
    "P": "recommended",
    "M": "gpt-5.1",
    "ID...": "old-logs-1 old-logs-2",
    "delete ID": "delete old-logs-0",
    "--thread ID": "--thread main",
    "ID": "new-logs-1",
    "download MODEL": "download Xenova/all-MiniLM-L6-v2",
    "MODEL": "gpt-5.1",
}


class Reader(ExitStack):
    """Types a line as it stands, but for its placeholders, and with its addresses moved to our servers."""

    def __init__(self, home, programs=OUR_PROGRAMS):
        super().__init__()
        self.home = home
        self.anthropic, self.openai = self.enter_context(Server()), self.enter_context(OpenAIServer())
        prices, collector_port = self.enter_context(price_server()), free_port()
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex" / "config.toml").write_text(f'openai_base_url = "{self.openai.url}/v1"')
        scheduler_port = free_port()
        self.words = PLACEHOLDERS | {
            "URL": prices.url,
            "https://api.anthropic.com": self.anthropic.url,
            "http://127.0.0.1:8080": self.openai.url,
            "8790": str(free_port()),
            "ctxlab collect": f"ctxlab collect --port {collector_port}",
            "dask scheduler": f"dask scheduler --port {scheduler_port} {DASK_ON_LOOPBACK}",
            "dask worker": f"dask worker {DASK_ON_LOOPBACK}",
            "tcp://127.0.0.1:8786": f"tcp://127.0.0.1:{scheduler_port}",
        }
        terminal = Terminal(
            home,
            HOME=home,
            PATH=os.pathsep.join([str(home / "bin"), str(programs), os.environ["PATH"]]),
            BROWSER="true",
            HF_HUB_OFFLINE=1,
            AGENT_KEY=API_KEY,
            ANTHROPIC_API_KEY=API_KEY,
            ANTHROPIC_BASE_URL=self.anthropic.url,
            OPENAI_API_KEY=API_KEY,
            OPENAI_BASE_URL=f"{self.openai.url}/v1",
            CTXLAB_PRICES_URL=prices.url,
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector_port}",
        )
        self.terminal = self.enter_context(terminal)

    def types(self, line):
        """Returns what the line printed, or a server's address."""
        if "3fa9" in line and "3fa9" not in self.words:
            self.words["3fa9"] = self._failed_run()
        words = "|".join(map(re.escape, sorted(self.words, key=len, reverse=True)))
        line = re.sub(r"\[(--[^]]*)\]", r"\1", line)
        line = re.sub(rf"(?<!\S)({words})(?!\S)", lambda it: self.words[it[0]], line)
        if SERVERS.match(line):
            return self.terminal.serve(line)
        printed = self.terminal.run(line)
        if written := re.search(r"(?:--out|--export|>) (\S+)", line):
            # Tune writes a client's settings only if some beat its defaults.
            assert f"{written[1]} was not written" in printed or (self.home / written[1]).stat().st_size, line
        else:
            assert printed.strip(), line
        return printed

    def _failed_run(self):
        self.anthropic.script(Fault.BROKEN_STREAM)
        self.terminal.run("ctxlab rerun sample-chat --turn 3", exits=[1])
        return json.loads(self.terminal.run("ctxlab runs --json"))[0]["id"][:4]
