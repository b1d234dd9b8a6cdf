"""A what-if's usage on one turn. In each case the simulator predicted 900 tokens read and 100 written."""

import pytest

from ctxlab.assembler.assembler import Assembly
from ctxlab.assembler.window import Edit, Reason, make_entry
from ctxlab.model import Block, Usage
from ctxlab.replay.billing import anchored
from ctxlab.replay.loop import SimulatedTurn

CUT = Edit("dropped", Reason("budget"), make_entry(Block("user")), None)


def usage(read, written):
    return Usage(cache_write=written, cache_read=read)


def simulated(read, written, edits=(), is_cold=False):
    return SimulatedTurn(Assembly(list(edits), read + written, {}, ()), usage(read, written), (), is_cold)


@pytest.mark.parametrize(
    ("under_policy", "logged", "same_setup", "expected"),
    [
        pytest.param(simulated(900, 100), (10, 990), True, (10, 990), id="no change gives the log"),
        pytest.param(simulated(500, 100), (900, 100), True, (500, 100), id="no error to correct"),
        pytest.param(simulated(500, 100), (50, 950), True, (50, 550), id="an unexplained break stays"),
        pytest.param(simulated(500, 100), (800, 200), True, (400, 200), id="a shortfall stays"),
        pytest.param(simulated(500, 100), (950, 50), True, (550, 50), id="an unexplained hit stays"),
        pytest.param(simulated(500, 100), (950, 50), False, (500, 100), id="but not on another model"),
        pytest.param(simulated(200, 400, [CUT]), (950, 50), True, (200, 400), id="nor after a cut"),
    ],
)
def test_the_simulators_error_carries_over(under_policy, logged, same_setup, expected):
    assert anchored(under_policy, simulated(900, 100), usage(*logged), 0, same_setup) == usage(*expected)


def test_an_expiry_that_the_policy_avoids_is_billed_as_simulated():
    expired = simulated(0, 1000, is_cold=True)
    assert anchored(simulated(900, 100), expired, Usage(input=1000), 0, False) == usage(900, 100)
