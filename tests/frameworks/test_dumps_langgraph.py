"""What graphs of other shapes leave in a real `SqliteSaver`."""

import pickle
import sqlite3
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Overwrite

from tests.formats.reading import causes, read, session_of, windows

CONFIG = {"configurable": {"thread_id": "1"}}


class DeltaState(TypedDict):
    messages: Annotated[
        list,
        DeltaChannel(
            lambda state, updates: [state := add_messages(state, update) for update in updates][-1],
            snapshot_frequency=4,
        ),
    ]


class Chat:
    """A graph whose model notes each history that it is shown."""

    def __init__(self, *before, state=MessagesState, channel="messages", is_nested=False, serde=None):
        self.seen, self.channel = [], channel
        self.database = sqlite3.connect(":memory:", check_same_thread=False)
        graph = _in_sequence(state, [*before, self._model])
        if is_nested:
            graph = _in_sequence(state, [graph.compile()])
        self.graph = graph.compile(SqliteSaver(self.database, serde=serde))

    def _model(self, state):
        self.seen.append([message.text for message in state[self.channel]])
        usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
        return {self.channel: [AIMessage(f"reply {len(self.seen)}", usage_metadata=usage)]}

    def say(self, *texts, config=CONFIG):
        """Returns the database's bytes."""
        for text in texts:
            self.graph.invoke({self.channel: [("user", text)]}, config)
        return self.database.serialize()


def _in_sequence(state, nodes):
    graph = StateGraph(state).add_sequence([(f"node{at}", node) for at, node in enumerate(nodes)])
    return graph.add_edge(START, "node0")


def trim(state):
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-3]]}


def overwrite(state):
    return {"messages": Overwrite(state["messages"][-3:])}


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
@pytest.mark.parametrize("edit", [trim, overwrite])
def test_a_trimmed_history_is_the_agents_own_truncation(state, edit):
    chat = Chat(edit, state=state)
    (thread,) = session_of(chat.say(*"abcde")).threads
    assert windows(thread) == chat.seen
    assert causes(thread) == [[], [], *[["truncation"]] * 3]


def test_a_subgraph_that_shares_the_history_is_one_thread_and_is_billed_once():
    chat = Chat(is_nested=True)
    (thread,) = session_of(chat.say(*"abc")).threads
    assert (windows(thread), causes(thread)) == (chat.seen, [[]] * 3)


def test_messages_in_a_channel_of_another_name():
    chat = Chat(state=TypedDict("State", {"log": Annotated[list, add_messages]}), channel="log")
    assert windows(session_of(chat.say(*"ab")).main) == chat.seen


def test_a_run_from_an_earlier_checkpoint_is_a_rewind():
    chat = Chat()
    chat.say("a")
    earlier = chat.graph.get_state(CONFIG).config
    chat.say("b")
    main = session_of(chat.say("c", config=earlier)).main
    assert (windows(main), [turn.parent for turn in main.turns]) == (chat.seen, [0, 1, 1])


def test_a_database_that_grew_is_the_same_session_and_another_with_that_thread_id_is_not():
    chat = Chat()
    early, late = chat.say("a"), chat.say("b")
    assert session_of(early, late) == session_of(late, early) == session_of(late)
    assert session_of(Chat().say("a")).id != session_of(early).id


def test_each_thread_is_a_session_with_its_metadata_but_no_credential():
    chat = Chat()
    chat.say("a")
    other = {"configurable": {"thread_id": "2", "api_key": "sk-not-a-real-key"}, "metadata": {"user": "u"}}
    sessions, _ = read(chat.say("b", config=other))
    assert [session.labels for session in sessions] == [{"thread_id": "1"}, {"thread_id": "2", "user": "u"}]


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_or_damaged_checkpoint_is_named_and_what_precedes_it_is_read(tmp_path):
    chat = Chat()
    chat.say("a", "b")
    change = (
        "UPDATE checkpoints SET type = ?, checkpoint = ? WHERE rowid = (SELECT max(rowid) FROM checkpoints)"
    )
    for encoding, cause in (
        ("pickle", "saved with pickle, which ctxlab never loads"),
        ("msgpack", "is damaged"),
    ):
        chat.database.execute(change, [encoding, pickle.dumps(Touches(tmp_path / "unpickled"))])
        chat.database.commit()
        (session,), report = read(chat.say())
        assert (windows(session.main), cause in report.problems[0].reason) == ([["a"]], True)
    assert not (tmp_path / "unpickled").exists()


def test_encrypted_checkpoints_are_called_so():
    cipher = SimpleNamespace(encrypt=lambda data: ("flip", data[::-1]), decrypt=lambda _, data: data[::-1])
    sessions, report = read(Chat(serde=EncryptedSerializer(cipher)).say("a"))
    assert (sessions, "its checkpoints are encrypted" in report.problems[0].reason) == ([], True)
