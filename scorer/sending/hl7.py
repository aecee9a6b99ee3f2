"""Results as HL7 v2.5.1 ORU^R01, over MLLP."""

import re
import socket
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from scorer.errors import UnusableInput
from scorer.interop.hl7.message import ABSENT, STANDARD, read_segments
from scorer.interop.identity import Identity
from scorer.interop.messages import Identifier, Unreadable
from scorer.rows.fhir import cautions, method_of, outcome_of
from scorer.rows.risk_row import read_row
from scorer.sending import transport
from scorer.sending.results import ALERT, RISK, SOFA, SUBSCORES, Code, Result, percent
from scorer.sending.transport import NotDelivered, Undeliverable

_LOCAL_CODES = "99MSOFA"
_SCORE, _PERCENT = "{score}^score^UCUM", "%^percent^UCUM"
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f]")
_USAGE = "--mllp takes host:port or tls://host:port"


def _text(*components: str | None) -> str:
    """A line end would begin a new segment, and other control characters would end the frame."""
    escaped = (STANDARD.escaped(_CONTROL_CHARACTERS.sub(" ", one or "")) for one in components)
    return "^".join(escaped).rstrip("^")


def _time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y%m%d%H%M%S+0000")


def _coded(code: Code) -> str:
    return _text(code.code, code.name, "LN" if code.is_loinc else _LOCAL_CODES)


def _segment(name: str, fields: Mapping[int, object]) -> str:
    first = 2 if name == "MSH" else 1  # MSH-1 is the bar itself
    return "|".join([name, *(str(fields.get(at, "")) for at in range(first, max(fields) + 1))])


def _patient_number(number: Identifier) -> str:
    oid = number.authority.removeprefix("urn:oid:")
    issuer = _text(oid) if oid == number.authority else f"&{_text(oid)}&ISO"
    return f"{_text(number.value)}^^^{issuer}^{'MR' if number.is_record_number else ''}".rstrip("^")


def _scores(result: Result) -> Iterator[str]:
    codes = (SOFA, *SUBSCORES, RISK)
    numbers: list[float | None] = [None] * len(codes)
    notes, method = [], ""
    if result.record:
        row, fields = read_row(result.record.encode())
        numbers, method = [row.sofa, *row.subscores(), percent(row)], _text("", method_of(row))
        notes = [f"Predicted outcome: {outcome_of(row)}.", *cautions(row, fields)]
    for at, note in enumerate(notes, 1):
        yield _segment("NTE", {1: at, 2: "L", 3: _text(note)})
    is_first = result.status == "final"
    for at, (code, number) in enumerate(zip(codes, numbers, strict=True), 1):
        observation = {1: at, 2: "NM", 3: _coded(code), 14: _time(result.observed_at)}
        if number is None:  # an unmeasured organ must not read as 0, nor keep an earlier value
            yield _segment("OBX", observation | {11: "X" if is_first else "D"})
        else:
            unit = _PERCENT if code is RISK else _SCORE
            yield _segment(
                "OBX", observation | {5: number, 6: unit, 11: "F" if is_first else "C", 17: method}
            )


def oru(result: Result, identity: Identity, receiver: str = "") -> bytes:
    """`receiver` is MSH-5, or MSH-5 and MSH-6 with a slash between them."""
    if not identity.identifiers:
        raise Undeliverable("the patient has no record number")
    application, _, facility = receiver.partition("/")
    observed = _time(result.observed_at)
    header = {
        2: STANDARD.others,
        3: "MSOFA",
        5: _text(application),
        6: _text(facility),
        7: _time(datetime.now(UTC)),
        9: "ORU^R01^ORU_R01",
        10: result.message_id,
        11: "T" if result.test else "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    numbers = "~".join(map(_patient_number, identity.identifiers))
    request = {
        1: 1,
        3: f"{result.id[:16]}^MSOFA",
        4: _coded(ALERT if result.alert else SOFA),
        7: observed,
        22: _time(datetime.fromtimestamp(result.queued_at, UTC)),
        25: {"final": "F", "corrected": "C", "deleted": "X"}[result.status],
    }
    segments = [
        _segment("MSH", header),
        _segment("PID", {1: 1, 3: numbers, 5: _text(identity.family_name, identity.given_name) or "^^^^^^U"}),
        _segment("PV1", {1: 1, 2: "I", 19: _text(identity.visit_number)}),
        _segment("OBR", request),
    ]
    if alert := result.alert:
        said = {1: 1, 2: "TX", 3: _coded(ALERT), 5: _text(alert.text), 8: "A", 11: "F", 14: observed}
        segments.append(_segment("OBX", said))
    else:
        segments += _scores(result)
    return "".join(f"{segment}\r" for segment in segments).encode()


class MllpDestination:
    """Keeps one connection, and waits for each message's acknowledgement."""

    name, is_record = "mllp", True

    def __init__(self, address: str, receiver: str = "") -> None:
        url = transport.split_url(address if "://" in address else f"tcp://{address}", ("tcp", "tls"), _USAGE)
        if url.port is None or url.path or url.query:
            raise UnusableInput(_USAGE)
        self._host, self._port, self._receiver = url.hostname or "", url.port, receiver
        self._tls = transport.client_tls() if url.scheme == "tls" else None
        self._socket: socket.socket | None = None
        self._unread = b""

    def send(self, result: Result, identity: Identity) -> None:
        message = oru(result, identity, self._receiver)
        try:
            code, text = self._exchange(message, result.message_id)
        except (OSError, Unreadable) as error:
            self.close()
            raise transport.no_answer(error) from None
        if code in ("AE", "CR"):
            raise Undeliverable(f"acknowledgement {code}", text)
        if code not in ("AA", "CA"):
            raise NotDelivered(f"acknowledgement {code if code in ('AR', 'CE') else 'with no code'}", text)

    def _connection(self) -> socket.socket:
        if self._socket:
            self._socket.settimeout(0)
            try:
                is_open = bool(socket.socket.recv(self._socket, 1, socket.MSG_PEEK))  # also under TLS
            except OSError as error:
                is_open = isinstance(error, BlockingIOError)
            if is_open:  # many receivers close a connection that is idle
                return self._socket
            self.close()
        self._socket = socket.create_connection((self._host, self._port), transport.TIMEOUT_SECONDS)
        if self._tls:
            self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._host)
        return self._socket

    def _exchange(self, message: bytes, control_id: str) -> tuple[str, str]:
        """The code and the text of the acknowledgement. One for an earlier message proves nothing."""
        connection = self._connection()
        deadline = time.monotonic() + transport.TIMEOUT_SECONDS
        connection.settimeout(transport.TIMEOUT_SECONDS)
        connection.sendall(b"\x0b" + message + b"\x1c\r")
        while True:
            while b"\x1c" not in self._unread:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                connection.settimeout(left)
                if not (data := connection.recv(65536)) or len(self._unread) > transport.MAX_ANSWER_BYTES:
                    raise ConnectionResetError
                self._unread += data
            frame, _, self._unread = self._unread.partition(b"\x1c")
            segments = read_segments(frame.rpartition(b"\x0b")[2])
            answer = next((one for one in segments if one.name == "MSA"), ABSENT)
            code = answer.get(1).upper()
            # A receiver that cannot read a message cannot quote its id.
            if answer.get(2) == control_id or (not answer.get(2) and code not in ("AA", "CA")):
                errors = (" ".join(filter(None, one.fields)) for one in segments if one.name == "ERR")
                return code, " ".join([answer.get(3), *errors])

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._unread = None, b""
