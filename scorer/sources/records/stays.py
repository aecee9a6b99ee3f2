"""A database's ICU stays, and which of them a row belongs to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from windows.arrays import DAY, HOUR, Array, Ints, Mask, hour_ending
from windows.intake import Labels

# The furthest that any rule looks back from admission: a culture 72 h before an antibiotic.
LOOK_BACK = 72 * HOUR
_LONGEST = 1001 * DAY  # a longer stay is refused later; this only bounds what is set aside for it


def spread(start: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every index of every range [start, stop), with the number of its range first."""
    count = np.maximum(stop - start, 0)
    which = np.repeat(np.arange(len(count)), count)
    return which, np.arange(len(which)) + (start - np.cumsum(count) + count)[which]


@dataclass(frozen=True)
class Stays:
    """Stays in the order of their ids."""

    id: Ints
    admit: Ints
    end: Ints
    patient: Labels
    ward: Labels

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def names(self) -> list[str]:
        return [str(number) for number in self.id.tolist()]

    @cached_property
    def first(self) -> Ints:
        """The earliest time that can matter to each stay."""
        return self.admit - LOOK_BACK

    @cached_property
    def last(self) -> Ints:
        """The end of each stay's last window."""
        return hour_ending(np.clip(self.end, self.admit, self.admit + _LONGEST))

    def covers(self, stay: Array, time: Ints) -> Mask:
        return (time >= self.first[stay]) & (time <= self.last[stay])

    def with_id(self, ids: Ints) -> tuple[Ints, Ints]:
        """The rows that name one of the stays, and those stays."""
        at = np.minimum(np.searchsorted(self.id, ids), len(self) - 1)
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
        rows, at = spread(np.searchsorted(patients, patient), np.searchsorted(patients, patient, "right"))
        covered = self.covers(order[at], time[rows])
        return rows[covered], order[at[covered]]

    @cached_property
    def _first_slots(self) -> Ints:
        return np.concatenate([[0], np.cumsum((self.last - hour_ending(self.first)) // HOUR + 1)])

    @property
    def slot_count(self) -> int:
        return int(self._first_slots[-1])

    def slot(self, stay: Array, time: Ints) -> Ints:
        """A number below `slot_count` for each stay and clock hour that it covers."""
        return self._first_slots[1:][stay] - 1 - (self.last[stay] - time) // HOUR
