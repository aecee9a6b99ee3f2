"""Whom a message is about (PID, PV1, MRG), and the ADT events that move them."""

import re
from typing import Literal

from scorer.interop.clock import birth_time, date_of
from scorer.interop.hl7.message import Hl7Reader, PatientGroup, Segment
from scorer.interop.messages import (
    NOT_PERSONAL,
    Cancellation,
    Demographics,
    Identifier,
    Merge,
    Move,
    Movement,
    Outcome,
    Place,
    Subject,
    Unreadable,
    bounded,
)
from scorer.vocabulary.codes import CodeMap
from windows.arrays import DAY

TRANSFERS = ("A02", "A06", "A07", "A17")
CANCELLATIONS: dict[str, Literal["admit", "transfer", "discharge"]] = {
    "A11": "admit",
    "A12": "transfer",
    "A13": "discharge",
}
MERGES = ("A06", "A07", "A18", "A30", "A34", "A35", "A36", "A39", "A40", "A41", "A42", "A47", "A49", "A50")
UPDATES = ("A04", "A05", "A08", "A28", "A31")
_KNOWN = {"A01", *TRANSFERS, "A03", *CANCELLATIONS, *MERGES, *UPDATES}
_MAX_IDENTIFIERS = 50


def _issuer(number: Segment) -> str:
    """By its local name, else as FHIR would write it."""
    if name := number.get(1, 4):
        return bounded(name)
    universal = bounded(number.universal_id(1, 4))
    return f"urn:oid:{universal}" if universal[:1].isdigit() else universal


def _identifiers(codes: CodeMap, segment: Segment, *fields: int) -> tuple[Identifier, ...]:
    """Those of the first of these fields that has any."""
    for number in fields:
        found = [
            Identifier(bounded(value), codes.authority(_issuer(one)), one.get(1, 5) in ("MR", "MRN"))
            for one in segment.repetitions(number)[:_MAX_IDENTIFIERS]
            if (value := one.get(1)) and not value.lower().startswith("unknown")
            if one.get(1, 5) not in NOT_PERSONAL
        ]
        if found:
            return tuple(found)
    return ()


def _visit(*numbers: str) -> tuple[str, ...]:
    return tuple(bounded(number) for number in numbers if number)[:1]


def place_of(ward: str, room: str, bed: str, facility: str = "") -> Place:
    return Place(bounded(ward), bounded("-".join(filter(None, (room, bed)))), bounded(facility))


def is_icu(codes: CodeMap, place: Place) -> bool:
    return codes.is_icu(place.ward, f"{place.ward}/{place.bed}", f"{place.facility}/{place.ward}")


def _place(visit: Segment, number: int) -> Place:
    return place_of(*[*visit.components(number), "", "", "", ""][:4])


def subject_of(codes: CodeMap, group: PatientGroup) -> Subject:
    patient, visit = group.first("PID"), group.first("PV1")
    return Subject(
        _identifiers(codes, patient, 3, 2), _visit(visit.get(19), patient.get(18)), _place(visit, 3)
    )


def _discharge(reader: Hl7Reader, group: PatientGroup, time: int, is_update: bool = False) -> Move:
    patient, visit = group.first("PID"), group.first("PV1")
    admitted, died = reader.clock.first(visit.get(44)), reader.clock.first(patient.get(29))
    # The patient's record also tells of a death after the visit, which is not its outcome.
    if died is not None and (admitted is None or admitted <= died) and died <= time:
        return Move("discharge", died, outcome="dead")
    disposition, day = visit.components(36)[:2], date_of(patient.get(29))
    died_later = day is not None and day > time + DAY // 2  # a date has no zone
    undated = died is None and not died_later and (day is not None or patient.get(30) == "Y")
    if re.fullmatch(r"[0-9]{2}", visit.get(36)):  # a standard code, where a local one might mean death
        undated = False
    outcome: Outcome = None
    if reader.codes.is_death(*disposition) or (undated and not is_update):
        outcome = "dead"
    elif not undated and (any(disposition) or patient.get(30) == "N"):
        outcome = "alive"
    return Move("discharge", time, outcome=outcome)


def read_movement(reader: Hl7Reader, trigger: str, event: Segment, group: PatientGroup) -> None:
    codes, clock, messages = reader.codes, reader.clock, reader.findings.messages
    if trigger not in _KNOWN:
        reader.findings.skipped.append("message_type")
        return
    subject, patient, visit = subject_of(codes, group), group.first("PID"), group.first("PV1")
    if not subject.patient and not subject.visit:
        raise Unreadable("the message names neither a patient (PID-3) nor a visit (PV1-19)")
    subject = subject._replace(test=reader.header.get(11).upper() in ("T", "D"))
    if trigger in MERGES and (merge := group.first("MRG")).fields:
        prior = Subject(_identifiers(codes, merge, 1, 4), _visit(merge.get(5), merge.get(3)))
        messages.append(Merge(subject, prior))
    sex = {"F": "female", "M": "male"}.get(patient.get(8).upper())
    messages.append(Demographics(subject, birth_time(patient.get(7)), sex))

    def time(*preferred: str) -> int:
        found = clock.first(*preferred, event.get(6), event.get(2), reader.header.get(7))
        if found is None:
            raise Unreadable("the event has no time in EVN-6, EVN-2 or MSH-7")
        return found

    def arrival(kind: Literal["admit", "transfer"], *preferred: str) -> Move:
        return Move(kind, time(*preferred), subject.place, is_icu(codes, subject.place), test=subject.test)

    placed = bool(subject.place.ward or subject.place.bed)
    if trigger == "A01":
        move = arrival("admit", visit.get(44))
        messages.append(Movement(subject, "add", move, announced=clock.first(event.get(6), event.get(2))))
    elif trigger in TRANSFERS and placed:
        messages.append(Movement(subject, "add", arrival("transfer"), origin=_place(visit, 6)))
    elif trigger in TRANSFERS:
        reader.findings.skipped.append("no_location")
    elif trigger == "A03":
        messages.append(Movement(subject, "add", _discharge(reader, group, time(visit.get(45)))))
    elif trigger in CANCELLATIONS:
        messages.append(Cancellation(subject, CANCELLATIONS[trigger], clock.first(event.get(6))))
    elif trigger == "A08" and visit.fields:
        left = clock.first(visit.get(45))
        move = arrival("transfer") if left is None else _discharge(reader, group, left, is_update=True)
        messages.append(Movement(subject, "update", move, admitted=clock.first(visit.get(44))))
