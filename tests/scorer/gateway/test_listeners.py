"""MLLP's frames, and who may use the listeners."""

import asyncio
import json
import ssl
import time

import pytest
import trustme

from scorer.errors import UnusableInput
from scorer.gateway import mllp
from tests.scorer.gateway.process import connect, exchange, frame, replies
from tests.support.hospital_messages import adt, encounter, monitor


def listener(allow="", host="127.0.0.1", tls=(None, None, None)):
    return mllp.MllpListener.from_options(host, 0, allow, *tls)


def talk(gateway, sender, settings=None):
    async def serve():
        async with mllp.listening(gateway.context, settings or listener()) as port:
            return await asyncio.to_thread(sender, port)

    return gateway.run(serve())


def test_frames_may_come_in_pieces_or_together_and_an_oversized_one_stops_nothing(gateway):
    def sender(port):
        with connect(port) as connection:
            first = frame(adt("A01", 0))
            for piece in (b"\r\n" + first[:1], first[1:-2], first[-2:-1], first[-1:]):
                connection.sendall(piece)
                time.sleep(0.01)
            huge, abandoned = frame(monitor(1, 30) + "NTE|" + "x" * 35_000_000), frame(monitor(1, 35))[:90]
            connection.sendall(huge + abandoned + frame(monitor(2, 70)) + frame(monitor(3, 80))[:-1])
            return replies(connection, 4)

    assert talk(gateway, sender) == ["AA", "AE", "AA", "AA"]
    assert gateway.values("map") == [(2, 70), (3, 80)]


def test_a_web_page_cannot_post_a_frame_to_the_mllp_port(gateway):
    def browser(port):
        body = frame(adt("A01", 0)) * 2
        with connect(port) as connection:
            connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            return replies(connection)

    assert (talk(gateway, browser), gateway.messages) == ([], [])


@pytest.mark.parametrize("headers", [{"Origin": "https://elsewhere.example"}, {"Host": "elsewhere.example"}])
@pytest.mark.parametrize("path", ["/fhir", "/events"])
def test_a_web_page_cannot_post_to_the_http_port(gateway, headers, path):
    body = json.dumps(encounter(0, None, ("ICU",)))
    assert (
        gateway.request("POST", path, data=body, headers=headers | {"Content-Type": "text/plain"})[0] == 403
    )
    assert gateway.messages == []


@pytest.mark.parametrize(("allow", "expected"), [("192.0.2.7, 127.0.0.0/8", ["AA"]), ("192.0.2.0/24", [])])
def test_only_allowed_senders_are_served(gateway, allow, expected):
    assert talk(gateway, lambda port: exchange(port, adt("A01", 0)), listener(allow)) == expected
    assert bool(gateway.messages) == bool(expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs --mllp-allow"),
        ({"host": ""}, "needs --mllp-allow"),
        ({"host": "0.0.0.0", "allow": "0.0.0.0/0"}, "everyone"),
        ({"allow": "engine.example"}, "engine.example"),
        ({"tls": ("cert.pem", "key.pem", None)}, "all of"),
        ({"tls": ("cert.pem", "key.pem", "absent.pem")}, "unusable"),
    ],
)
def test_unsafe_or_unusable_settings(options, cause):
    with pytest.raises(UnusableInput, match=cause):
        listener(**options)


@pytest.mark.parametrize("signed_by", ["hospital", "stranger", None])
def test_mutual_tls(gateway, tmp_path, signed_by):
    authorities = {"hospital": trustme.CA(), "stranger": trustme.CA()}
    hospital, own, ca = authorities["hospital"], tmp_path / "own.pem", tmp_path / "ca.pem"
    hospital.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    hospital.cert_pem.write_to_path(ca)
    context = ssl.create_default_context(cafile=ca)
    if signed_by:
        authorities[signed_by].issue_cert("engine.example").configure_cert(context)

    def sender(port):
        try:
            with context.wrap_socket(connect(port), server_hostname="127.0.0.1") as connection:
                connection.sendall(frame(adt("A01", 0)))
                return replies(connection)
        except (ssl.SSLError, ConnectionError):
            return []

    trusted = signed_by == "hospital"
    assert talk(gateway, sender, listener(tls=(own, own, ca))) == ["AA"] * trusted
    assert bool(gateway.messages) == trusted
