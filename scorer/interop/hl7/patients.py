"""Whom a message is about (PID, PV1, MRG), and the ADT events that move them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from scorer.interop.clock import birth_time, date_of
from scorer.interop.hl7.message import ABSENT, Hl7Reader, PatientGroup, Segment, Separators
from scorer.interop.messages import (
    NOT_PERSONAL,
    Cancellation,
    Death,
    Demographics,
    Identification,
    Identifier,
    Merge,
    Move,
    Movement,
    Outcome,
    Place,
    Subject,
    Unreadable,
    VisitMove,
    bounded,
    short_name,
)
from scorer.interop.unknowns import Unknown, words_in
from scorer.vocabulary.codes import CodeMap
from windows.arrays import DAY

TRANSFERS = ("A02", "A06", "A07", "A17")
CANCELLATIONS: dict[str, Literal["admit", "transfer", "discharge", "visit"]] = {
    "A11": "admit",
    "A12": "transfer",
    "A13": "discharge",
    "A23": "visit",
}
MERGES = ("A06", "A07", "A18", "A30", "A34", "A35", "A36", "A39", "A40", "A41", "A42", "A47", "A49", "A50")
UPDATES = ("A04", "A05", "A08", "A28", "A31")
VISIT_MOVES = ("A44", "A45")
_KNOWN = {"A01", *TRANSFERS, "A03", *CANCELLATIONS, *MERGES, *VISIT_MOVES, *UPDATES}
_NOT_IN_A_BED = ("P", "N")  # of HL7 table 0004: a planned admission, and no visit at all
_MAX_IDENTIFIERS = 50
_PERSONAL = {  # fields, and how many of their components
    "PID": ((2, 1), (3, 1), (5, 3), (6, 3), (9, 3), (13, 1), (18, 1), (19, 1)),
    "PV1": ((7, 3), (8, 3), (9, 3), (17, 3), (19, 1)),
    "ORC": ((10, 3), (12, 3)),
    "OBR": ((16, 3),),
    "OBX": ((16, 3),),
    "RXA": ((10, 3),),
    "NK1": ((2, 3),),
}


def _issuer(number: Segment) -> str:
    """By its local name, else as FHIR would write it."""
    if name := number.get(1, 4):
        return bounded(name)
    universal = bounded(number.universal_id(1, 4))
    return f"urn:oid:{universal}" if universal[:1].isdigit() else universal


def _identifiers(authority: Callable[[str], str], segment: Segment, *fields: int) -> tuple[Identifier, ...]:
    """Those of the first of these fields that has any."""
    for number in fields:
        found = [
            Identifier(bounded(value), authority(_issuer(one)), one.get(1, 5) in ("MR", "MRN"))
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


@lru_cache(maxsize=4096)
def _subject(codes: CodeMap, fields: tuple[str, ...], separators: Separators) -> Subject:
    """A feed repeats its patients, so each is read once."""
    named = Segment("", list(fields), separators)
    return Subject(
        _identifiers(codes.authority, named, 1, 2), _visit(named.get(3), named.get(4)), _place(named, 5)
    )


def subject_of(codes: CodeMap, group: PatientGroup) -> Subject:
    patient, visit = group.first("PID"), group.first("PV1")
    fields = patient.raw(3), patient.raw(2), visit.raw(19), patient.raw(18), visit.raw(3)
    read = _subject if sum(map(len, fields)) < 1000 else _subject.__wrapped__
    return read(codes, fields, group.segments[0].separators)


def identification_of(codes: CodeMap, group: PatientGroup, issued: int) -> Identification:
    patient = group.first("PID")
    names = patient.repetitions(5)[:_MAX_IDENTIFIERS]
    name = min(names, key=lambda one: one.get(1, 7) != "L", default=ABSENT)  # the legal one, else the first
    given = f"{name.get(1, 2)} {name.get(1, 3)}"
    identifiers = _identifiers(str, patient, 3, 2)
    return Identification(
        subject_of(codes, group), identifiers, short_name(name.get(1), given), issued=issued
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
    outcome: Outcome = reader.codes.outcome(*disposition)
    if outcome is None and any(disposition):
        reader.findings.unmapped.append(Unknown.of_disposition(*disposition))
    if outcome and re.fullmatch(r"[0-9]{2}", visit.get(36)):  # a standard code holds over the patient's flag
        undated = False
    if undated and outcome != "dead":
        outcome = None if is_update else "dead"
    elif outcome is None and (died_later or patient.get(30) == "N"):
        outcome = "alive"
    return Move("discharge", time, outcome=outcome)


def _death(
    reader: Hl7Reader, trigger: str, subject: Subject, event: Segment, patient: Segment
) -> list[Death]:
    """A time of death, or that the patient lives: PID-30 says so, PID-29 is deleted, or the discharge is."""
    died = reader.clock.first(patient.get(29))
    if died is None and not (patient.get(30) == "N" or patient.raw(29) == '""' or trigger == "A13"):
        return []
    sent = reader.clock.if_clear(reader.header.get(7), event.get(2)) or reader.clock.now or 0
    return [Death(subject, died, sent)]


def personal_words(segments: list[Segment]) -> set[str]:
    """The numbers and names that a message gives for its patients, their relatives and the staff."""
    return {
        word
        for segment in segments
        for field, components in _PERSONAL.get(segment.name, ())
        if segment.raw(field)
        for one in segment.repetitions(field)[:_MAX_IDENTIFIERS]
        for word in words_in(" ".join(one.components(1)[:components])[:200])
    }


def training_sender(codes: CodeMap, header: Segment) -> Unknown | None:
    """The sender, if the message is for training or debugging and the site has not said otherwise."""
    if (processing_id := header.get(11).upper()) not in ("T", "D"):
        return None
    application, facility = (header.get(field) or header.get(field, 2) for field in (3, 4))
    if codes.is_production(application, facility):
        return None
    return Unknown.of_sender(f"{application}/{facility}", f"processing id {processing_id}")


def read_movement(reader: Hl7Reader, trigger: str, event: Segment, group: PatientGroup) -> None:
    codes, clock, messages = reader.codes, reader.clock, reader.findings.messages
    subject, patient, visit = subject_of(codes, group), group.first("PID"), group.first("PV1")
    named = subject.patient or subject.visit
    if trigger not in _KNOWN:
        reader.findings.skipped.append("message_type")
        if named and patient.get(29):
            messages += _death(reader, trigger, subject, event, patient)
        return
    if not named:
        raise Unreadable("the message names neither a patient (PID-3) nor a visit (PV1-19)")
    merge, account = group.first("MRG"), bounded(patient.get(18))
    if trigger in MERGES and merge.fields:
        prior = Subject(_identifiers(codes.authority, merge, 1, 4), _visit(merge.get(5), merge.get(3)))
        messages.append(Merge(subject, prior))
    elif trigger in VISIT_MOVES:
        if not merge.fields:
            raise Unreadable(f"an {trigger} needs an MRG segment")
        number = _visit(merge.get(5), merge.get(3), visit.get(19), account)
        messages.append(VisitMove(subject, Subject(_identifiers(codes.authority, merge, 1, 4), number)))
    sex = {"F": "female", "M": "male"}.get(patient.get(8).upper())
    messages.append(Demographics(subject, birth_time(patient.get(7)), sex))
    messages += _death(reader, trigger, subject, event, patient)

    def time(*preferred: str) -> int:
        found = clock.first(*preferred, event.get(6), event.get(2), reader.header.get(7))
        if found is None:
            raise Unreadable("the event has no time in EVN-6, EVN-2 or MSH-7")
        return found

    def arrival(kind: Literal["admit", "transfer"], *preferred: str) -> Move:
        return Move(kind, time(*preferred), subject.place, is_icu(codes, subject.place))

    placed = bool(subject.place.ward or subject.place.bed)
    if trigger == "A01":
        move = arrival("admit", visit.get(44))
        messages.append(
            Movement(subject, "add", move, clock.first(event.get(6), event.get(2)), account=account)
        )
    elif trigger in TRANSFERS and placed:
        messages.append(
            Movement(subject, "add", arrival("transfer"), origin=_place(visit, 6), account=account)
        )
    elif trigger in TRANSFERS:
        reader.findings.skipped.append("no_location")
    elif trigger == "A03":
        messages.append(Movement(subject, "add", _discharge(reader, group, time(visit.get(45)))))
    elif trigger in CANCELLATIONS:
        messages.append(Cancellation(subject, CANCELLATIONS[trigger], clock.first(event.get(6))))
    elif trigger == "A08" and visit.fields:
        left = clock.first(visit.get(45))
        move = arrival("transfer") if left is None else _discharge(reader, group, left, is_update=True)
        admitted = clock.first(visit.get(44))
        has_left = (
            visit.get(45)
            or codes.outcome(*visit.components(36)[:2])
            or patient.get(29)
            or patient.get(30) == "Y"
        )
        in_house = not has_left and visit.get(2) not in _NOT_IN_A_BED and (admitted or 0) <= move.time
        messages.append(
            Movement(subject, "update", move, admitted=admitted, account=account, in_house=in_house)
        )
