"""A tiny embedder and reranker that know a few synonyms, as ONNX files and at a loopback endpoint."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from ctxlab.model import Block
from tests.replay.scripts import Script

TOPICS = [("refund", "reimburse", "repay"), ("parcel", "delivery", "postage"), ("password", "login")]
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *(word for topic in TOPICS for word in topic)]
TABLE = np.array([[word in topic for topic in TOPICS] for word in VOCABULARY], np.float32)
GRAPHS = {
    "embedder": """(int64[1, n] input_ids, int64[1, n] attention_mask) => (float[1, n, 3] states) {
        states = Gather(table, input_ids)
    }""",
    "reranker": """(int64[1, n] input_ids, int64[1, n] token_type_ids) => (float[1, 1] logits) {
        states = Gather(table, input_ids)
        in_text = Cast<to = 1>(token_type_ids)
        one = Constant<value = float {1}>()
        in_query = Sub(one, in_text)
        text = MatMul(in_text, states)
        query = MatMul(in_query, states)
        logits = Einsum<equation = "abc,abc->ab">(text, query)
    }""",
}
QUESTION, WANTED = "Can I get a refund?", "We reimburse within five days."
CHUNKS = ["Can I get free postage?", WANTED, "Reset your password here."]
"""BM25 prefers the first, which shares words with the question."""


def support_script():
    return Script().given(*(Block("chunk", it, tokens=100) for it in CHUNKS)).user(QUESTION).say()


def support_session():
    return support_script().session()


def write_model(folder, kind="embedder", **settings):
    """Writes a model as a hub lays it out. `settings` are further JSON files, by path."""
    import onnx

    graph = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> tiny {GRAPHS[kind]}')
    graph.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    (folder / "onnx").mkdir(parents=True)
    onnx.save(graph, folder / "onnx/model.onnx")
    vocabulary = {word: number for number, word in enumerate(VOCABULARY)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    config = {"architectures": ["TinyForSequenceClassification" if kind == "reranker" else "TinyModel"]}
    for name, content in {"tokenizer.json": tokenizer, "config.json": config, **settings}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder


def vector(text):
    words = re.findall(r"\w+", text.lower())
    return [float(sum(word in topic for word in words)) for topic in TOPICS]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        if self.path.endswith("/rerank"):
            scores = [float(np.dot(vector(body["query"]), vector(it))) for it in body["documents"]]
            rows = {"results": [{"index": at, "relevance_score": it} for at, it in enumerate(scores)][::-1]}
        else:
            rows = {"data": [{"index": at, "embedding": vector(it)} for at, it in enumerate(body["input"])]}
        status, answer = self.server.answers.get(len(self.server.requests), (200, rows))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Yields a server with its `url` and `requests`. `answers` replaces the answer to the nth request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.requests, server.answers = f"http://127.0.0.1:{server.server_port}/v1", [], {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
