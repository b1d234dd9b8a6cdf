import json


def test_the_breakdown_as_a_table_and_as_json(run):
    code, table, _ = run("startup", "sample-coding")
    items = json.loads(run("startup", "sample-coding", "--json")[1])["items"]
    assert code == 0
    assert {"system", "tool"} <= {item["kind"] for item in items}
    for item in items:
        assert f"{item['tokens']:,}" in table
        assert f"${item['saving_usd']:,.4f}" in table
