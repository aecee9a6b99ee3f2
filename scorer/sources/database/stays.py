"""A database's ICU stays, and which of them a row belongs to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scorer.errors import UnusableInput
from scorer.sources.database.raw import raw_events, take
from scorer.sources.source import SourceReject
from windows.arrays import DAY, HOUR, NEVER, Array, Floats, Ints, Mask, hour_ending
from windows.intake import Labels, RawEvents

# The furthest that any rule looks back from admission: a culture 72 h before an antibiotic.
LOOK_BACK = 72 * HOUR
_LONGEST = 1001 * DAY  # a longer stay is refused later; this only bounds what is set aside for it
_SPAN = 2 * _LONGEST
_LATEST_OUTCOME = 170 * DAY  # after discharge: a replay must deliver it while a worker still takes it
OLDEST_AGE = 91.0  # the databases hide ages over 89; MIMIC-IV writes them as this
ADMISSION_TYPES = ("medical", "unscheduled_surgery", "scheduled_surgery")


def expand_ranges(start: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every index of every range [start, stop). Returns the number of its range, and the index."""
    count = np.maximum(stop - start, 0)
    which = np.repeat(np.arange(len(count)), count)
    return which, np.arange(len(which)) + (start - np.cumsum(count) + count)[which]


def _search(ordered: Ints, ids: Ints) -> Ints:
    """`np.searchsorted`, once for each run of equal ids: a patient's rows mostly stand together."""
    starts = np.flatnonzero(np.append(len(ids) > 0, ids[1:] != ids[:-1]))
    return np.repeat(np.searchsorted(ordered, ids[starts]), np.diff(starts, append=len(ids)))


@dataclass(frozen=True)
class StayIndex:
    """A database's stays in the order of their ids, with lookups from a row's id or patient to its stay."""

    id: Ints
    admit: Ints
    end: Ints
    patient: Labels
    ward: Labels
    text_ids: Sequence[str] | None = None  # where the ids are no numbers, and `id` only counts them
    chosen: Mask | None = None  # the stays that are read, or None for all

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self.id.tolist()) if self.text_ids is None else self.text_ids)

    def choosing(self, names: frozenset[str] | None) -> "StayIndex":
        """The other stays keep their place, as some facts depend on them, such as an earlier ICU stay."""
        if names is None:
            return self
        return replace(self, chosen=np.array([name in names for name in self.names], bool))

    def of_chosen(self, rows: Ints, stay: Ints) -> tuple[Ints, Ints]:
        """Of these pairs of a row and its stay, those whose stay is read."""
        return (rows, stay) if self.chosen is None else (rows[self.chosen[stay]], stay[self.chosen[stay]])

    @cached_property
    def first(self) -> Ints:
        """The earliest time that can matter to each stay."""
        return self.admit - LOOK_BACK

    @cached_property
    def last(self) -> Ints:
        """The end of each stay's last window."""
        return hour_ending(np.clip(self.end, self.admit, self.admit + _LONGEST))

    def on_admission(self, code: str = "", value: Floats | Labels | str = "") -> RawEvents:
        """One event for each stay, at its time of admission."""
        return raw_events(np.arange(len(self)), self.admit, code, value)

    def covers(self, stay: Array, time: Ints) -> Mask:
        return (time >= self.first[stay]) & (time <= self.last[stay])

    def with_id(self, ids: Ints) -> tuple[Ints, Ints]:
        """The rows that name one of the stays, and those stays."""
        at = np.minimum(_search(self.id, ids), len(self) - 1)
        rows = np.flatnonzero(self.id[at] == ids)
        return rows, at[rows]

    @cached_property
    def _by_patient(self) -> tuple[Ints, Ints]:
        patient = np.array(self.patient.names, np.int64)[self.patient.indices]
        order = np.argsort(patient, kind="stable")
        return order, patient[order]

    def of_patient(self, patient: Ints, time: Ints) -> tuple[Ints, Ints]:
        """Pairs of a row and a stay of its patient that covers its time. A row can serve two stays."""
        order, patients = self._by_patient
        rows, at = expand_ranges(_search(patients, patient), _search(patients, patient + 1))
        rows, stay = self.of_chosen(rows, order[at])
        covered = self.covers(stay, time[rows])
        return rows[covered], stay[covered]

    def moment(self, stay: Array, time: Ints) -> Ints:
        """One number that sorts by stay, then time. Times outside the stay move to just at its edges."""
        first = self.first[stay]
        return stay.astype(np.int64) * _SPAN + np.clip(time, first, self.last[stay] + 1) - first

    def stay_and_time(self, moment: Ints) -> tuple[Ints, Ints]:
        stay, offset = np.divmod(moment, _SPAN)
        return stay, self.first[stay] + offset

    @cached_property
    def _first_slots(self) -> Ints:
        return np.concatenate([[0], np.cumsum((self.last - hour_ending(self.first)) // HOUR + 1)])

    @property
    def slot_count(self) -> int:
        return int(self._first_slots[-1])

    def slot(self, stay: Array, time: Ints) -> Ints:
        """A number below `slot_count` for each stay and clock hour that it covers."""
        return self._first_slots[1:][stay] - 1 - (self.last[stay] - time) // HOUR


def usable_stays(table: str, ids: Ints, admit: Ints, end: Ints) -> tuple[Ints, list[SourceReject]]:
    """The rows of a table of stays that can be scored, in the order of their ids, and why others cannot."""
    faults = {
        "it has no id": ids == NEVER,
        "it has no time of admission": admit == NEVER,
        "it ends before it begins": (end < admit) & (admit != NEVER),
    }
    rejects = [
        SourceReject(table, "malformed", f"a stay is left out, as {why}", None if id_ == NEVER else str(id_))
        for why, rows in faults.items()
        for id_ in ids[rows].tolist()
    ]
    rows = np.flatnonzero(~np.any(list(faults.values()), axis=0))
    if not len(rows):
        raise UnusableInput(f"the table {table} holds no usable stay")
    return rows[np.unique(ids[rows], return_index=True)[1]], rejects


def or_none(ids: Ints) -> list[int | None]:
    return [None if number == NEVER else number for number in ids.tolist()]


def look_up(keys: Ints, wanted: Ints) -> Callable[[Array, float], Array]:
    """A function that gives a table's column at the `wanted` keys, or a default where the key is absent."""
    order = np.append(np.argsort(keys, kind="stable"), len(keys))
    at = order[np.searchsorted(keys[order[:-1]], wanted)]
    at[np.append(keys, 0)[at] != wanted] = len(keys)
    return lambda column, default: np.append(column, default)[at]


def add_outcomes(
    add: Callable[[RawEvents], None], end: Ints, died: Floats, left_hospital: Ints, died_in_hospital: Floats
) -> None:
    """Each stay's discharge and hospital outcome. An outcome is 1, 0, or NaN if unknown."""

    def words(outcome: Floats) -> Labels:
        return Labels(np.nan_to_num(outcome, nan=2).astype(np.int32), ("alive", "dead", ""))

    every = np.arange(len(end))
    add(raw_events(every, end, "discharge", words(died)))
    when = np.where(left_hospital == NEVER, end, np.clip(left_hospital, end, end + _LATEST_OUTCOME))
    outcomes = raw_events(every, when, "hospital_outcome", words(died_in_hospital))
    add(take(outcomes, ~np.isnan(died_in_hospital)))
