"""An Encounter as the moves of a visit."""

from typing import NamedTuple

from scorer.interop.fhir import resources as shapes
from scorer.interop.fhir.references import Context, name_of, relative, visit_numbers, words_of
from scorer.interop.messages import EncounterState, Move, Outcome, Place, Subject, Unreadable, bounded

_NOT_BEGUN = ("planned", "cancelled", "entered-in-error")
_WITHOUT_A_BED = ("AMB", "FLD", "HH", "PRENC", "VR")
_LEVELS = {"bd": "bed", "ro": "room", "wa": "ward"}
_DEEPEST = 8


class _Sojourn(NamedTuple):
    start: int | None
    end: int | None
    labels: dict[str, str]  # by level, for the location and those that it is part of
    level: str
    icu: bool


def _level(*types: shapes.Concept | None) -> str:
    return next((_LEVELS[word] for kind in types for word in words_of(kind) if word in _LEVELS), "")


def _sojourn(context: Context, encounter: shapes.Encounter, entry: shapes.Whereabouts) -> _Sojourn:
    reference: shapes.Reference | None = entry["location"]
    labels: dict[str, str] = {}
    names, stated = [], entry.get("physicalType")
    for _ in range(_DEEPEST):
        if not reference:
            break
        location: shapes.Location = context.resolve(reference, encounter, "Location")
        target = relative(reference.get("reference", ""))
        known_as = [
            *(location.get("name", ""), reference.get("display", "")),
            *(reference.get("identifier", {}).get("value", ""), target.rpartition("/")[2], target),
        ]
        names += known_as
        level = _level(stated, location.get("physicalType"))
        labels.setdefault(level or "ward", bounded(next(filter(None, known_as), "")))
        reference, stated = location.get("partOf"), None
    period = entry.get("period", {})
    start, end = context.clock.first(period.get("start", "")), context.clock.first(period.get("end", ""))
    return _Sojourn(start, end, labels, next(iter(labels), ""), context.codes.is_icu(*names))


def _whereabouts(sojourns: list[_Sojourn], began: int, time: int) -> tuple[Place, bool]:
    """Where the patient is at this time. At each level the latest arrival holds, and an ICU on a tie."""
    latest: dict[str, _Sojourn] = {}
    for sojourn in sorted(sojourns, key=lambda one: (one.start or began, one.icu)):
        if (sojourn.start or began) <= time and (sojourn.end is None or time < sojourn.end):
            latest[sojourn.level] = sojourn
    labels = {level: label for sojourn in latest.values() for level, label in sojourn.labels.items()}
    bed = "-".join(filter(None, (labels.get("room"), labels.get("bed"))))
    return Place(labels.get("ward", ""), bounded(bed)), any(sojourn.icu for sojourn in latest.values())


def _outcome(context: Context, encounter: shapes.Encounter) -> Outcome:
    disposition = words_of(encounter.get("hospitalization", {}).get("dischargeDisposition"))
    return "dead" if context.codes.is_death(*disposition) else "alive" if disposition else None


def _may_be_icu(context: Context, encounter: shapes.Encounter) -> bool:
    systems = {identifier.get("system") for identifier in encounter.get("identifier", ())}
    outpatient = encounter.get("class", {}).get("code") in _WITHOUT_A_BED
    return not systems & context.codes.not_icu_encounters and (context.codes.names_icus or not outpatient)


def read_encounter(context: Context, encounter: shapes.Encounter) -> EncounterState:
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
    sojourns = [_sojourn(context, encounter, entry) for entry in entries]
    period = encounter.get("period", {})
    starts = [one.start for one in sojourns if one.start is not None]
    ends = [one.end for one in sojourns if one.end is not None]
    began = context.clock.first(period.get("start", "")) or min(starts, default=None)
    if began is None:
        raise Unreadable("Encounter.period.start needs a time of day")
    # The end of an encounter that is in progress is only a plan.
    ended = (
        context.clock.first(period.get("end", "")) if encounter["status"] in ("finished", "unknown") else None
    )
    if ended is None and encounter["status"] == "finished":
        ended = max(ends) if ends and len(ends) == len(sojourns) else issued or context.clock.now
    if ended is not None and ended < began:
        raise Unreadable("Encounter.period ends before it starts")

    moves: list[Move] = []
    eligible, everywhere = _may_be_icu(context, encounter), not context.codes.names_icus
    times = sorted({began, *(at for at in starts + ends if began < at and (ended is None or at < ended))})
    for time in times:
        place, icu = _whereabouts(sojourns, began, time)
        icu = eligible and (icu or everywhere)
        if not moves or ((place, icu) != (moves[-1].place, moves[-1].icu) and (any(place) or not icu)):
            moves.append(Move("transfer" if moves else "admit", time, place, icu))
    if ended is not None:
        moves.append(Move("leave" if whole else "discharge", ended, outcome=_outcome(context, encounter)))
    moves = [move._replace(source=source, part=bool(whole)) for move in moves]
    return EncounterState(subject, source, moves, issued, undated=bool(sojourns) and not starts)
