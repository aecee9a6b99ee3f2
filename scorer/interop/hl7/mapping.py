"""Maps an HL7 message according to its type."""

from zoneinfo import ZoneInfo

from scorer.interop.clock import Clock, parse_time
from scorer.interop.hl7.medications import read_drug_orders
from scorer.interop.hl7.message import ABSENT, Hl7Reader, PatientGroup, Segment
from scorer.interop.hl7.patients import (
    identification_of,
    personal_words,
    read_movement,
    subject_of,
    training_sender,
)
from scorer.interop.hl7.results import read_facts, read_results
from scorer.interop.messages import Findings, Unreadable
from scorer.vocabulary.codes import CodeMap

_RESULTS = ("ORU", "OUL", "ORM", "OML")
_DRUG_ORDERS = ("RAS", "ORM", "OMP", "RDE", "RGV")
_ALARMS = ("R40", "R41")
_MAX_MOVEMENTS = 100


def _groups(segments: list[Segment]) -> list[PatientGroup]:
    groups, has_patient = [PatientGroup([])], False
    for segment in segments:
        if segment.name == "PID":
            if has_patient:
                groups.append(PatientGroup([]))
            has_patient = True
        groups[-1].segments.append(segment)
    return groups


def resend_content(data: bytes, header: Segment) -> bytes:
    """What is the same when the message is sent again. A resend may have a new time in its header."""
    return data.replace(header.raw(7).encode(), b"", 1) if header.raw(10) else data


def read_message(
    segments: list[Segment], codes: CodeMap, zone: ZoneInfo | None, now: int, identify: bool = False
) -> Findings:
    header, groups = segments[0], _groups(segments)
    reader = Hl7Reader(codes, Clock(zone, now, parse_time(header.get(7))), header, Findings())
    kind, trigger = header.get(9).upper(), header.get(9, 2).upper()
    if not kind:
        raise Unreadable("the message has no type in MSH-9")
    if kind == "ADT":
        if len(groups) > _MAX_MOVEMENTS:
            raise Unreadable(f"an ADT message may concern at most {_MAX_MOVEMENTS} patients")
        event, reader.findings.personal = groups[0].first("EVN"), personal_words(segments)
        for group in groups:
            read_movement(reader, trigger or event.get(1), event, group)
            read_facts(reader, subject_of(codes, group), event, group)
    elif trigger in _ALARMS or "_ACM_" in header.raw(21):
        reader.findings.skipped.append("alarm")
    elif kind in _RESULTS or kind in _DRUG_ORDERS:
        for group in groups:
            subject = subject_of(codes, group)
            if kind in _RESULTS:
                read_results(reader, kind, subject, group)
            if kind in _DRUG_ORDERS:
                read_drug_orders(reader, subject, group)
            if kind == "RAS":
                read_facts(reader, subject, ABSENT, group)
        is_empty = not (reader.findings.messages or reader.findings.skipped)
        if is_empty and kind in ("ORU", "OUL") and all(one.name != "OBX" for one in segments):
            reader.findings.skipped.append("no_result")
    else:
        reader.findings.skipped.append("message_type")
    if reader.findings.unmapped:
        personal = personal_words(segments)
        reader.findings.unmapped = [one.without(personal) for one in reader.findings.unmapped]
    if identify and reader.findings.messages:
        issued = 0  # a laboratory or a device may still have a name that registration has corrected
        if kind == "ADT":
            issued = min(now, reader.clock.if_clear(groups[0].first("EVN").get(2), header.get(7)) or now)
        reader.findings.identifications = [identification_of(codes, group, issued) for group in groups]
    if reader.findings.messages and (sender := training_sender(codes, header)):
        reader.findings.mark_as_test()
        reader.findings.unmapped.append(sender)
    return reader.findings
