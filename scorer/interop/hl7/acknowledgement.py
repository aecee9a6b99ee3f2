"""The answer to an HL7 message, in the mode that its header asks for."""

import secrets
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scorer.interop.hl7.message import Segment
from scorer.interop.messages import Omission


class Refusal(NamedTuple):
    letter: Literal["E", "R"]  # after E the sender sets the message aside; after R it sends it again
    code: str  # of HL7 table 0357
    name: str


BAD_STRUCTURE = Refusal("E", "100", "Segment sequence error")
BAD_CONTENT = Refusal("E", "102", "Data type error")
FAILED = Refusal("E", "207", "Application internal error")
NOT_STORED = Refusal("R", "207", "Application internal error")


_ACCEPTED = ("0", "Message accepted")
_CONDITIONS = {  # of HL7 table 0357, by the reason for an omission
    **dict.fromkeys(
        ("no_time", "missing_unit", "no_specimen", "no_patient"), ("101", "Required field missing")
    ),
    "ambiguous": ("205", "Duplicate key identifier"),
    **dict.fromkeys(("bad_value", "implausible", "ahead_of_time"), ("102", "Data type error")),
    **dict.fromkeys(("unmapped", "bad_unit", "bad_status"), ("103", "Table value not found")),
}


def _warnings(header: Segment, omissions: Sequence[Omission]) -> list[list[str]]:
    """An ERR for each omission. Before version 2.5 an answer has one ERR, whose only field repeats."""
    separators = header.separators
    join = separators.component.join
    if omissions and "2.1" <= header.get(12) < "2.5":
        places = (
            join([name, str(count), "", separators.subcomponent.join([reason, "", "L"])])
            for (name, count), reason, _ in omissions
        )
        return [["ERR", separators.repetition.join(places)]]
    segments = []
    for (name, count), reason, detail in omissions:
        condition = join([*_CONDITIONS.get(reason, _ACCEPTED), "HL70357"])
        text = separators.escaped(detail) if detail else ""
        segments.append(["ERR", "", join([name, str(count)]), condition, "W", reason, "", "", text])
    return segments


def _level(header: Segment, failed: bool) -> str | None:
    """`C` for a commit acknowledgement, `A` for an application one, or None if none is wanted."""
    commit, application = header.get(15).upper(), header.get(16).upper()
    wanted = ("AL", "ER" if failed else "SU")
    if commit in wanted:
        return "C"
    if application in wanted:
        return "A"
    declined = application in ("NE", "ER", "SU") and commit in ("NE", "ER", "SU")
    return None if declined or header.get(9) == "ACK" else "A"


def acknowledgement(
    header: Segment, refusal: Refusal | None = None, text: str = "", omissions: Sequence[Omission] = ()
) -> bytes | None:
    level = _level(header, refusal is not None)
    if level is None:
        return None
    letter = refusal.letter if refusal else "A"
    if level == "C" and refusal is NOT_STORED:
        letter = "E"  # a commit reject is only for a type, version or processing id that is never taken
    separators = header.separators
    trigger, text = separators.escaped(header.get(9, 2)), separators.escaped(text)
    enhanced = "NE" if header.get(15) or header.get(16) else ""
    sender = [header.raw(5) or "msofa", header.raw(6)]
    receiver = [header.raw(3), header.raw(4)]
    now = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime())
    kind = separators.component.join(["ACK", trigger, "ACK"])
    control_id, processing_id, version = secrets.token_hex(10), header.raw(11) or "P", header.raw(12) or "2.5"
    msh = ["MSH", separators.others, *sender, *receiver, now, "", kind, control_id, processing_id, version]
    segments = [[*msh, "", "", enhanced, enhanced], ["MSA", level + letter, header.raw(10), text]]
    if refusal:
        code = separators.component.join([refusal.code, refusal.name, "HL70357"])
        segments.append(["ERR", "", "", code, "E", "", "", "", text])
    segments += _warnings(header, omissions)
    lines = (separators.field.join(fields).rstrip(separators.field) for fields in segments)
    return "".join(line.replace("\n", " ").replace("\x1c", " ") + "\r" for line in lines).encode()
