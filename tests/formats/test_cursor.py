from tests.formats.reading import kinds, outputs, session_of, windows


def say(role, *parts):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "message": {"content": content}}


def exchange(question, answer):
    return [say("user", question), say("assistant", answer), {"type": "turn_ended", "status": "success"}]


def keys(log):
    return [turn.call_key for turn in session_of(log).main.turns]


def test_nested_text_and_tool_calls_are_read_and_sizes_are_estimated():
    call = {"type": "tool_use", "name": "Shell", "input": {"command": "ls"}}
    session = session_of([say("user", "Boats?"), say("assistant", "Looking", call), say("assistant", "Two")])
    assert (session.format, session.estimated) == ("cursor", True)
    assert outputs(session.main) == [["Looking", '{"command":"ls"}'], ["Two"]]


def test_only_the_query_is_the_persons():
    asked = "<timestamp>Monday</timestamp>\n<user_query>\nBoats?\n</user_query>"
    main = session_of([say("user", "<rules>Be brief</rules>"), *exchange(asked, "Two")]).main
    assert (kinds(main), windows(main)[0][-1]) == (["injected", "injected", "user"], "Boats?")


def test_a_transcript_rewritten_after_a_rewind_is_a_branch():
    before, after = ([*exchange("a", "A"), *exchange(*last)] for last in (("b", "B"), ("longer", "C")))
    for copies in ((before, after), (after, before)):
        main = session_of(*copies).main
        assert (windows(main)[2], main.abandoned()) == (["a", "A", "longer"], {2})


def test_repeated_exchanges_are_distinct_calls_and_a_fragment_adds_none():
    whole = [*exchange("a", "A"), *exchange("go on", "Done"), *exchange("go on", "Done")]
    assert len(set(keys(whole))) == 3
    assert all(set(keys(whole[start:])) <= set(keys(whole)) for start in range(1, len(whole) - 1))
