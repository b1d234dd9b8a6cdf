"""The scripted model, on a free port of this process, as it answers the frameworks' task."""

import shutil
import threading
import weakref
from pathlib import Path
from tempfile import mkdtemp

from tests.clients import model
from tests.clients.wire import Reply, read_requests
from tests.frameworks.task import AUDITOR_INSTRUCTIONS, AUDITOR_SCRIPT, DELEGATING_SCRIPT, SCRIPT

OPENAI_MODEL = "gpt-5.1"
GEMINI_MODEL = "gemini-2.5-pro"
SUMMARY = "Every disputed charge so far followed the tariff."


class Model(model.Model):
    """Speaks Messages, Responses, Chat Completions and Gemini, and refuses what their providers would."""

    request_queue_size = 64

    def __init__(self, answers=None):
        folder = mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        super().__init__(answers or _Answers(), {}, Path(folder, "requests.jsonl"), is_strict=True, port=0)
        self.RequestHandlerClass = _ClosingHandler
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def requests(self):
        """Every `Request` so far. One that broke a rule has a `refusal`."""
        return read_requests(self._saved)

    @property
    def calls(self):
        """The requests that were answered and billed."""
        return [request for request in self.requests if request.bill]


class _ClosingHandler(model._Handler):
    """Closes each connection. An async client would otherwise keep it open past the end of its event loop."""

    protocol_version = "HTTP/1.0"


class _Answers:
    """Answers from the request alone, so conversations may interleave, restart or lose old history."""

    def role(self, request):
        if AUDITOR_INSTRUCTIONS in request.text("system"):
            return "subagent"
        return "main" if request.text("tools") else "summariser"

    def unscripted(self, request):
        if request.role == "summariser":
            return Reply(SUMMARY)
        script = DELEGATING_SCRIPT if "ask_auditor" in request.text("tools") else SCRIPT
        cues = list(_cues(AUDITOR_SCRIPT if request.role == "subagent" else script))
        texts = [part.text for part in reversed(request.parts) if part.component == "rest"]
        return next((reply for text in texts for cue, reply in cues if cue in text), Reply("I am lost."))


def _cues(script):
    """Each reply with the text that prompts it: the user's message, or an argument of the call before."""
    for cue, replies in script.items():
        for reply in replies:
            yield cue, reply
            for call in reply.calls:
                (cue,) = call.arguments.values()
