import json
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.deploy.stack import ask, clean_environment, post_events, running
from tests.support.browser import FOREIGN_HOST, browser, tab
from tests.support.kafka import read_json
from tests.support.waiting import until

__all__ = ["browser", "tab"]

ADMISSION = (
    "\x0bMSH|^~\\&|ADT|H|||{time}||ADT^A01|{visit}|P|2.5\rPID|1||{visit}^^^H\r"
    "PV1|1|I|ICU^1^{visit}||||||||||||||||{visit}\r\x1c\r"
)
# Every way in which a script can ask, with what it could read of the answer.
ATTEMPTS = """async ({reads, writes}) => {
    const attempt = (url, options) => fetch(url, {...options, signal: AbortSignal.timeout(5000)})
        .then((response) => response.text()).catch(() => "");
    const modes = ["cors", "no-cors"];
    return Promise.all([
        ...reads.flatMap((url) => modes.map((mode) => attempt(url, {mode}))),
        ...writes.flatMap(([url, body]) => modes.map((mode) => attempt(url, {mode, method: "POST", body}))),
    ]);
}"""


def admit(stay_id):
    return {"stay_id": stay_id, "time": datetime.now(UTC).isoformat(), "code": "admit"}


@pytest.fixture(scope="module")
def on_loopback(compose, broker, tmp_path_factory):
    """The three services without a token, as on a laptop, with one patient."""
    with running(compose, broker.kafka, tmp_path_factory.mktemp("state"), tokens=False) as services:
        post_events(services["gateway"], [admit("confidential")])
        until(lambda: "confidential" in ask(f"{services['ward'].url}/api/stays")[1])
        yield services


@pytest.fixture
def foreign_site():
    """Another site's server. It guards nothing, so it also shows that the attempts work where allowed."""
    posted = []

    class Open(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<p>unguarded")

        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Open) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server.server_port, posted
        server.shutdown()


@pytest.mark.parametrize(
    ("command", "token", "cause"),
    [
        ("serve", "", "token"),
        ("ward", "", "token"),
        ("gateway", "", "token"),
        ("gateway", "t" * 16, "--mllp-allow"),
    ],
)
def test_nothing_listens_beyond_loopback_unguarded(broker, command, token, cause):
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "scorer",
            command,
            "--broker",
            broker.address,
            "--host",
            "0.0.0.0",
            "--port",
            "0",
        ],
        env=clean_environment() | {"MSOFA_TOKEN": token},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_a_foreign_page_can_neither_read_nor_post(on_loopback, broker, foreign_site, tab):
    worker, gateway, ward = on_loopback.values()
    port, posted = foreign_site
    control = f"http://127.0.0.1:{port}/"
    reads = [f"{worker.url}/metrics", f"{ward.url}/api/stays", f"{ward.url}/api/stays/confidential"]
    assert all("confidential" in ask(url)[1] for url in reads)
    hl7 = ADMISSION.format(time=f"{datetime.now(UTC):%Y%m%d%H%M%S}+0000", visit="planted")
    writes = [
        (f"{gateway.url}/events", json.dumps(admit("planted"))),
        (f"http://127.0.0.1:{gateway.mllp_port}/", hl7),
    ]

    for site in (FOREIGN_HOST, "127.0.0.1"):  # another port of this machine is another site too
        tab.goto(f"http://{site}:{port}/")
        answers = tab.evaluate(ATTEMPTS, {"reads": [*reads, control], "writes": [*writes, (control, "sent")]})
        assert set(answers) == {"", "<p>unguarded"}
        with tab.expect_event("framenavigated") as framed:
            tab.evaluate(
                "url => document.body.append(Object.assign(document.createElement('iframe'), {src: url}))",
                ward.url,
            )
        assert "msofa" not in framed.value.content()
    assert posted == [b"sent"] * 4

    # DNS rebinding: the foreign name now leads to our listeners, so the browser takes them for its own.
    for url in reads:
        assert tab.goto(url.replace("127.0.0.1", FOREIGN_HOST)).status == 403
    tab.goto(gateway.url.replace("127.0.0.1", FOREIGN_HOST))
    assert "localhost" in tab.evaluate(ATTEMPTS, {"reads": [], "writes": [("/events", writes[0][1])]})[0]

    def stays_sent():
        return {event["stay_id"] for event in read_json(broker.kafka, broker.kafka.events) if "code" in event}

    assert stays_sent() == {"confidential"}
    with socket.create_connection(("127.0.0.1", gateway.mllp_port)) as sender:  # the message itself was sound
        sender.sendall(hl7.encode())
        assert b"MSA|AA" in sender.recv(4096)
    assert len(stays_sent()) == 2
