"""Hosts under .invalid are only ever named here. Every request goes to a loopback server of our own."""

import asyncio

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.live.endpoint import ANTHROPIC_URL, DEFAULT_MODEL, NO_KEY, default_model, find_endpoint
from ctxlab.wire.protocols import ANTHROPIC
from tests.live.server import API_KEY, Server

GATEWAY = "https://gateway.invalid"
HELLO = {"model": "any", "max_tokens": 5, "messages": [{"role": "user", "content": "Hello."}]}


def say_hello(endpoint):
    async def send():
        async with endpoint.client() as client:
            await client.messages.create(**HELLO)

    asyncio.run(send())


def test_a_key_in_the_environment_is_for_anthropic(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-environment")
    endpoint = find_endpoint()
    assert (endpoint.url, endpoint.key) == (ANTHROPIC_URL, "from-environment")
    assert "from-environment" not in repr(endpoint)


@pytest.mark.parametrize("url", ["https://other.invalid", "http://gateway.invalid", f"{GATEWAY}:8443"])
def test_a_key_in_the_environment_goes_only_to_the_environments_server(monkeypatch, url):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "from-environment")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", GATEWAY)
    assert find_endpoint("https://GATEWAY.invalid:443/v1/").key == "from-environment"
    elsewhere = find_endpoint(url)
    assert (elsewhere.key, elsewhere.can_send) == ("", False)
    assert "meant for another server" in elsewhere.cautions[0]
    with pytest.raises(CtxlabError, match="no key"):
        elsewhere.client()


def test_a_secret_does_not_follow_the_environments_url(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", GATEWAY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-secrets")  # as Streamlit copies it
    secrets = {"ANTHROPIC_API_KEY": "from-secrets"}
    assert find_endpoint(secrets=secrets).key == ""
    assert find_endpoint(ANTHROPIC_URL, secrets=secrets).key == "from-secrets"


def test_a_local_server_gets_nothing_of_the_environment(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-environment")
    monkeypatch.setenv(
        "ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: from-environment\nauthorization: from-environment"
    )
    with Server() as server:
        with pytest.raises(Exception, match="invalid API key"):
            say_hello(find_endpoint(server.url))
        say_hello(find_endpoint(server.url, API_KEY))
        assert NO_KEY in str(server.requests[0].headers)
        assert "from-environment" not in str([it.headers for it in server.requests])

        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: from-environment")
        say_hello(find_endpoint(server.url, API_KEY))
        assert "from-environment" in str(server.requests[-1].headers)


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "ftp://hunter2.invalid",
        "https://me:hunter2@a.invalid",
        f"{GATEWAY}?key=hunter2",
        "http://a:99999",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(CtxlabError, match="base URL") as refused:
        find_endpoint(url)
    assert "hunter2" not in str(refused.value)


def test_a_key_that_no_header_could_hold_is_refused_without_being_quoted():
    with pytest.raises(CtxlabError, match="the field") as refused:
        find_endpoint(GATEWAY, "hunter2\nmore", "the field")
    assert "hunter2" not in str(refused.value)


def test_only_a_remote_plain_connection_gets_a_caution():
    assert find_endpoint("http://gateway.invalid", "key").cautions == ["This connection is not encrypted."]
    assert find_endpoint("http://[::1]:8080").cautions == find_endpoint(GATEWAY, "key").cautions == []


def test_the_default_model_is_the_logged_one_if_anthropic_offers_it():
    assert default_model("claude-haiku-4-5") == "claude-haiku-4-5"
    assert default_model("claude-2.1") == default_model("gpt-5", ANTHROPIC) == DEFAULT_MODEL
