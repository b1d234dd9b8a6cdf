from pathlib import Path

import pytest

from ctxlab.formats import registry
from ctxlab.formats.registry import readers
from ctxlab.formats.report import UnreadableError
from tests.formats.reading import read, session_of, windows

MANUAL = Path(__file__).parents[2] / "docs" / "formats.md"
QUIZ = [{"question": "a", "answer": "A"}, {"question": "b", "answer": "B"}]


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    """The manual's example, installed as a package."""
    example = MANUAL.read_text(encoding="utf-8").partition("```python")[2].partition("```")[0]
    (tmp_path / "quiz_reader.py").write_text(example)
    (info := tmp_path / "quiz_reader-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: quiz-reader\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ctxlab.readers]\nquiz = quiz_reader:Quiz\n")
    monkeypatch.syspath_prepend(tmp_path)
    readers.cache_clear()
    yield
    readers.cache_clear()


def test_a_package_adds_a_reader_through_the_entry_point(installed_plugin):
    session = session_of(QUIZ)
    assert (session.format, windows(session.main)) == ("quiz", [["a"], ["a", "A", "b"]])


def test_without_the_package_the_log_is_refused():
    with pytest.raises(UnreadableError, match="not a log format"):
        read(QUIZ)


def test_recognition_stops_reading_at_a_size_and_loses_no_record(monkeypatch):
    monkeypatch.setattr(registry, "HEAD_BYTES", 100)
    chat = [{"role": "user", "content": "a" * 200}, {"role": "assistant", "content": "A"}]
    assert windows(session_of(chat).main) == [["a" * 200]]
    with pytest.raises(UnreadableError, match="not a log format"):
        read([{"filler": "a" * 200}, *chat])
