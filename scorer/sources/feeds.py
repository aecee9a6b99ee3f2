"""What the readers of HL7 and FHIR files share: `--icu-locations`, the names of stays, and the notes."""

from collections import Counter
from collections.abc import Container, Iterable

from scorer.errors import UnusableInput
from scorer.interop.patient_index import PatientRecord
from scorer.interop.router import explained
from scorer.interop.unknowns import NEEDS_ICU_LOCATIONS, locations_seen
from scorer.io.options import ReadOptions
from scorer.sources.source import SourceReject
from scorer.vocabulary.codes import CodeMap

_REJECTED = {
    "no_time": ("bad_time", "the result has no time of day"),
    "bad_value": ("bad_value", "the value is neither a number nor a known answer"),
}


def note_skipped(reasons: list[str], where: str, rejects: list[SourceReject], left_out: Counter[str]) -> None:
    """Add each part that gave no reading to the rejects if it is faulty, or else count it for a note."""
    for why in reasons:
        if why in _REJECTED:
            rejects.append(SourceReject(where, *_REJECTED[why]))
        else:
            left_out[why] += 1


def left_out_notes(left_out: Counter[str]) -> list[str]:
    counts = ", ".join(f"{count:,} {explained(why)}" for why, count in left_out.most_common())
    return [f"left out: {counts}"] if counts else []


def stay_name(number: str, taken: Container[str]) -> str:
    """Later stays of one number end in -2, -3 and so on."""
    name, count = number, 1
    while name in taken:
        name = f"{number}-{(count := count + 1)}"
    return name


def code_map_for(options: ReadOptions) -> CodeMap:
    return CodeMap(options.items, options.icu_locations.split(","))


def no_icu_stay(name: str, codes: CodeMap, wards: Counter[str]) -> UnusableInput:
    if codes.names_icus:
        return UnusableInput(f"{name} has no admission to one of --icu-locations{locations_seen(wards)}")
    return UnusableInput(f"{name} {NEEDS_ICU_LOCATIONS}{locations_seen(wards)}")


def other_ward_notes(patients: Iterable[PatientRecord]) -> list[str]:
    """A note that shows an ICU which the option misses or misspells."""
    moves = [move for patient in patients for move in patient.moves if move.place.ward]
    icus = {move.place.ward for move in moves if move.icu}
    others = Counter(move.place.ward for move in moves if move.place.ward not in icus)
    return (
        [f"outside the ICUs (see --icu-locations){locations_seen(others).replace(';', ',', 1)}"]
        if others
        else []
    )
