"""The tab notes foreign requests, and every address here is on loopback."""

import http.client
import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, free_port
from tests.browser.logs import write_log

ELSEWHERE = f"http://127.0.0.1:{free_port()}"
MARKUP = (
    f"![a]({ELSEWHERE}/markdown.png) <img src='{ELSEWHERE}/tag.png' onerror='document.title=7'> "
    f'<span style="background:url({ELSEWHERE}/style.png)">x</span> <a href="{ELSEWHERE}/link">y</a> '
    f"[z]({ELSEWHERE}/link) <script src='{ELSEWHERE}/script.js'></script> **bold** $x$ %{{y}}"
)


def hostile_log(path):
    options = {
        "request": MARKUP,
        "result": MARKUP * 150,
        "tool": f"![t]({ELSEWHERE}/tool.png)",
        "lines": 1200,
    }
    lines = [
        json.loads(it) for it in write_log(path, 12, session="markup", **options).read_text().splitlines()
    ]
    svg = {"type": "base64", "media_type": "image/svg+xml", "data": "PHN2Zy8+"}
    lines[0]["message"]["content"] = [
        {"type": "text", "text": MARKUP},
        {"type": "image", "source": {"type": "url", "url": f"{ELSEWHERE}/image.png"}},
        {"type": "image", "source": svg},
    ]
    lines[1]["message"]["content"].insert(0, {"type": "text", "text": MARKUP})
    lines[1]["message"]["model"] = f"![m]({ELSEWHERE}/model.png)"
    path.write_text("".join(json.dumps(it | {"cwd": MARKUP}) + "\n" for it in lines))
    return path


def test_log_text_stays_text_even_without_the_security_policy(browser, address, home):
    app = Dashboard(browser, address, bypass_csp=True).open()

    def check():
        expect(app.page.locator(f"[src^='{ELSEWHERE}'], [*|href^='{ELSEWHERE}']")).to_have_count(0)
        expect(app.page.get_by_role("button", name="Download as CSV")).to_have_count(0)
        assert app.foreign == []

    app.upload(hostile_log(home / "markup.jsonl"))
    expect(app.headline).to_contain_text("12 turns")
    for page in ("replay", "what-if"):
        app.open(page, session="markup", turn=1 if page == "replay" else 12, find="<img", other="markup")
        for name in app.page.get_by_role("tab").all_inner_texts():
            app.tab(name)
            check()
    app.open("replay", session="markup", turn=1, view="Transcript").see("**bold** $x$")
    app.click("Prices")
    check()
    app.open().see("Audited 1 of 1 session")
    for name in ("By tool", "By file or command"):
        app.tab(name)
        check()
    assert app.crashes == []
    app.page.close()


def test_the_security_policy_stops_a_foreign_image(browser, address):
    with Dashboard(browser, address) as app:
        blocked = app.open().page.evaluate(
            """url => new Promise((done) => {
                document.addEventListener("securitypolicyviolation", (event) => done(event.blockedURI));
                new Image().src = url;
            })""",
            f"{ELSEWHERE}/image.png",
        )
    assert blocked.startswith(ELSEWHERE)


@pytest.mark.parametrize(("host", "is_served"), [("localhost", True), ("rebound.example", False)])
def test_only_loopback_names_get_a_session(address, host, is_served):
    port = urlsplit(address).port
    connection = http.client.HTTPConnection("127.0.0.1", port)
    handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    handshake |= {"Sec-WebSocket-Key": "Y3R4bGFiLXRlc3Qta2V5IQ==", "Origin": f"http://{host}:{port}"}
    connection.request("GET", "/_stcore/stream", headers=handshake | {"Host": f"{host}:{port}"})
    assert (connection.getresponse().status == 101) == is_served
    connection.close()
