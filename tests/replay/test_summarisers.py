from tests.replay.scripts import Script, billed, replayed, session_of


def test_a_logged_summarisers_prompt_shrinks_with_the_window_that_it_read():
    script = Script().user().calls(4, tokens=10_000).say()
    script.summarise(script.messages(), [], model=script.model)
    threads = script.compacted().user().say().threads("main", sized=True)
    replay = replayed(session_of(*map(billed, threads)), "cap_tool_output.tokens=1000")
    assert replay.baseline.totals.peak_prompt_tokens > 42_000
    assert 6_000 < replay.result.totals.peak_prompt_tokens < 7_000
    main = replay.result.threads[0].totals.prompt_tokens
    assert replay.result.totals.prompt_tokens == main + replay.result.totals.peak_prompt_tokens
