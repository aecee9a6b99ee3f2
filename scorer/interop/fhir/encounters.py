"""An Encounter as the moves of a visit."""

from bisect import bisect_right
from typing import NamedTuple

from scorer.interop.fhir.references import (
    FhirContext,
    codings_of,
    identifier_in,
    name_of,
    relative,
    visit_numbers,
    words_of,
)
from scorer.interop.fhir.resources import Concept, Encounter, EncounterLocation, Location, Reference
from scorer.interop.messages import (
    EncounterState,
    Findings,
    Move,
    Outcome,
    Place,
    Subject,
    Unreadable,
    bounded,
)
from scorer.interop.unknowns import Unknown

_NOT_BEGUN = ("planned", "cancelled", "entered-in-error")
_WITHOUT_A_BED = ("AMB", "FLD", "HH", "PRENC", "VR")
_LEVELS = {"bd": "bed", "ro": "room", "wa": "ward"}
_MAX_LOCATION_DEPTH = 8


class _BedInterval(NamedTuple):
    start: int | None
    end: int | None
    labels: dict[str, str]  # by level, for the location and those that it is part of
    level: str
    icu: bool


def _level(*types: Concept | None) -> str:
    return next((_LEVELS[word] for kind in types for word in words_of(kind) if word in _LEVELS), "")


def _is_numbered_in(encounter: Encounter, systems: set[str]) -> bool:
    return any(identifier.get("system") in systems for identifier in encounter.get("identifier", ()))


def _says_icu(context: FhirContext, types: list[Concept]) -> bool:
    codes = (coding.get("code") for one in types for coding in one.get("coding", ()))
    return not context.codes.icu_encounters.isdisjoint(codes)


def _is_icu_throughout(context: FhirContext, encounter: Encounter) -> bool:
    """`--icu-locations` decides. A file may be read without it, if its encounters say what they are."""
    if context.codes.names_icus:
        return context.codes.is_icu()
    types = [*encounter.get("type", ()), encounter.get("serviceType", {})]
    return _is_numbered_in(encounter, context.codes.icu_encounters) or _says_icu(context, types)


def _bed_interval(context: FhirContext, encounter: Encounter, entry: EncounterLocation) -> _BedInterval:
    reference: Reference | None = entry["location"]
    labels: dict[str, str] = {}
    names, types, stated = [], list[Concept](), entry.get("physicalType")
    for _ in range(_MAX_LOCATION_DEPTH):
        if not reference:
            break
        location: Location = context.resolve(reference, encounter, "Location")
        target = relative(reference.get("reference", ""))
        stated_identifier = identifier_in(target, "Location") or reference.get("identifier", {})
        known_as = [
            location.get("name", ""),
            reference.get("display", ""),
            stated_identifier.get("value", ""),
        ]
        known_as += [] if "?" in target else [target.rpartition("/")[2], target]
        known_as += [
            location.get("id", ""),
            *(one.get("value", "") for one in location.get("identifier", ())),
        ]
        names += known_as
        types += location.get("type", ())
        level = _level(stated, location.get("physicalType"))
        labels.setdefault(level or "ward", bounded(next(filter(None, known_as), "")))
        reference, stated = location.get("partOf"), None
    period = entry.get("period", {})
    start, end = context.clock.first(period.get("start", "")), context.clock.first(period.get("end", ""))
    icu = context.codes.is_icu(*names) if context.codes.names_icus else _says_icu(context, types)
    return _BedInterval(start, end, labels, next(iter(labels), ""), icu)


def _with_ends(entries: list[EncounterLocation], intervals: list[_BedInterval]) -> list[_BedInterval]:
    """The patient has left a `completed` location. If nobody says when, that was at the next arrival.

    If the present location has no period either, only that one is kept, as from a sender that lists no past.
    """
    left = [
        entry.get("status") == "completed" and one.end is None
        for entry, one in zip(entries, intervals, strict=True)
    ]
    present = [one for one, has_left in zip(intervals, left, strict=True) if not has_left]
    starts = sorted(one.start for one in intervals if one.start is not None)
    undated = any(one.start is None and one.end is None for one in present)
    ended = []
    for one, has_left in zip(intervals, left, strict=True):
        if not has_left:
            ended.append(one)
        elif not undated:
            later = bisect_right(starts, one.start) if one.start is not None else 0
            ended.append(one._replace(end=starts[later] if later < len(starts) else None))
    return ended


def _place_at(bed_intervals: list[_BedInterval], began: int, time: int) -> tuple[Place, bool]:
    """The patient's place at this time. At each level the latest arrival wins; on a tie, an ICU wins."""
    latest: dict[str, _BedInterval] = {}
    for interval in sorted(bed_intervals, key=lambda one: (one.start or began, one.icu)):
        if (interval.start or began) <= time and (interval.end is None or time < interval.end):
            latest[interval.level] = interval
    labels = {level: label for interval in latest.values() for level, label in interval.labels.items()}
    bed = "-".join(filter(None, (labels.get("room"), labels.get("bed"))))
    return Place(labels.get("ward", ""), bounded(bed)), any(interval.icu for interval in latest.values())


def _outcome(context: FhirContext, encounter: Encounter, findings: Findings) -> Outcome:
    disposition = encounter.get("hospitalization", {}).get("dischargeDisposition")
    outcome = context.codes.outcome(*words_of(disposition))
    if outcome is None and (codings := codings_of(disposition)):
        findings.unmapped.append(Unknown.of_disposition(codings[0].code, codings[0].text))
    return outcome


def _may_be_icu(context: FhirContext, encounter: Encounter) -> bool:
    elsewhere = _is_numbered_in(encounter, context.codes.not_icu_encounters)
    outpatient = encounter.get("class", {}).get("code") in _WITHOUT_A_BED
    return not elsewhere and not (outpatient and context.codes.is_icu())


def read_encounter(context: FhirContext, encounter: Encounter, findings: Findings) -> EncounterState:
    source, issued = name_of(encounter), context.issued(encounter)
    if not source:
        raise Unreadable("an Encounter needs an id or an identifier")
    whole = context.visit(encounter.get("partOf"), encounter)
    subject = Subject(context.patient(encounter.get("subject"), encounter), visit_numbers(encounter) + whole)
    if encounter["status"] in _NOT_BEGUN:
        return EncounterState(subject, source, [], issued)
    entries = [
        one for one in encounter.get("location", ()) if one.get("status") not in ("planned", "reserved")
    ]
    bed_intervals = _with_ends(entries, [_bed_interval(context, encounter, entry) for entry in entries])
    period = encounter.get("period", {})
    starts = [one.start for one in bed_intervals if one.start is not None]
    ends = [one.end for one in bed_intervals if one.end is not None]
    began = context.clock.first(period.get("start", "")) or min(starts, default=None)
    if began is None:
        raise Unreadable("Encounter.period.start needs a time of day")
    # The end of an encounter that is in progress is only a plan.
    is_over = encounter["status"] in ("finished", "unknown")
    ended = context.clock.first(period.get("end", "")) if is_over else None
    if ended is None and encounter["status"] == "finished":
        ended = max(ends) if ends and len(ends) == len(bed_intervals) else issued or context.clock.now
    if ended is not None and ended < began:
        raise Unreadable("Encounter.period ends before it starts")

    moves: list[Move] = []
    eligible, everywhere = _may_be_icu(context, encounter), _is_icu_throughout(context, encounter)
    times = sorted({began, *(at for at in starts + ends if began < at and (ended is None or at < ended))})
    for time in times:
        place, icu = _place_at(bed_intervals, began, time)
        icu = eligible and (icu or everywhere)
        if not moves or ((place, icu) != (moves[-1].place, moves[-1].icu) and (any(place) or not icu)):
            moves.append(Move("transfer" if moves else "admit", time, place, icu))
    if ended is not None:
        moves.append(
            Move("leave" if whole else "discharge", ended, outcome=_outcome(context, encounter, findings))
        )
    moves = [move._replace(source=source, part=bool(whole)) for move in moves]
    undated, own_stay = (
        bool(bed_intervals) and not starts,
        _is_numbered_in(encounter, context.codes.icu_encounters),
    )
    return EncounterState(subject, source, moves, issued, undated, own_stay)
