"""Captured calls have the same threads and compactions through a manager as on import."""

import msgspec

from ctxlab.formats.capture.containers import CapturedExchange
from ctxlab.formats.report import Report
from ctxlab.integrations.recordings.resuming import resume_manager
from ctxlab.model import Session
from ctxlab.runtime.call import call_of
from ctxlab.runtime.threads import sort_calls
from ctxlab.wire.protocols import protocol_of, reply_in, whole
from tests.formats.reading import read_file, split
from tests.runtime.test_manager import manager_of
from tests.runtime.test_tracker import outline


def answered(source):
    for _, exchange in source.records(CapturedExchange, Report()):
        body, response = msgspec.json.decode(exchange.request), whole(exchange.response)
        request = protocol_of(body, response).request(body)
        if reply := reply_in(response, request):
            yield request, reply


def test_captured_calls_through_a_manager(corpus, tmp_path):
    paths = sorted(path for path in (corpus / "api-captures").rglob("*") if path.is_file())
    sources = [(path, source) for path in paths for source in split(path.read_bytes(), Report())[1]]
    edited = total = 0
    for number, (path, source) in enumerate(sources):
        calls = list(answered(source))
        expected = Session("", threads=sort_calls(call_of(request, reply, b"0") for request, reply in calls))
        for settings in ([], ["cap_tool_output.tokens=30", "apply_to=all"]):
            manager = manager_of(*settings, log=(log := tmp_path / f"{number}-{len(settings)}"))
            for request, reply in calls:
                pending = manager.prepare(request)
                assert settings or pending.params is request.body, path
                edited, total = edited + (pending.params is not request.body), total + bool(settings)
                manager.commit(pending, reply)
            assert outline(read_file(log)[0][0]) == outline(expected), path
            resume_manager(log, manager.policy)
    print(f"{len(sources)} captures, {total} calls, {edited} edited")
    assert edited
