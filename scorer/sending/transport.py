"""What every destination has in common, and the HTTP client. No error quotes a URL, which may be a secret."""

import os
import re
import ssl
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

import orjson

from scorer.errors import UnusableInput
from scorer.interop.identity import Identity
from scorer.runtime.http import is_loopback
from scorer.runtime.secrets import read_secret
from scorer.sending.results import Result

TIMEOUT_SECONDS = 20
MAX_ANSWER_BYTES = 1 << 20
_FAULTS_OF_THE_MESSAGE = (400, 410, 412, 413, 422)
_PRINTABLE = re.compile("[!-~]+")


class NotDelivered(Exception):
    """Another try may succeed. The text is fit for a log; the receiver's `answer` may name the patient."""

    def __init__(self, cause: str, answer: str = "") -> None:
        super().__init__(cause)
        self.answer = answer[:500]


class Undeliverable(NotDelivered):
    """Another try would fail too."""


class Destination(Protocol):
    name: str
    is_record: bool  # a record takes hours as well as alerts, and needs the patient's identity

    def send(self, result: Result, identity: Identity) -> None:
        """Return once the receiver has accepted the result, or raise `NotDelivered`."""

    def close(self) -> None: ...


def no_answer(error: Exception) -> NotDelivered:
    cause = error.strerror if isinstance(error, OSError) else None
    return NotDelivered(f"no answer: {cause or type(error).__name__}")


def split_url(url: str, schemes: tuple[str, ...], usage: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if _PRINTABLE.fullmatch(url) and parts.scheme in schemes and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")
            if "@" not in parts.netloc:
                return parts
    except ValueError:
        pass
    raise UnusableInput(f"{usage}, with no user name or password")


def client_tls() -> ssl.SSLContext:
    """It verifies the receiver's certificate and name."""
    ca_file, cert, key = (os.environ.get(f"MSOFA_SEND_{name}_FILE") or None for name in ("CA", "CERT", "KEY"))
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert or key:
            context.load_cert_chain(cert or "", key, password="")
    except OSError as error:
        names = "MSOFA_SEND_CA_FILE, MSOFA_SEND_CERT_FILE or MSOFA_SEND_KEY_FILE"
        raise UnusableInput(f"{names} is unusable: {error.strerror}") from None
    return context


class JsonEndpoint:
    """The URL of option `--<name>`. It follows no redirect and uses no proxy."""

    def __init__(self, name: str, url: str) -> None:
        self._url = parts = split_url(url, ("https", "http"), f"--{name} takes an https:// URL")
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise UnusableInput(f"--{name} needs https://, unless the receiver is on this machine")
        self._tls = client_tls() if parts.scheme == "https" else None
        self._variable = f"MSOFA_{name.upper()}_TOKEN"
        self._authorization()

    def _authorization(self) -> dict[str, str]:
        """Read for each request, so that another program can renew the token's file."""
        if (token := read_secret(self._variable)) and not _PRINTABLE.fullmatch(token):
            raise UnusableInput(f"{self._variable} must be the token alone: ASCII, with no blank")
        return {"Authorization": f"Bearer {token}"} if token else {}

    def post(self, body: object, headers: Mapping[str, str]) -> bytes:
        url, tls = self._url, self._tls
        try:
            headers = {**headers, **self._authorization(), "User-Agent": "msofa"}
        except UnusableInput as error:
            raise NotDelivered(str(error)) from None
        connection = (
            HTTPSConnection(url.netloc, timeout=TIMEOUT_SECONDS, context=tls)
            if tls
            else HTTPConnection(url.netloc, timeout=TIMEOUT_SECONDS)
        )
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            with closing(connection):
                connection.request("POST", target, orjson.dumps(body, option=orjson.OPT_UTC_Z), headers)
                with connection.getresponse() as response:
                    status, answer = response.status, response.read(MAX_ANSWER_BYTES)
        except (OSError, HTTPException) as error:
            raise no_answer(error) from None
        if not 200 <= status < 300:
            failure = Undeliverable if status in _FAULTS_OF_THE_MESSAGE else NotDelivered
            raise failure(f"HTTP {status}", answer.decode(errors="replace"))
        return answer


class Webhook:
    """Takes alerts alone. They name the bed, and never the patient."""

    name, is_record = "webhook", False

    def __init__(self, url: str) -> None:
        self._endpoint = JsonEndpoint(self.name, url)

    def send(self, result: Result, identity: Identity) -> None:
        assert result.alert
        body = {
            "id": result.message_id,
            **{name: getattr(result, name) for name in ("stay_id", "ward", "bed", "hour", "window_end")},
            **{name: getattr(result.alert, name) for name in ("rule", "level", "text")},
        }
        self._endpoint.post(body, {"Content-Type": "application/json", "Idempotency-Key": result.message_id})

    def close(self) -> None:
        """Each request has its own connection."""
