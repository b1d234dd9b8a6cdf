"""Codex with a model whose tools it does not log, and whose output the shell tool cuts."""

from tests.clients.availability import require
from tests.clients.comparison import Comparison
from tests.clients.programs import CODEX
from tests.clients.sandbox import run_to_end
from tests.clients.wire import Call, Reply


def test_all_but_the_tools_is_read_as_it_was_sent(tmp_path):
    long_output = Call("exec_command", {"cmd": "seq 1 30000", "max_output_tokens": 90_000})
    script = {
        "main": [Reply("Counting.", [long_output]), Reply("Again.", [long_output]), Reply("Done.")],
        "summariser": [Reply("The berths were counted twice.")],
    }
    settings = {"model": "gpt-5.5", "service_tier": "flex", "model_auto_compact_token_limit": 30_000}
    compared = Comparison(
        run_to_end(require(CODEX), tmp_path, script, ["Count the berths."], settings=settings)
    )
    assert compared.our_bill() == compared.true_bill()
    assert compared.our_compactions() == compared.true_compactions() == 1
    for pair in compared.pairs():
        assert (pair.prompt, pair.turn.tier) == (pair.request.bill.prompt, pair.request.body["service_tier"])
        assert pair.missing_lines("tool_output") == pair.unsent_lines("tool_result") == []
        assert abs(pair.error("tool_output")) <= 0.10
        assert pair.tokens("tools") == 0 < pair.request.tokens("tools") <= pair.tokens("unlogged")
