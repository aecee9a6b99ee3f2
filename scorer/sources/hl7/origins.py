"""An HL7 message's readings as they were charted."""

from zoneinfo import ZoneInfo

from scorer.interop.clock import Clock, parse_time
from scorer.interop.hl7.message import ABSENT, PatientGroup, Segment
from scorer.interop.hl7.patients import subject_of
from scorer.interop.messages import Findings, Reading, Results
from scorer.sources.charted import ChartedReadings, as_read, origin_at
from scorer.sources.origins import ReadingOrigin
from scorer.vocabulary.codes import CodeMap, Meaning
from windows.catalogue import CATALOGUE

_FIELDS = {"OBX": (3, 5, 6), "RXA": (5, 6, 7)}  # of the item, its value and its unit


def _origin(where: str, segment: Segment) -> ReadingOrigin:
    item, value, unit = _FIELDS[segment.name]
    label, text = segment.get(item, 2), " ".join(filter(None, segment.components(value)[:4]))
    return origin_at(where, segment.get(item) or label, text, next(reversed(segment.units(unit)), ""), label)


def _meaning(codes: CodeMap, segment: Segment) -> Meaning | None:
    if segment.name not in _FIELDS:
        return None
    codings = segment.codings(_FIELDS[segment.name][0])
    return codes.drug(codings) if segment.name == "RXA" else codes.meaning(codings)


def note_origins(
    charted: ChartedReadings,
    where: str,
    segments: list[Segment],
    findings: Findings,
    codes: CodeMap,
    zone: ZoneInfo,
) -> None:
    by_part = {segment.part: segment for segment in segments}
    for results in findings.messages:
        if isinstance(results, Results):
            parts = {(reading.item, reading.time): by_part[part] for part, reading in results.parts}
            for reading in results.readings:
                segment = parts.get((reading.item, reading.time), ABSENT)
                is_own = segment.name == "RXA" or _meaning(
                    codes, segment
                )  # a pump's rate has several segments
                charted.add(
                    results.subject, reading, _origin(where, segment) if is_own else as_read(where, reading)
                )

    reasons = {one.part: one.reason for one in findings.omissions if one.reason in findings.skipped}
    clock, latest = Clock(zone, None, parse_time(segments[0].get(7))), dict[str, Segment]()
    for segment in segments if reasons else ():
        latest[segment.name] = segment
        if segment.part in reasons and (meaning := _meaning(codes, segment)) and meaning.code in CATALOGUE:
            time = clock.if_clear(
                segment.get(3 if segment.name == "RXA" else 14), latest.get("OBR", ABSENT).get(7)
            )
            subject = subject_of(codes, PatientGroup(list(latest.values())))
            charted.add(subject, Reading(meaning.code, time), _origin(where, segment), reasons[segment.part])
