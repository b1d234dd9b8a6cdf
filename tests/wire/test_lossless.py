"""A request is written back as it came, and an edit changes only what it names."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.model import Block
from ctxlab.wire.protocols import ANTHROPIC, PROTOCOLS, RESPONSES
from ctxlab.wire.tools import tools_in
from ctxlab.wire.writing import write
from tests.wire.editing import POLICIES, check_edits, check_request, edited, under_policy
from tests.wire.generated import PNG, generated_request

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.name)


@every_protocol
def test_generated_requests_differ_by_exactly_a_policys_edits(protocol):
    counts = Counter()
    for seed in range(40):
        counts += check_request(protocol, generated_request(protocol, seed))
    print(protocol.name, dict(counts))
    assert all(counts[name] for name in ("removed", "rewritten", "added"))


@every_protocol
def test_a_callers_own_mistakes_are_not_repaired(protocol):
    for seed in range(20):
        body = generated_request(protocol, seed)
        history = body[protocol.history]
        history += random.Random(seed).choices(history, k=2)
        assert under_policy(protocol.request(body), Policy())[0].params is body


@every_protocol
def test_rewriting_a_text_changes_that_text_alone(protocol):
    rewritten = 0
    for seed in range(100):
        body = generated_request(protocol, seed)
        request = protocol.request(body)
        texts = [block.text for block in request.blocks if block.kind != "thinking"]
        text = random.Random(seed).choice([text for text in texts if text.startswith("text")])
        written = edited(request, lambda block, old=text: replace(block, text=block.text.replace(old, "new")))
        assert json.dumps(written.params) == json.dumps(body).replace(json.dumps(text), '"new"')
        rewritten += written.params != body
    assert rewritten == 100


@every_protocol
def test_removing_any_blocks_removes_no_others_unless_it_says_so(protocol):
    for seed in range(150):
        request, chance = protocol.request(generated_request(protocol, seed)), random.Random(seed)
        kept = {number for number in range(len(request.blocks)) if chance.random() < 0.75}
        written = edited(request, lambda block, kept=kept: block if block.id in kept else None)
        check_edits(written, dict(enumerate(request.parts)))
        editable = {number for number in kept if request.parts[number].path is not None}
        assert written.notes or {block.id for block in written.blocks} == editable


@pytest.mark.parametrize(
    "body",
    [
        {"input": [], "generate": False},
        {"input": "One string."},
        {"previous_response_id": "resp_1", "input": [{"type": "function_call_output", "call_id": "c"}]},
        {"input": [{"role": "user", "content": "Go."}, {"type": "compaction_trigger"}]},
    ],
)
def test_requests_without_a_whole_history_are_not_completed(body):
    request = RESPONSES.request({"model": "gpt-5.5"} | body)
    assert under_policy(request, POLICIES["recommended"])[0].params is request.body


def test_the_judge_notices_a_lost_field():
    request = ANTHROPIC.request(generated_request(ANTHROPIC, 3) | {"metadata": {}})
    written = edited(request, lambda block: replace(block, text="new") if block.kind == "user" else block)
    parts = dict(enumerate(request.parts))
    assert check_edits(written, parts)["rewritten"]
    del written.params["metadata"]
    with pytest.raises(AssertionError):
        check_edits(written, parts)


@every_protocol
def test_blocks_that_no_request_holds_are_written_anew(protocol):
    schema = {"name": "read", "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}}}
    blocks = [
        Block("tool_schema", json.dumps(schema), tool="read"),
        Block("system", "Be brief."),
        Block("user", "Go."),
        Block("assistant", "Reading."),
        Block("tool_call", '{"path":"a"}', tool="read", call_id="c1"),
        Block("tool_result", "A picture.", call_id="c1", answers=4),
        Block("image", "[image/png]", media=f"data:image/png;base64,{PNG}", call_id="c1", answers=4),
    ]
    window = [replace(block, id=number) for number, block in enumerate(blocks)]
    written = write(protocol.request({"model": "some-model"}), window, {})
    tool, *read_back = protocol.request(written.params).blocks
    assert tools_in(json.loads(tool.text))[0].parameters == schema["input_schema"]
    assert [(block.kind, block.text, block.media) for block in read_back] == [
        (block.kind, block.text, block.media) for block in blocks[1:]
    ]
    assert [block.call_id for block in read_back[3:5]] == ["c1", "c1"]
    assert not written.notes
