"""Every captured request is written back as it came, and under a policy differs by exactly its edits."""

from collections import Counter

import msgspec

from ctxlab.formats.capture.containers import CapturedExchange
from ctxlab.formats.report import Report
from ctxlab.wire.protocols import protocol_of, whole
from tests.formats.reading import split
from tests.wire.editing import check_request


def test_captured_requests_lose_nothing(corpus):
    counts = Counter()
    for path in sorted(path for path in (corpus / "api-captures").rglob("*") if path.is_file()):
        for source in split(path.read_bytes(), Report())[1]:
            for _, exchange in source.records(CapturedExchange, Report()):
                body = msgspec.json.decode(exchange.request)
                protocol = protocol_of(body, whole(exchange.response))
                counts += check_request(protocol, body) + Counter([protocol.name])
    print(dict(counts))
    assert all(counts[name] for name in ("anthropic", "openai-chat", "openai-responses"))
    assert all(counts[name] for name in ("removed", "rewritten", "added"))
