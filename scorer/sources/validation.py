"""The checks that every source passes after it is read: limits, too many rejects, absent variables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.doubts import Doubts
from scorer.sources.readmissions import split_readmissions
from scorer.sources.source import Source, SourceReject
from scorer.sources.spool import EventSpool
from scorer.sources.unused_options import unused_read_option_notes
from windows.catalogue import BY_NUMBER, RAW_VARIABLES
from windows.engine import within_limits
from windows.events import Events

_MANY_EVENTS = 3_000_000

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


def _taken(code_counts: Mapping[str, int]) -> int:
    """How many events there are, without those that only stand for a reject."""
    return sum(code_counts.values()) - code_counts.get("refused", 0)


def reject_summary(source: Source) -> list[str]:
    if not (count := len(source.rejects)):
        return []
    causes = (f"  {line}" for line in rejects_by_cause(source.rejects))
    return [f"rejected {count:,} of {count + _taken(source.code_counts):,} events:", *causes]


def _absent_variables(seen: Mapping[str, int], wanted: frozenset[str] | None) -> list[str]:
    codes = {name: _CODES.get(name, (name,)) for name in RAW_VARIABLES}
    return [
        name
        for name, of in codes.items()
        if seen.keys().isdisjoint(of) and (wanted is None or not wanted.isdisjoint(of))
    ]


class MostlyRejected(UnusableInput):
    """So much of a source was rejected that scores from the rest would mislead."""

    def __init__(self, name: str, taken: int, rejects: list[SourceReject]) -> None:
        super().__init__(
            f"{name}: {len(rejects):,} of {taken + len(rejects):,} events were rejected: "
            + "; ".join(rejects_by_cause(rejects)[:3])
        )
        self.rejects = rejects


def of_stays(events: Events, stay_ids: frozenset[str] | None) -> Events:
    """The events of these stays, or of all, with no other stay left in `Events.stay_ids`."""
    if stay_ids is None:
        return events
    wanted = np.array([name in stay_ids for name in events.stay_ids], bool)
    events = events.take(wanted[events.stay])
    stay = (np.cumsum(wanted, dtype=np.int32) - 1)[events.stay]
    return replace(events, stay=stay, stay_ids=[name for name in events.stay_ids if name in stay_ids])


def _scorable(
    part: Events, source: Source, options: ReadOptions
) -> tuple[Events, list[str], list[SourceReject]]:
    """The chosen stays within the limits, the names of the readmissions among them, and what was refused."""
    split, readmissions = split_readmissions(of_stays(part, options.charted_stays), source.stay_ids)
    if split.origin is not None and readmissions:
        others = np.setdiff1d(split.origin, of_stays(split, options.stays).column("origin"))
        source.origins.leave_out(others, "it is of another stay under the same id")
    split = of_stays(split, options.stays)
    events, refused = within_limits(split)
    for one in refused:
        if split.origin is not None:
            source.origins.leave_out(split.origin[[one.position]], one.detail)
    rejects = [SourceReject(f"stay {one.stay_id}", one.reason, one.detail, one.stay_id) for one in refused]
    return events, [name for name in readmissions if options.stays is None or name in options.stays], rejects


def validate_source(source: Source, options: ReadOptions, form: str) -> Source:
    """The source as it is scored: its chosen stays, with readmissions apart and within the limits."""
    chosen, charted = options.stays, options.charted_stays
    rejects = [one for one in source.rejects if charted is None or one.stay_id in charted]
    doubts, readmissions, counts, changed = Doubts(), [], np.zeros(256, np.int64), chosen is not None
    for part in source.parts():
        events, names, refused = _scorable(part, source, options)
        readmissions += names
        rejects += refused
        changed |= bool(names or refused)
        doubts.look_at(events)
        counts += np.bincount(events.code, minlength=256)
    if changed:  # which is rare, so a large source is seldom written to disk twice
        spool = EventSpool([name for name in source.stay_ids if chosen is None or name in chosen])
        for part in source.parts():
            spool.add(_scorable(part, source, options)[0])
        source = replace(source, stored=spool)
    if counts.sum() > _MANY_EVENTS:
        from scorer.runtime.memory import release_unused  # asyncio is slow to import

        release_unused()  # what the reader freed, so that a fit has room
    seen = {BY_NUMBER[number].name: int(counts[number]) for number in np.flatnonzero(counts).tolist()}
    if len(rejects) > _taken(seen) and not (options.origins and _taken(seen)):  # origins show each reject
        raise MostlyRejected(source.name, _taken(seen), rejects)
    unknown = sorted((chosen or frozenset()).difference(source.stay_ids))
    if not _taken(seen):
        if unknown:
            raise UnusableInput(f"{source.name} has no stay {', '.join(unknown[:3]):.200}")
        raise UnusableInput("; ".join([f"{source.name} holds no events", *source.notes]))
    notes = unused_read_option_notes(form, options) + source.notes + doubts.notes()
    if unknown:
        notes.append(f"{source.name} lacks {len(unknown):,} of the chosen stays, such as {unknown[0]:.200}")
    if chosen is not None:  # a line that cannot be read may be of any stay
        rejects += [one for one in source.rejects if not one.stay_id]
    if readmissions:
        notes.append(
            f"an admit after its id's discharge starts a stay of its own: {len(readmissions):,} in all, "
            f"the first named {readmissions[0]}"
        )
    # In a few chosen stays an absent variable is normal, and says nothing about the source.
    if chosen is None and (absent := _absent_variables(seen, options.codes)):
        notes.append(
            f"{source.name} never yields {', '.join(absent)}. If the unit does chart any of these, "
            "SOFA and the risk are too low"
        )
    return replace(source, rejects=rejects, notes=notes, code_counts=seen)
