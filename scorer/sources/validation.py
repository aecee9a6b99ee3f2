"""The checks that every source passes after it is read: limits, too many rejects, absent variables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.doubts import equal_urine_notes, lapse_notes
from scorer.sources.readmissions import split_readmissions
from scorer.sources.source import Source, SourceReject
from scorer.sources.unused_options import unused_read_option_notes
from windows.catalogue import NUMBER, RAW_VARIABLES
from windows.engine import within_limits
from windows.events import Events

# The raw variables that come from other codes than their own name.
_CODES = {
    "ventilated": ("ventilation",),
    "fio2": ("fio2", "oxygen_flow"),
    "map": ("map", "dbp"),
    "gcs": ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"),
}


def rejects_by_cause(rejects: Sequence[SourceReject]) -> list[str]:
    """A line for each reason, the commonest first, with its first example."""
    first = {reject.reason: reject for reject in reversed(rejects)}
    return [
        f"{count:,} {reason} ({first[reason].where}: {first[reason].detail})"
        for reason, count in Counter(reject.reason for reject in rejects).most_common()
    ]


def _taken(events: Events) -> int:
    """How many events there are, without those that only stand for a reject."""
    return int(np.count_nonzero(events.code != NUMBER["refused"]))


def reject_summary(source: Source) -> list[str]:
    if not (count := len(source.rejects)):
        return []
    causes = (f"  {line}" for line in rejects_by_cause(source.rejects))
    return [f"rejected {count:,} of {count + _taken(source.events):,} events:", *causes]


def _absent_variables(events: Events, wanted: frozenset[str] | None) -> list[str]:
    seen = np.zeros(256, bool)
    seen[events.code] = True
    codes = {name: _CODES.get(name, (name,)) for name in RAW_VARIABLES}
    return [
        name
        for name, of in codes.items()
        if not any(seen[NUMBER[code]] for code in of) and (wanted is None or not wanted.isdisjoint(of))
    ]


class MostlyRejected(UnusableInput):
    """So much of a source was rejected that scores from the rest would mislead."""

    def __init__(self, name: str, taken: int, rejects: list[SourceReject]) -> None:
        super().__init__(
            f"{name}: {len(rejects):,} of {taken + len(rejects):,} events were rejected: "
            + "; ".join(rejects_by_cause(rejects)[:3])
        )
        self.rejects = rejects


def validate_source(source: Source, options: ReadOptions, form: str) -> Source:
    events, readmissions = split_readmissions(source.events)
    events, refused = within_limits(events)
    rejects = source.rejects + [
        SourceReject(f"stay {reject.stay_id}", reject.reason, reject.detail, reject.stay_id)
        for reject in refused
    ]
    if len(rejects) > (taken := _taken(events)):
        raise MostlyRejected(source.name, taken, rejects)
    if not taken:
        raise UnusableInput(f"{source.name} holds no events")
    notes = (
        unused_read_option_notes(form, options)
        + source.notes
        + lapse_notes(events)
        + equal_urine_notes(events)
    )
    if readmissions:
        notes.append(
            f"an admit after its id's discharge starts a stay of its own: {len(readmissions):,} in all, "
            f"the first named {readmissions[0]}"
        )
    if absent := _absent_variables(events, options.codes):
        notes.append(f"{source.name} never yields {', '.join(absent)}: scored as normal, or as not given")
    return replace(source, events=events, rejects=rejects, notes=notes)
