import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from aiohttp import HttpVersion10
from aiohttp.test_utils import make_mocked_request

from scorer.errors import UnusableInput
from scorer.interop.identity import identity_lookup
from scorer.ward import access
from scorer.ward.access import Access
from tests.scorer.ward.building import names, row

PROXY, OTHER = "127.0.0.2", "127.0.0.1"
KNOWN = names({"A": ("4711", "Doe", "Jane"), "ended": ("4712", "Roe")})


def ask(url, path, *headers, source=OTHER):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60, source_address=(source, 0))) as connection:
        connection.putrequest("GET", path)
        for header in headers:
            connection.putheader(*header)
        connection.endheaders()
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.jsonl"


def visits(audit):
    lines = map(json.loads, audit.read_text().splitlines())
    return [(line["user"], line["address"], line["opened"], line["stay_id"]) for line in lines]


def test_only_the_proxy_names_a_viewer_and_only_a_named_viewer_sees_names(stored, audit):
    stored.publish(row(), row("ended", discharged=True))
    url = stored.start(identify=KNOWN, access=Access.from_options("X-User", f"::1, {PROXY}/32", audit))
    ada = ("X-User", "ada")
    status, body = ask(url, "/api/patients", ada, source=PROXY)
    assert (status, json.loads(body)) == (
        200,
        {"patients": {"A": {"record_number": "4711", "name": "Doe, Jane"}}},
    )
    assert "Roe" in ask(url, "/api/patients?stay_id=ended", ada, source=PROXY)[1]
    assert ask(url, "/api/patients", ada, ("X-Forwarded-For", PROXY))[0] == 403
    for headers in ([], [("X-User", "")], [("X-User", "eve"), ada]):
        assert ask(url, "/api/patients", *headers, source=PROXY)[0] == 403
    for path in ("/api/stays", "/api/stays/A", "/api/stays/A/course", "/api/stays/A/fhir", "/metrics"):
        status, body = ask(url, path, ada, source=PROXY)
        assert (status, "Doe" in body, '"4711"' in body) == (200, False, False)
    assert ask(url, "/api/stays/A", ada)[0] == 200
    assert ask(url, "/api/stays/A", ("X-User", b'\xff"'), source=PROXY)[0] == 200
    assert ask(url, "/api/stays/nobody", ada, source=PROXY)[0] == 404
    assert visits(audit) == [
        ("ada", PROXY, "names", None),
        ("ada", PROXY, "names", "ended"),
        ("ada", PROXY, "stay", "A"),
        (None, OTHER, "stay", "A"),
        ('\\xff"', PROXY, "stay", "A"),
    ]
    assert audit.stat().st_mode & 0o777 == 0o600


def test_without_sign_in_names_do_not_leave_the_machine(stored):
    url = stored.start(identify=KNOWN)
    assert ask(url, "/api/patients")[0] == 200
    assert ask(url, "/api/patients", ("Referer", f"{url}/"))[0] == 200
    for header in (
        ("X-Forwarded-For", "192.0.2.7"),
        ("x-forwarded-proto", "https"),
        ("Referer", "https://icu.hospital.test/"),  # through a proxy that adds nothing
    ):
        assert ask(url, "/api/patients", header)[0] == 403

    def sees_names(remote="127.0.0.1", host="localhost", **how):
        request = make_mocked_request("GET", "/", {"Host": host}, **how)
        return Access().viewer(request.clone(remote=remote)).sees_names

    assert sees_names()
    assert not (sees_names("192.0.2.7") or sees_names(host="icu.test") or sees_names(version=HttpVersion10))


def test_the_log_can_be_rotated_and_what_it_cannot_record_is_not_shown(stored, audit, monkeypatch):
    monkeypatch.setattr(access, "REPEAT_SECONDS", 0)
    stored.publish(row())
    url = stored.start(identify=KNOWN, access=Access.from_options(None, "", audit))
    for _ in range(2):
        audit.unlink()
        ask(url, "/api/stays/A")
        assert visits(audit) == [(None, OTHER, "stay", "A")]
    audit.unlink()
    audit.mkdir()
    for path in ("/api/stays/A", "/api/stays/A/course", "/api/stays/A/fhir", "/api/patients"):
        status, body = ask(url, path)
        assert (status, "the audit log cannot be written" in body) == (503, True)
    assert ask(url, "/api/stays")[0] == 200


def test_a_failed_lookup_is_no_unknown_patient(stored, tmp_path):
    status, body = ask(stored.start(identify=identity_lookup(tmp_path / "none")), "/api/patients")
    assert (status, "cannot read the identities" in body) == (503, True)


@pytest.mark.parametrize(
    ("header", "proxies", "log", "cause"),
    [
        ("X-User", "", "log", "go together"),
        (None, PROXY, "log", "go together"),
        ("X-User", "proxy.example", "log", "IP addresses"),
        ("X-User", "0.0.0.0/0", "log", "every address"),
        ("X-User:", PROXY, "log", "name of a header"),
        ("X-User", PROXY, None, "needs --audit-log"),
        (None, "", "missing/log", "cannot write the audit log"),
    ],
)
def test_unsafe_options_are_refused(header, proxies, log, cause, tmp_path):
    with pytest.raises(UnusableInput, match=cause):
        Access.from_options(header, proxies, log and tmp_path / log)
