"""A shell in which the manual's commands are typed."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

PATIENCE_SECONDS = 900


class Terminal(ExitStack):
    """Runs lines in `folder`. A server runs on until the terminal closes, as if in another window."""

    def __init__(self, folder, **variables):
        super().__init__()
        self.folder, self.variables = folder, {name: str(value) for name, value in variables.items()}

    def run(self, line, exits=(0,)):
        """Returns all that the line printed."""
        process, printed = self._start(line)
        assert process.wait(PATIENCE_SECONDS) in exits, f"{line}\n{printed()}"
        assert "Traceback" not in printed(), f"{line}\n{printed()}"
        return printed()

    def serve(self, line):
        """Returns the server's address, once it has printed it. Ctrl+C must end it without a traceback."""
        process, printed = self._start(line)

        def address():
            assert process.poll() is None, f"{line}\n{printed()}"
            return re.search(r"(http|tcp)://127\.0\.0\.1:\d+", printed())

        def interrupt():
            os.killpg(process.pid, signal.SIGINT)
            process.wait(PATIENCE_SECONDS)
            assert "Traceback" not in printed(), f"{line}\n{printed()}"

        while not address():
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        self.callback(interrupt)
        return address()[0]

    def _start(self, line):
        keyboard, stdin = pytest.importorskip("pty").openpty()
        os.write(keyboard, b"y\n")  # for a command that asks before it calls a model
        output = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            ["bash", "-c", line],
            cwd=self.folder,
            env=os.environ | self.variables,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        os.close(stdin)
        self.callback(os.close, keyboard)
        self.callback(_kill, process)
        return process, lambda: Path(output.name).read_text(encoding="utf-8")


def _kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
