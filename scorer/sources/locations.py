"""`--icu-locations` for files of HL7 messages and FHIR resources."""

from collections import Counter
from collections.abc import Iterable

from scorer.errors import UnusableInput
from scorer.interop.patient_index import PatientRecord
from scorer.interop.unknowns import NEEDS_ICU_LOCATIONS, locations_seen
from scorer.io.options import ReadOptions
from scorer.vocabulary.codes import CodeMap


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
