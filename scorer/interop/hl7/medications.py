"""Administrations from the medication record (RXA)."""

import re

from scorer.interop import values
from scorer.interop.hl7.message import ABSENT, Hl7Reader, PatientGroup, Segment
from scorer.interop.messages import SETTINGS, Reading, Results, Status, Subject
from windows.arrays import DAY, HOUR, MINUTE, SECOND

_PER_TIME = re.compile(r"([SMHD])([1-9][0-9]{0,3})")  # RXA-12: H1 is "per hour"
_DURATIONS = {"S": SECOND, "M": MINUTE, "H": HOUR, "D": DAY}


def _infusion(reader: Hl7Reader, given: Segment, reading: Reading, time: int) -> Reading | None:
    amount, units = values.number_in(given.get(6)), reader.units(given, 7)
    end = reader.clock.first(given.get(4))
    until = end if end is not None and end > time else None
    if amount == 0:
        return reading._replace(value=values.stopped(reading.code))
    if not values.is_rate(units):
        if per := _PER_TIME.fullmatch(given.get(12).upper()):
            duration = _DURATIONS[per[1]] * int(per[2])
        elif until is not None and until - time >= values.SHORTEST_INFUSION_MS:
            duration = until - time
        else:
            reader.findings.skipped.append("bolus")
            return None
        amount, units = (None, []) if amount is None else values.mean_rate(amount, units, duration)
    if amount is None:
        return reading._replace(value=values.running(reading.code), until=until)
    unit = values.unit_of(reader.codes, reading.code, units, reader.findings)
    return reading._replace(value=amount, unit=unit, until=until)


def _administration(reader: Hl7Reader, control: Segment, given: Segment, route: Segment) -> Reading | None:
    meaning = reader.drug(given.codings(5))
    if meaning is None or reader.codes.words.route(*route.words(1)) == "local":
        return None
    time = reader.clock.first(given.get(3))
    reading = Reading(
        meaning.code,
        time,
        status=Status.CORRECTED if given.get(21) == "U" else Status.FINAL,
        order=control.get(3) or control.get(2),
        item=f"{meaning.name} {given.get(1)} {given.get(2)}",
        line=meaning.name if meaning.code == "sedation" else "",
    )
    if given.get(21) == "D":
        return reading._replace(status=Status.WITHDRAWN)
    if time is None:
        reader.findings.skipped.append("no_time")
        return None
    # A dose that is refused or not administered says nothing of the others, but a rate of 0 is a stop.
    halted = values.number_in(given.get(6)) == 0 and values.is_rate(reader.units(given, 7))
    if given.get(20) in ("RE", "NA") and not (halted and meaning.code in SETTINGS):
        return reading._replace(status=Status.WITHDRAWN) if reading.status is Status.CORRECTED else None
    if meaning.code in SETTINGS:
        return _infusion(reader, given, reading, time)
    return reading if meaning.code == "antibiotic" else None


def read_administrations(reader: Hl7Reader, subject: Subject, group: PatientGroup) -> None:
    readings, control, waiting = [], ABSENT, list[Segment]()
    for segment in [*group.segments, Segment("ORC", [])]:
        if segment.name == "RXA":
            waiting.append(segment)
        elif segment.name in ("RXR", "ORC"):  # one route follows any number of administrations
            route = segment if segment.name == "RXR" else ABSENT
            readings += [_administration(reader, control, given, route) for given in waiting]
            waiting, control = [], segment if segment.name == "ORC" else control
    if found := list(filter(None, readings)):
        issued = reader.clock.if_clear(reader.header.get(7)) or 0
        reader.findings.messages.append(Results(subject, found, issued))
