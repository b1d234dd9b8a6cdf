"""The sandbox's first process: brings up loopback, serves the model and runs the client's commands."""

import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

import msgspec

from tests.clients.model import Model
from tests.clients.programs import CLIENTS
from tests.clients.wire import Reply

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Plan(msgspec.Struct):
    client: str
    script: dict[str, list[Reply]]
    commands: list[list[str]]
    pause: float
    is_strict: bool


def bring_up_loopback():
    import fcntl  # not on Windows, where the tests still import this module before they skip

    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"Refusing to run a client with a network: {', '.join(interfaces)}.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main(path):
    bring_up_loopback()
    plan = msgspec.json.decode(path.read_bytes(), type=Plan)
    model = Model(
        CLIENTS[plan.client], plan.script, path.with_name("requests.jsonl"), plan.pause, plan.is_strict
    )
    threading.Thread(target=model.serve_forever, daemon=True).start()
    for command in plan.commands:
        if status := subprocess.run(command, cwd=path.with_name("project")).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
