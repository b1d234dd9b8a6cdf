import json

RULE = "NEVER book anything"


def test_an_instruction_is_followed_until_it_is_dropped(run):
    found = json.loads(run("trace", "sample-chat", RULE, "--json")[1])
    (stay,), (absence,) = found["stays"], found["absences"]
    assert (stay["kind"], stay["left"], absence["first"]) == ("user", 39, 39)
    assert "non-refundable" in stay["excerpt"] and not absence["unknown_summary"]
    code, out, _ = run("trace", "sample-chat", RULE)
    assert code == 0
    assert f"turns 39 to {absence['last']}\n" in out and "Dropped by the agent" in out


def test_a_policy_changes_where_it_leaves(run):
    assert "never left" in run("trace", "sample-chat", RULE, "--policy", "unmanaged")[1]
    out = run("trace", "sample-chat", RULE, "--set", "compaction.threshold=3k")[1]
    assert "unless a summary whose text is not known kept it" in out and "by the policy" in out


def test_a_text_that_lives_on_in_a_copy_is_not_said_never_to_have_left(run):
    out = run("trace", "sample-chat", "ferry")[1]
    assert "every later window still held a copy" in out and "Dropped by the agent" in out
    assert "that block stayed to the end. Some later copies left." in run("trace", "sample-chat", "the")[1]


def test_a_policy_that_would_break_the_agent_is_warned_of(run):
    assert "would not have been loaded" in run("trace", "sample-chat", RULE, "--set", "budget.total=300")[2]


def test_text_that_is_absent_or_empty(run):
    code, out, _ = run("trace", "sample-chat", "no such words {first}")
    assert (code, out) == (0, "No window of this thread held that text. Try fewer words.\n")
    code, _, error = run("trace", "sample-chat", " ")
    assert code == 1 and "Give some text" in error


def test_it_points_to_the_thread_that_has_the_text(run):
    found = json.loads(run("trace", "sample-research", "e", "--json")[1])
    other = next(place["thread"] for place in found["threads"] if place["thread"] != found["thread"])
    assert f"--thread {other}" in run("trace", "sample-research", "e")[1]
    assert json.loads(run("trace", "sample-research", "e", "--thread", other, "--json")[1])["thread"] == other
