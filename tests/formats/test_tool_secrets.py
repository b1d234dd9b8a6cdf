import json

import msgspec
import pytest

from ctxlab.formats.tool_secrets import without_tool_secrets

ADDRESS = "https://me:HUSH@mcp.example/s/HUSH0123456789abcdefghij/sse?token=HUSH"
SERVER = {"type": "mcp", "server_label": "kept", "server_url": ADDRESS, "authorization": "HUSH"}
SERVER["headers"] = {"X-Key": "HUSH"}
PICTURE = "https://files.example/kept.png?signature=HUSH"


@pytest.mark.parametrize(
    "record",
    [
        {"settings": {"tools": [SERVER]}},
        {"input": {"tools": [{"name": "kept", "type": "http", "url": ADDRESS, "api_key": "HUSH"}]}},
        {"content": SERVER},
        {"mcp_servers": [{"type": "url", "name": "kept", "url": ADDRESS, "authorization_token": "HUSH"}]},
        {"mcpServers": {"kept-secrets": {"command": "x", "args": ["HUSH"], "env": {"PAT": "HUSH"}}}},
        {"attributes": {"gen_ai.tool.definitions": json.dumps([SERVER])}},
        {"attributes": {"llm.tools.0.tool.json_schema": json.dumps(SERVER)}},
        {"type": "block", "kind": "tool_schema", "text": json.dumps(SERVER)},
        {"content": [{"type": "image_url", "image_url": {"url": PICTURE}}]},
        {"content": [{"type": "input_file", "file_url": PICTURE}]},
        {"content": [{"type": "image", "source": {"type": "url", "url": PICTURE}}]},
    ],
)
def test_credentials_go_and_the_declaration_stays(record):
    clean = without_tool_secrets(msgspec.json.encode(record))
    assert (b"HUSH" in clean, b"kept" in clean) == (False, True)
    assert without_tool_secrets(clean) == clean


@pytest.mark.parametrize(
    "record",
    [
        {
            "tools": [
                {
                    "name": "fetch",
                    "input_schema": {"properties": {"headers": {}, "url": {"default": ADDRESS}}},
                }
            ]
        },
        {"tools": {"get_secret": {"description": "Reads one."}, "set_password": True}},
        {"content": [{"type": "tool_use", "input": {"mcpServers": {"a": SERVER}}}]},
        {"content": [{"type": "tool_result", "content": json.dumps({"tools": [SERVER]})}], "tools": []},
        {"image_url": "data:image/png;base64,a?b"},
    ],
)
def test_what_the_model_read_or_wrote_stays_whole(record):
    assert without_tool_secrets(msgspec.json.encode(record)) == msgspec.json.encode(record)
