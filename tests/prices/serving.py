"""A loopback server with a price table of our own."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def table(model="claude-opus-4-9", **changes):
    entry = {"id": model, "match": {"equals": model}, "context_window": 2_000_000}
    entry |= {"prices": {"input_mtok": 7, "output_mtok": 70}} | changes
    maker = {"id": "anthropic", "name": "Anthropic", "api_pattern": "", "model_match": {"contains": "claude"}}
    return json.dumps({"units": {}, "providers": [maker | {"models": [entry]}]}).encode()


@contextmanager
def price_server():
    """Answers with its `status` and `body`, and lists the paths `asked` for."""
    state = SimpleNamespace(status=200, body=table(), asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/prices"
        try:
            yield state
        finally:
            server.shutdown()
