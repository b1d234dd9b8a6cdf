from ctxlab.audit.jumps import largest_jumps
from tests.audit.scripting import Script


def jumps(script):
    return [(jump.turn, jump.tokens, jump.block.text) for jump in largest_jumps(script.thread())]


def test_the_three_largest_jumps_name_their_largest_block():
    script = Script(system=50_000).chat(10)
    for tokens in (2000, 9000, 1000, 4000):
        script.call("Read", {"path": "a.py"}, f"File of {tokens}.", tokens)
    assert jumps(script.say()) == [
        (13, 9020, "File of 9000."),
        (15, 4020, "File of 4000."),
        (12, 2020, "File of 2000."),
    ]


def test_a_first_turn_even_growth_and_a_large_summary_are_no_jumps():
    assert jumps(Script().chat(1)) == []
    assert jumps(Script().chat(10, 5000)) == []
    assert jumps(Script().chat(20).compact().user(tokens=500).say()) == []
