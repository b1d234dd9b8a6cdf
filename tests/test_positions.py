import random

import pytest

from ctxlab.assembler.assembler import Assembler
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import Step
from ctxlab.formats.builder import ThreadBuilder
from ctxlab.model import Block, position_between
from tests.formats.reading import session_of


@pytest.mark.parametrize("seed", range(5))
def test_there_is_always_room_between_two_positions(seed):
    chance, positions = random.Random(seed), [(0,), (1,), (5,)]
    for _ in range(300):
        at = chance.randrange(len(positions))
        positions.insert(at, position_between(positions[at - 1] if at else (), positions[at]))
    assert positions == sorted(set(positions))


@pytest.mark.parametrize("at", [0, 1, -1], ids=["at the start", "after one block", "before one block"])
def test_a_run_of_insertions_keeps_positions_short(at):
    positions = [(0,), (1,)]
    for _ in range(1000):
        positions.insert(at, position_between(positions[at - 1] if at else (), positions[at]))
    assert positions == sorted(set(positions))
    assert max(map(len, positions)) <= 2


def test_an_inserted_block_keeps_its_id_and_the_assembler_puts_it_in_place():
    system, tool, question = Block("system", "Be brief."), Block("tool_schema", "ls"), Block("user", "Why?")
    builder, assembler = ThreadBuilder(), Assembler(Policy())
    builder.restate([[system], [question]])
    builder.restate([[tool], [system], [Block("note", "Tea.")], [question]])
    for block in builder.blocks:
        assembler.add(block)
    assembler.assemble(Step())
    assert [block.id for block in builder.window()] == [2, 0, 3, 1]
    assert [entry.block for entry in assembler.window.entries] == builder.window()
    builder.turn([])
    built = [(block.id, block.text, block.position) for block in builder.build("main").window(1)]
    assert built == [(0, "ls", ()), (1, "Be brief.", ()), (2, "Tea.", ()), (3, "Why?", ())]


def test_a_native_log_orders_windows_by_position():
    lines = [
        {"ctxlab": 1, "type": "session", "id": "s"},
        {"type": "block", "id": 10, "kind": "system", "text": "first"},
        {"type": "block", "id": 11, "kind": "user", "text": "last"},
        {"type": "block", "id": 12, "kind": "note", "text": "second", "position": [10, 0]},
        {"type": "block", "id": 3, "kind": "note", "text": "third", "position": [10, 0]},
        {"type": "turn", "number": 1, "added": [10, 11, 12, 3]},
    ]
    session = session_of(lines)
    assert [block.text for block in session.main.window(1)] == ["first", "second", "third", "last"]
