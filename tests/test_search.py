import json
import random

import pytest

from ctxlab.location import Location
from ctxlab.search import Search
from ctxlab.store import Store
from ctxlab.store.search import find_matches, read_hits
from tests.formats.claude_logs import Log, agent, use
from tests.importer.stored import upload

FOUND = [
    ("don't", "I don’t know", "don’t"),
    ("“so”", 'he said "so".', '"so"'),
    ("two words", "two\r\n\t words", "two\r\n\t words"),
    ("two\nwords", "TWO\u00a0WORDS", "TWO\u00a0WORDS"),
    ('say("a b")', json.dumps('say("a\nb")'), r"say(\"a\nb\")"),
    ('say("a")', json.dumps(json.dumps('say("a")')), r"say(\\\"a\\\")"),
    ("ÜBER 😀", json.dumps("über 😀"), r"\u00fcber \ud83d\ude00"),
    ("a<b && c/d", r"a\u003cb \u0026\u0026 c\/d", r"a\u003cb \u0026\u0026 c\/d"),
    (r"C:\new", json.dumps(r"C:\new"), r"C:\\new"),
    ("100% .*[(", "is 100% .*[( so", "100% .*[("),
]
NOT_FOUND = [("a.c", "abc"), ("a b", "ab"), ("it's", 'it"s'), (" ", "a b"), ("", "a"), ("a_c", "abc")]


@pytest.fixture(scope="module")
def store():
    logs = [Log(str(number)) for number in range(len(FOUND + NOT_FOUND))]
    for log, (_, text, *_) in zip(logs, FOUND + NOT_FOUND, strict=True):
        log.user(text)
        log.reply(100, "…")
    upload(store := Store(), *logs)
    return store


@pytest.mark.parametrize(("typed", "text", "match"), FOUND)
def test_text_is_found_as_a_person_types_it(store, typed, text, match):
    assert [text[start:end] for start, end in Search(typed).spans(text)] == [match]
    assert str(FOUND.index((typed, text, match))) in find_matches(store, Search(typed))


@pytest.mark.parametrize(("typed", "text"), NOT_FOUND)
def test_other_text_is_not_found(store, typed, text):
    assert Search(typed).first(text) is None
    assert str(len(FOUND) + NOT_FOUND.index((typed, text))) not in find_matches(store, Search(typed))


def test_any_part_of_a_text_is_found_in_it_and_in_its_json(store):
    chance = random.Random(3)
    for _ in range(150):
        text = "".join(chance.choices("anrtu0 \n\t\\\"'’é😀ß</[$-_", k=30))
        typed = text[chance.randrange(10) : chance.randrange(15, 30)]
        search = Search(typed)
        with store.database.reading() as connection:
            for form in (text, json.dumps(text), json.dumps(text, ensure_ascii=False)):
                query = "SELECT regexp_matches(?, ?, 'i')"
                assert search.first(form), (typed, form)
                assert connection.execute(query, [form, search.pattern]).fetchone()[0], (typed, form)


@pytest.mark.parametrize("typed", ["\\" * 3000, "it's “é” " * 200, "\0", "\ud83d"], ids=range(4))
def test_odd_and_long_queries_find_nothing_and_do_not_fail(store, typed):
    assert find_matches(store, Search(typed)) == {}


def test_a_snippet_is_the_text_around_the_first_match():
    text = "a" * 200 + " the\nneedle " + "b" * 200
    assert Search("the needle").snippet(text) == "…" + "a" * 79 + " the\nneedle " + "b" * 79 + "…"


def test_a_hit_names_its_thread_block_and_call():
    log, helper = Log().talk(100), agent("x")
    helper.user("look")
    helper.reply(50, use("a", file_path="notes.md"))
    helper.result("a", "a needle")
    helper.reply(80, "done")
    upload(store := Store(), log, helper)
    search = Search("NEEDLE")
    [hit] = read_hits(store, "s1", find_matches(store, search)["s1"], search)
    block = next(block for block in store.load("s1").threads[1].blocks if block.text == "a needle")
    assert hit.location == Location("s1", "x", None, block.id, "NEEDLE")
    assert "notes.md" in hit.call.text
