"""`--icu-locations` for files of HL7 messages and FHIR resources."""

from collections import Counter

from scorer.io.options import ReadOptions
from scorer.vocabulary.codes import CodeMap

_MAX_NAMED = 200


def code_map_for(options: ReadOptions) -> CodeMap:
    return CodeMap(options.items, options.icu_locations.split(","))


def locations_seen(locations: Counter[str]) -> str:
    """The end of a refusal, which helps the user to choose."""
    if not locations:
        return ""
    names = sorted(name for name, _ in locations.most_common(_MAX_NAMED))
    more = f" and {len(locations) - len(names):,} more" if len(locations) > len(names) else ""
    return f"; its locations are {', '.join(map(repr, names))}{more}"
