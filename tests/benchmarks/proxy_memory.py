"""The proxy's memory over 10,000 calls, 50 conversations at a time."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.benchmarks.logs import show
from tests.browser.driving import free_port
from tests.live.server import Server
from tests.proxy.agent import CLEARS, Agent, read_next

ROUNDS, CONVERSATIONS, STEPS = 20, 50, 10
SHOWN_ROUNDS = (2, 5, 10, 15, 20)


def resident_megabytes(options):
    """After each round of new conversations."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home, Server(answer=read_next) as server:
        command = [sys.executable, "-m", "ctxlab", "proxy", "--port", str(port), "--upstream", server.url]
        with (
            subprocess.Popen([*command, *options], env={"HOME": home}, stderr=subprocess.PIPE) as proxy,
            ThreadPoolExecutor(CONVERSATIONS) as pool,
        ):
            try:
                proxy.stderr.readline()
                for number in range(ROUNDS):
                    agents = (
                        Agent(server, f"http://127.0.0.1:{port}", f"task{number}-{at}")
                        for at in range(CONVERSATIONS)
                    )
                    list(pool.map(lambda agent: agent.run(STEPS), agents))
                    server.requests.clear()
                    yield psutil.Process(proxy.pid).memory_info().rss / 1e6
            finally:
                proxy.terminate()


def main():
    modes = {"recording": [], "clearing old results": [f"--set={setting}" for setting in CLEARS]}
    sizes = {mode: list(resident_megabytes(options)) for mode, options in modes.items()}
    show(
        "Resident memory, by calls so far",
        ["proxy", *(f"{number * CONVERSATIONS * STEPS:,}" for number in SHOWN_ROUNDS)],
        ([mode, *(f"{sizes[mode][number - 1]:.0f} MB" for number in SHOWN_ROUNDS)] for mode in modes),
    )


if __name__ == "__main__":
    main()
