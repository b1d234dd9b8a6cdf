"""Phoenix's table of spans, in each form in which pandas saves it."""

import io
import json

import pandas
import pytest

from ctxlab.formats.report import UnreadableError
from ctxlab.importer import import_logs
from ctxlab.model import Usage
from ctxlab.store import Store
from tests.formats.reading import read, session_of, windows

PASSAGE = "The gate opens two hours before high water."
QUESTION = """When, "exactly", does it open?\nIt's for berth } { array(9), nan"""
CALL = {"tool_call.id": "call_1", "tool_call.function.name": "search", "tool_call.function.arguments": "{}"}
ASKED = [
    {"message.role": "user", "message.content": QUESTION},
    {"message.role": "assistant", "message.tool_calls": [CALL]},
    {"message.role": "tool", "message.content": PASSAGE, "message.tool_call_id": "call_1"},
]


def row(number, kind, **attributes):
    return {
        "name": kind.title(),
        "span_kind": kind,
        "parent_id": f"{1:016}" if number > 1 else None,
        "start_time": pandas.Timestamp(f"2026-03-01 10:00:0{number}", tz="UTC"),
        "status_code": "OK",
        "events": [],
        "context.span_id": f"{number:016}",
        "context.trace_id": "ab" * 16,
        "attributes.session.id": "conversation-of-the-harbour",
        "attributes.metadata": {"release": "v2", "langgraph_step": number, "team": "gates"},
    } | {f"attributes.{name.replace('__', '.')}": value for name, value in attributes.items()}


def call(number, prompt, given, output):
    return row(
        number,
        "LLM",
        llm__model_name="gpt-5.1",
        llm__token_count__prompt=prompt,
        llm__token_count__completion=7,
        llm__token_count__prompt_details__cache_read=10,
        llm__input_messages=given,
        llm__output_messages=[output],
        llm__tools=[{"tool.json_schema": json.dumps({"name": "search"})}],
    )


TABLE = pandas.DataFrame(
    [
        row(1, "CHAIN"),
        call(2, 30, ASKED[:1], ASKED[1]),
        row(3, "RETRIEVER", retrieval__documents=[{"document.content": PASSAGE, "document.score": 0.5}]),
        call(4, 50, ASKED, {"message.role": "assistant", "message.content": "At ten."}),
    ]
).set_index("context.span_id", drop=False)
FROM_ARROW = pandas.read_parquet(io.BytesIO(TABLE.to_parquet()))
"""Its cells are NumPy arrays, which print differently."""
SAVED = {
    "JSON Lines": TABLE.to_json(orient="records", lines=True, date_format="iso"),
    "JSON records": TABLE.to_json(orient="records", date_format="iso"),
    "JSON by column": TABLE.to_json(date_format="iso"),
    "JSON split": TABLE.to_json(orient="split", date_format="iso"),
    "CSV": TABLE.to_csv(),
    "CSV for Excel": "\ufeff" + TABLE.to_csv(sep=";", decimal=",", lineterminator="\r\n", index=False),
    "CSV of arrays": FROM_ARROW.to_csv(),
    "Parquet": TABLE.to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_keeps_the_messages_usage_model_and_metadata(form):
    saved = SAVED[form]
    session = session_of(saved if isinstance(saved, bytes) else saved.encode())
    head = ['{"name":"search"}', QUESTION]
    assert windows(session.main) == [head, [*head, "{}", "", PASSAGE]]
    assert [block.score for block in session.main.blocks if block.kind == "chunk"] == [0.5]
    assert [(turn.usage, turn.model, turn.time.second) for turn in session.main.turns] == [
        (Usage(input=20, cache_read=10, output=7), "gpt-5.1", 2),
        (Usage(input=40, cache_read=10, output=7), "gpt-5.1", 4),
    ]
    assert (session.labels, session.gaps) == ({"release": "v2", "team": "gates", "trace": "Chain"}, ())


def test_genai_messages_are_preferred_to_the_copy_that_phoenix_makes_of_them():
    result = {"role": "user", "parts": [{"type": "tool_call_response", "id": "call_1", "result": PASSAGE}]}
    converted = call(2, 30, [{"message.role": "user"}], ASKED[1])
    table = pandas.DataFrame(
        [converted | {"attributes.gen_ai": {"input": {"messages": json.dumps([result])}}}]
    )
    main = session_of(table.to_json(orient="records", date_format="iso").encode()).main
    assert [block.text for block in main.blocks if block.kind == "tool_result"] == [PASSAGE]


def test_a_cell_that_a_spreadsheet_cut_is_named():
    (session,), report = read(SAVED["CSV"].replace("At ten.'}]", "At t").encode())
    assert len(session.main.turns) == 1
    assert "cut short, as by a spreadsheet" in report.problems[0].reason


def test_a_cell_is_never_run_as_code():
    _, report = read(SAVED["CSV"].replace("'At ten.'", "exit(3)").encode())
    assert len(report.problems) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [(TABLE[["name"]].to_parquet(index=False), "not of Phoenix's"), (SAVED["Parquet"][:-9], "damaged")],
    ids=["another table", "torn"],
)
def test_other_parquet_files_are_refused(content, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(content)


def test_a_folder_gives_its_table_of_spans_and_passes_over_other_tables(tmp_path):
    (tmp_path / "spans.csv").write_text(SAVED["CSV"])
    (tmp_path / "prices.csv").write_text("berth,cents\n1,900\n")
    imported = import_logs(Store(), [tmp_path])
    assert (imported.session_ids, imported.report.problems) == (["otel-conversation-of-the-harbour"], [])
