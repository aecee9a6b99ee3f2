"""What every statistic takes and gives."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from windows.arrays import Array, Floats, Ints, Mask

# Below this many patients with each outcome, the large-sample intervals used here do not hold.
FEWEST_DEATHS = 10
Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def normal(cls, value: float, error: float, least: float = -np.inf, most: float = np.inf) -> "Estimate":
        return cls(
            float(value), float(max(value - Z95 * error, least)), float(min(value + Z95 * error, most))
        )

    def excludes(self, value: float) -> bool:
        return not self.low <= value <= self.high


@dataclass(frozen=True)
class Withheld:
    """Stands where the data cannot support a number."""

    statement: str


class OutcomeCounts(NamedTuple):
    died: int
    survived: int


@dataclass(frozen=True)
class Outcomes:
    """For each row, whether it ended in death and whose it is. A patient's rows are not independent."""

    died: Mask
    patient: Ints  # numbered from 0 without gaps

    @classmethod
    def of(cls, died: Array, patient: Array | None = None) -> "Outcomes":
        number = np.arange(len(died)) if patient is None else np.unique(patient, return_inverse=True)[1]
        return cls(np.asarray(died).astype(bool), number)

    def __len__(self) -> int:
        return len(self.died)

    def take(self, which: Array) -> "Outcomes":
        return Outcomes.of(self.died[which], self.patient[which])

    @cached_property
    def patients(self) -> int:
        return int(self.patient.max(initial=-1)) + 1

    @property
    def independent(self) -> bool:
        return self.patients == len(self)

    @cached_property
    def counts(self) -> OutcomeCounts:
        """Patients, not rows. One who survived a stay and died in the next is in both."""
        return OutcomeCounts(
            *(int(np.count_nonzero(self.per_patient(rows))) for rows in (self.died, ~self.died))
        )

    def per_patient(self, values: Array) -> Floats:
        return np.bincount(self.patient, values, self.patients).astype(np.float64, copy=False)

    def error_of_sum(self, deviations: Array) -> float:
        """The standard error of a sum of the rows' deviations, with patients as the sampled units."""
        totals = self.per_patient(deviations)
        return float(np.sqrt(totals @ totals * self.patients / (self.patients - 1)))

    def resample(self, random: np.random.Generator) -> Floats:
        """How often each row occurs in one bootstrap sample of patients."""
        drawn = np.bincount(random.integers(self.patients, size=self.patients), minlength=self.patients)
        return drawn.astype(np.float64)[self.patient]

    def too_few(self) -> Withheld | None:
        for count, word in zip(self.counts, ("deaths", "survivors"), strict=True):
            if count < FEWEST_DEATHS:
                return Withheld(f"Too few {word} to judge: {count}, where {FEWEST_DEATHS} are needed.")
        return None
