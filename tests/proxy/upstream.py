"""An upstream on 127.0.0.1 that keeps each request's bytes, and answers with those that a test gives."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class RawUpstream(ThreadingHTTPServer):
    """`answer` takes a `Seen`, and returns a status, headers and an iterable of chunks."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.seen = f"http://127.0.0.1:{self.server_port}", []
        self.answer = lambda seen: (200, {}, [b"{}"])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        seen = Seen(
            self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body
        )
        self.server.seen.append(seen)
        status, headers, chunks = self.server.answer(seen)
        self.send_response(status)
        has_body = self.command != "HEAD" and status not in (204, 304)
        for name, value in (headers | {"transfer-encoding": "chunked"} if has_body else headers).items():
            self.send_header(name, value)
        self.end_headers()
        if not has_body:
            return
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_PUT = do_DELETE = do_POST
