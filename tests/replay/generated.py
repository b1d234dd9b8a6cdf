"""Generated threads and policies for property tests."""

import json

from hypothesis import strategies as st
from msgspec.structs import replace

from ctxlab.assembler.policy_files import validated
from ctxlab.model import Block, Usage
from ctxlab.tokens.sizing import sized_thread
from tests.replay.scripts import SONNET, Script

VALUES = [f"item_{number}" for number in range(100, 110)]
TOOLS = ["Read", "Bash", "search"]
# Each is one character to a reader, and several code points.
CLUSTERS = ["e\u0301", "👩\u200d💻", "🇫🇷", "👍🏽"]

tokens = st.sampled_from([1, 9, 40, 300, 1_200, 5_000])
mentions = st.lists(st.sampled_from(VALUES), max_size=3)
text = st.builds(
    lambda values, cluster: " ".join([*values, cluster * 40]), mentions, st.sampled_from(CLUSTERS)
)
shape = st.sampled_from(["text", "text", "json", "chunks", "image"])
tool_use = st.tuples(st.sampled_from(TOOLS), mentions, text, tokens, shape)
turn = st.tuples(st.just("call"), st.lists(tool_use, min_size=1, max_size=3), st.sampled_from([0, 0, 200]))
ordinary = st.one_of(
    turn,
    turn,
    turn,
    st.tuples(st.just("chat"), text, tokens, st.sampled_from([False, False, False, True])),
    st.tuples(st.just("give"), st.sampled_from(["note", "chunk", "injected"]), text, tokens),
    st.tuples(st.just("wait"), st.sampled_from([400, 4_000])),
    st.tuples(st.just("rewind"), st.integers(0, 30)),
)
logged_edit = st.one_of(
    st.tuples(st.just("compact"), text, st.booleans()), st.tuples(st.just("clear"), st.integers(0, 30))
)


class _Player(Script):
    def __init__(self, model):
        super().__init__(model, system=600)
        self.add(*(Block("tool_schema", f"{tool} things", tokens=150, tool=tool) for tool in TOOLS))
        self.marks, self.call_ids = [self.user().mark], []

    def on_call(self, uses, thinking):
        ids = [f"call-{len(self.turns)}-{at}" for at in range(len(uses))]
        calls = [
            Block("tool_call", json.dumps({"path": " ".join(values)}), tokens=30, tool=tool, call_id=call_id)
            for call_id, (tool, values, *_) in zip(ids, uses, strict=True)
        ]
        self.respond(*calls, thinking=thinking)
        self.add(*(it for call_id, use in zip(ids, uses, strict=True) for it in _result(call_id, *use[2:])))
        self.call_ids += ids
        self.marks.append(self.mark)

    def on_chat(self, words, size, pinned):
        self.marks.append(self.say(words).user(words, size, pinned=pinned).mark)

    def on_give(self, kind, words, size):
        self.add(Block(kind, words, tokens=size))

    def on_wait(self, seconds):
        self.wait(seconds)

    def on_rewind(self, to):
        self.mark = self.marks[to % len(self.marks)]

    def on_compact(self, words, reinjects):
        if self.mark.parent and not self.mark.edits:
            self.compacted(words, reinjected=words if reinjects else "")

    def on_clear(self, count):
        if self.mark.parent and not self.mark.edits:
            self.clear(self.call_ids[:count], "[gone]")


def _result(call_id, words, size, shape):
    if shape == "chunks":
        scored = ((0.9, words), (0.8, words), (0.3, "other"))
        return [Block("chunk", it, tokens=size, call_id=call_id, score=score) for score, it in scored]
    body = (
        json.dumps({"id": words.split()[0], "body": words}, ensure_ascii=False) if shape == "json" else words
    )
    image = [Block("image", tokens=size, call_id=call_id, budgeted_as="tool_output")] * (shape == "image")
    return [Block("tool_result", body, tokens=size, call_id=call_id), *image]


@st.composite
def threads(draw, logged_edits=True, with_usage=None):
    """With rewinds, parallel calls and pauses. Bills that disagree with the text add unlogged blocks."""
    player = _Player(draw(st.sampled_from([SONNET, "claude-opus-5-5", "gpt-5.5", "gpt-5.6"])))
    event = st.one_of(ordinary, ordinary, ordinary, logged_edit) if logged_edits else ordinary
    for name, *details in draw(st.lists(event, min_size=6, max_size=18)):
        getattr(player, f"on_{name}")(*details)
    thread = player.say().thread()
    if not (draw(st.booleans()) if with_usage is None else with_usage):
        return thread
    surprises = st.sampled_from([0, 0, 0, 7, 900, *([-700] if logged_edits else [])])
    unlogged, turns = {0: 1_000}, []
    for it, size in zip(thread.turns, thread.prompt_sizes(), strict=True):
        unlogged[it.number] = max(0, unlogged[it.parent] + draw(surprises))
        prompt = size + unlogged[it.number]
        read = int(prompt * draw(st.sampled_from([0, 0.3, 0.9])))
        written = (prompt - read - 3) * (it.model != "gpt-5.5")
        turns.append(replace(it, usage=Usage(prompt - read - written, written, read, 50)))
    return sized_thread(replace(thread, turns=tuple(turns)))


def table(required=None, **optional):
    def chosen(choices):
        return {key: st.sampled_from(values) for key, values in choices.items()}

    return st.fixed_dictionaries(chosen(required or {}), optional=chosen(optional))


SIDES = ["head", "tail", "both"]
CAPS = dict.fromkeys(["system", "tools", "memory", "retrieved", "history", "tool_output"], (0, 100, 400))
RULES = {
    "budget": table(
        total=[3_000, 8_000],
        conversation=[200, 500],
        fit=[{"history": side, "tool_output": side, "memory": side} for side in SIDES],
        **CAPS,
    ),
    "scratch": table(
        over=[200, 2_000],
        preview_tokens=[0, 100],
        after_turns=[0, 2],
        over_characters=[0, 100],
        preview_characters=[0, 45, 500],
    ),
    "retrieval": table(max_chunks=[0, 1], tokens=[100, 2_000]),
    "select_tools": table({"keep": [0, 1, 2]}, every=["turn"]),
    "select_history": table({"trigger": [0, 3_000], "tokens": [0, 1_500], "keep_recent": [0, 1, 3]}),
    "compaction": table(
        {"threshold": [0, 4_000, 9_000], "keep_recent": [0, 1, 3], "reinject_tokens": [0, 150]},
        unit=["messages", "requests", "percent", "tokens"],
        count=["last_call"],
        keep_user_tokens=[500],
        bytes_per_token=[0.05, 4],
        keep_opening=[True],
        whole_requests=[True],
    ),
    "rolling_summary": table({"at": [3, 5], "keep_recent": [0, 2]}, unit=["messages"]),
    "cap_tool_output": table(
        {"tokens": [16, 500]}, keep=SIDES, tools=["Bash"], bytes_per_token=[0.5, 4], allowance=[30]
    ),
    "json_fields": table({"keep": ["id"]}),
    "clear_tool_results": table(
        keep=[0, 1], trigger=[4_000], at_least=[1_000], exempt=["Bash"], keep_tokens=[500], keep_requests=[1]
    ),
    "clear_superseded": table(at_least=[1_000]),
    "clear_when_cold": table(keep=[0, 1]),
    "thin": table(
        {"keep_recent": [1, 2], "patience": [0, 0, 2], "at_least": [0]},
        min_uses=[0, 1000],
        inputs=[False],
        settle=[False],
        exempt=["Bash"],
        notices=["*"],
    ),
    "drop_thinking": table(every=["turn"]),
    "isolate": table({"spans": [[[2, 4]], [[1, 2], [5, 7]]]}, tools=["Read,search"], min_run=[1]),
    "placement": table(pin=[VALUES[0]], pinned=["last"], best_chunk=["last"]),
    "components": table(retrieved=["search"], memory=["Bash"]),
    "cache": table(lifetime=["1h"], head_lifetime=["1h"], breakpoints=[[], ["tools", "request", "previous"]]),
}


@st.composite
def policies(draw, always=(), never=()):
    names = draw(st.sets(st.sampled_from([it for it in RULES if it not in never]), min_size=1, max_size=5))
    data = {name: draw(RULES[name]) for name in sorted({*names, *always})}
    return validated(data | {"logged_edits": draw(st.sampled_from(["keep", "undo-compactions", "undo"]))})
