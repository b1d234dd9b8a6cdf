import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxlab
from ctxlab.memory.learner import CURATOR, REFLECTOR, episodes
from ctxlab.memory.playbook import Add, Bullet, MarkBullet, Remove, Update
from ctxlab.paths import sample_logs
from tests.formats.reading import read_file
from tests.integrations.test_context import MODEL

ADVICE = [
    "Run the tests before committing.",
    "Quote paths that hold spaces.",
    "Page through long listings.",
    "Ask which currency is meant.",
]


def actions(changes):
    return [change.action for change in changes]


def filled(budget=2_000):
    playbook = ctxlab.Playbook(budget)
    playbook.apply(map(Add, ADVICE[:3]))
    return playbook


def test_edits_touch_only_their_bullets():
    playbook = filled()
    edits = [
        MarkBullet(1, "helpful"),
        Update(1, "Run\nthe linter."),
        Remove(3),
        {"op": "add", "text": ADVICE[3]},
    ]
    assert actions(playbook.apply(edits)) == ["marked", "updated", "removed", "added"]
    assert playbook.bullets == (
        Bullet(1, "Run the linter.", helpful=1),
        Bullet(2, ADVICE[1]),
        Bullet(4, ADVICE[3]),
    )
    assert "- [1] Run the linter. (helpful 1, harmful 0)" in playbook.text


def test_senseless_edits_are_refused():
    playbook = filled()
    edits = [
        Remove(9),
        Add(" "),
        Add("word " * 5_000),
        {"op": "rewrite"},
        {"op": "mark", "id": 1, "verdict": "id"},
        7,
    ]
    assert actions(playbook.apply(edits)) == ["refused"] * 6
    assert playbook.bullets == filled().bullets


def test_duplicates_merge_and_opposites_do_not():
    playbook = filled()
    edits = [
        *(
            MarkBullet(1, "helpful"),
            MarkBullet(2, "harmful"),
            Add("Before committing, run tests."),
            Update(2, ADVICE[0]),
        ),
        *(Add("Do not run the tests before committing."), Add("Run the tests after committing.")),
    ]
    assert actions(playbook.apply(edits))[2:] == ["merged", "merged", "added", "added"]
    assert playbook.bullets[0] == Bullet(1, ADVICE[0], helpful=1, harmful=1) and len(playbook.bullets) == 4


def test_the_most_harmful_is_pruned_first():
    playbook = filled(filled().tokens + 3)
    changes = playbook.apply([MarkBullet(2, "harmful"), Add(ADVICE[3])])
    assert (changes[-1].action, changes[-1].bullet.id) == ("pruned", 2)
    assert [bullet.id for bullet in playbook.bullets] == [1, 3, 4]


ids, texts = st.integers(0, 6), st.sampled_from([*ADVICE, "", "é\ud800", "long " * 30])
edit = st.one_of(
    st.builds(Add, texts, texts),
    st.builds(Update, ids, texts),
    st.builds(Remove, ids),
    st.builds(MarkBullet, ids, st.sampled_from(["helpful", "harmful"])),
)


@settings(max_examples=50)
@given(st.lists(edit, max_size=15), st.integers(1, 90))
def test_it_keeps_to_its_budget_without_duplicates(edits, budget):
    playbook = ctxlab.Playbook(budget, MODEL)
    for change in edits:
        playbook.apply([change])
        assert playbook.tokens <= budget
        assert len({bullet.text for bullet in playbook.bullets}) == len(playbook.bullets)


def test_the_file(tmp_path):
    playbook, path = filled(), tmp_path / "playbook.json"
    playbook.apply([MarkBullet(1, "harmful"), Remove(3)])
    playbook.save(path)
    loaded = ctxlab.Playbook.load(path)
    assert loaded.bullets == playbook.bullets
    assert loaded.apply([Add(ADVICE[3])])[0].bullet.id == 4
    stored = json.loads(path.read_text())
    for change in ({"version": 2}, {"bullets": [{}]}, {"bullets": stored["bullets"] * 2}, {"type": "other"}):
        path.write_text(json.dumps(stored | change))
        with pytest.raises(ctxlab.CtxlabError):
            ctxlab.Playbook.load(path)


REFLECTION = (
    'Well {so}:\n```json\n{"lessons": ["Prices were in euros."], "helpful": [1, "1"], "harmful": [3]}\n```'
)
CURATION = json.dumps(
    {"edits": [{"op": "add", "section": "Money", "text": ADVICE[3]}, {"op": "remove", "id": 9}]}
)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_three_roles(server, client, is_async):
    server.script("It costs 5 dollars [1].", REFLECTION, CURATION)
    playbook = filled()

    async def learn():
        async with server.async_client() as client:
            learner = ctxlab.Learner(playbook, client, model=MODEL)
            return await learner.alearn(await learner.agenerate("Price?"), "Wrong: euros.")

    learner = ctxlab.Learner(playbook, client, model=MODEL)
    growth = asyncio.run(learn()) if is_async else learner.learn(learner.generate("Price?"), "Wrong: euros.")
    assert actions(growth.changes) == ["marked", "marked", "added", "refused"]
    assert [(bullet.helpful, bullet.harmful) for bullet in growth.bullets] == [(1, 0), (0, 0), (0, 1), (0, 0)]
    assert growth.usage.prompt == sum(map(server.count, server.bodies[1:]))
    generator, reflector, curator = map(json.dumps, server.bodies)
    assert (
        ADVICE[0] in generator and "5 dollars" in reflector and "Wrong" in reflector and "in euros" in curator
    )


@pytest.mark.parametrize(
    ("answers", "role"), [(["No."], "reflector"), (['{"lessons": ["a"]}', "{"], "curator")]
)
def test_an_unusable_answer_is_reported(answers, role):
    answers = iter(answers)
    growth = ctxlab.Learner(filled(), lambda params: next(answers), model=MODEL).learn("An attempt.")
    assert role in growth.problem and growth.bullets == filled().bullets


def test_it_learns_from_a_session_until_the_caller_stops_it():
    (session,), _ = read_file(next(path for path in sample_logs() if "support" in path.name))
    playbook, asked = ctxlab.Playbook(), []

    def capped(params):
        if len(asked) == 5:
            raise ctxlab.CtxlabError("The cap is reached.")
        asked.append(params["system"])
        edits = [{"op": "add", "text": ADVICE[len(asked) // 2]}]
        return json.dumps({"lessons": ["A lesson."], "helpful": [1], "edits": edits})

    steps = ctxlab.Learner(playbook, capped, model=MODEL).learn_from(session, turns_per_step=4)
    first = next(steps)
    assert asked == [REFLECTOR, CURATOR] and first.turns == (1, 2, 3, 4)
    second = next(steps)
    assert (len(first.bullets), len(second.bullets)) == (1, 2) and first.tokens < second.tokens
    with pytest.raises(ctxlab.CtxlabError, match="cap"):
        next(steps)
    assert playbook.bullets == second.bullets
    assert all("<user>" in transcript for _, transcript in episodes(session.main, 1))


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ctxlab.Playbook(budget=77).save("~/playbook.json")
    assert [path.name for path in tmp_path.iterdir()] == ["playbook.json"]
    assert ctxlab.Playbook.load("~/playbook.json").budget == 77
