from tests.replay.scripts import Script, billed, replayed, session_of


def test_a_logged_summarisers_prompt_shrinks_with_the_window_that_it_read():
    script = Script().user().calls(4, tokens=10_000).say()
    script.summarise(script.messages(), [], model=script.model)
    threads = script.compacted().user().say().threads("main", sized=True)
    replay = replayed(session_of(*map(billed, threads)), "cap_tool_output.tokens=1000")
    was, now = (
        it.totals.prompt_tokens - it.threads[0].totals.prompt_tokens
        for it in (replay.baseline, replay.result)
    )
    assert was > 42_000 and 6_000 < now < 7_000
    assert replay.result.totals.peak_prompt_tokens == replay.result.threads[0].totals.peak_prompt_tokens < now
