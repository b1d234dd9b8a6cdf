import pytest

from ctxlab.formats.privacy import without_secrets


def test_credentials_go_wherever_they_are():
    record = {
        "error": [{"responseHeaders": {"a": "x"}, "url": "https://me:x@example.org/v1?key=x"}],
        "config": {"api_key": "x", "max_tokens": 5, "http.request.header.cookie": "x"},
        "tools": [{"type": "mcp", "server_label": "docs", "authorization": "x"}],
    }
    assert without_secrets(record) == {
        "error": [{"url": "https://example.org/v1"}],
        "config": {"max_tokens": 5},
        "tools": [{"type": "mcp", "server_label": "docs"}],
    }


def test_what_the_model_saw_stays_whole():
    arguments = {"headers": {"Accept": "*/*"}, "url": "https://example.org/?q=otters"}
    record = {
        "content": [{"input": arguments}],
        "tools": [{"input_schema": {"properties": {"password": {}}}}],
    }
    assert without_secrets(record) == record


@pytest.mark.parametrize("address", ["me:p@ss@example.org", "example.org?user=me@example.com&key=x"])
def test_an_at_sign_in_a_password_or_a_query_leaves_nothing_of_either(address):
    assert without_secrets({"url": f"https://{address}"}) == {"url": "https://example.org"}
