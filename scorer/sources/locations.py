"""`--icu-locations` for files of HL7 messages and FHIR resources."""

from collections import Counter

from scorer.errors import UnusableInput
from scorer.interop.unknowns import NEEDS_ICU_LOCATIONS, locations_seen
from scorer.io.options import ReadOptions
from scorer.vocabulary.codes import CodeMap


def code_map_for(options: ReadOptions) -> CodeMap:
    return CodeMap(options.items, options.icu_locations.split(","))


def no_icu_stay(name: str, codes: CodeMap, wards: Counter[str]) -> UnusableInput:
    if codes.names_icus:
        return UnusableInput(f"{name} has no admission to one of --icu-locations{locations_seen(wards)}")
    return UnusableInput(f"{name} {NEEDS_ICU_LOCATIONS}{locations_seen(wards)}")
