"""A stand-in for LangSmith on a free port. It keeps the runs that the SDK sends, and lists them back."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LangSmithServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.runs = f"http://127.0.0.1:{self.server_port}", {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def selected(self, fields):
        """The runs, newest first, with only these fields of the newer API."""
        for run in reversed(self.runs.values()):
            ancestors = [part.partition("Z")[2] for part in run["dotted_order"].split(".")[:-1]]
            newer = {"parent_run_ids": ancestors, "metadata": run["extra"].get("metadata")}
            yield {key: value for key, value in (run | newer).items() if key.upper() in fields}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send({"version": "0.99.0"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "selects" in body:
            self._send({"items": list(self.server.selected(body["selects"]))})
        elif self.path.endswith("/query"):
            self._send({"runs": list(self.server.runs.values()), "cursors": {}})
        else:
            stated = {key: value for key, value in body.items() if value and key != "attachments"}
            self.server.runs.setdefault(body["id"], {}).update(stated)
            self._send({})

    do_PATCH = do_POST

    def _send(self, value):
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())
