"""Fits a logistic regression for each window of the stay: the whole of mSOFA, and the others' last step."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coefficients.fitting import newton
from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.model.model import FIRST_DAY
from coefficients.model.windowed import Covariate, Windowed, WindowLine, from_normal, window_at
from windows.arrays import Array, Floats

FEWEST_DEATHS = 30  # for an hour to get a regression of its own, and not to be called extrapolated
_AMPLE_DEATHS = 1000
_FREE = 1e-8  # the precision of an intercept: only enough to keep a window without deaths solvable
SITE_PRECISION = 0.25  # sites' log-odds differ by about 2 at most


@dataclass(frozen=True)
class WindowSchedule:
    """The hours at which windows start to serve."""

    starts: Array
    pooled: bool  # whether the last one is fitted on all hours from its start on


def supported_until(cases: Cases) -> int:
    """The last hour at which enough of the stays in the unit went on to die, or -1."""
    deaths = np.bincount(cases.hour.astype(np.int64), cases.died)
    return int(np.flatnonzero(deaths >= FEWEST_DEATHS).max(initial=-1))


def schedule_for(cases: Cases, stride: int) -> WindowSchedule:
    """Windows end 24 h after admission and every `stride` hours before and after."""
    supported = supported_until(cases)
    hours = np.flatnonzero(np.bincount(cases.hour.astype(np.int64)))
    on_stride = (hours - FIRST_DAY) % stride == 0
    starts, late = hours[on_stride & (hours <= supported)], hours[hours > supported]
    if not len(starts):
        return WindowSchedule(np.zeros(1, np.int64), pooled=True)
    return WindowSchedule(np.append(starts, late[:1]), pooled=len(late) > 0)


class WindowedFit:
    """The regressions of one set of rows, ready to be solved under several penalties."""

    def __init__(
        self, cases: Cases, terms: Sequence[Covariate], schedule: WindowSchedule, constraints: Constraints
    ) -> None:
        self.terms, self.schedule = list(terms), schedule
        window = window_at(schedule.starts, cases.hour)
        fitted_on = cases.hour == schedule.starts[window]
        if schedule.pooled:
            fitted_on |= cases.hour >= schedule.starts[-1]
        rows = np.flatnonzero(fitted_on)
        cases = cases.take(rows[np.argsort(window[rows].astype(np.int16), kind="stable")])
        sites = cases.site_indicators()
        ends = np.cumsum(np.bincount(window[rows], minlength=len(schedule.starts))).tolist()
        parts = [slice(start, end) for start, end in pairwise([0, *ends])]
        self.counts = [cases.count(part) for part in parts]
        # Late windows repeat the same few long stays, so they get less weight and stay close to the last
        # well-filled window. Without smoothing, the weights change nothing.
        deaths_to_come = np.maximum.accumulate([max(deaths, 1) for _, deaths in self.counts[::-1]])[::-1]
        self._weights = np.minimum(deaths_to_come / min(deaths_to_come[0], _AMPLE_DEATHS), 1) ** 2
        # The unknowns are the pools' coefficients per spread, each turned so that its bound is a floor.
        spreads, pools = np.array([term.spread for term in terms]), constraints.pools
        self._to_terms = pools * constraints.sign / spreads
        self._floor = np.where(pools > 0, constraints.least * spreads, -np.inf).max(axis=1)
        # A pool that never leaves normal, such as drugs that no source records, is left out of the sums.
        self._varies = pools @ [(cases.columns[term.column] != term.normal).any() for term in terms] > 0
        used = self._to_terms[self._varies]
        self.samples = []
        for part, (stays, _), window_weight in zip(parts, self.counts, self._weights, strict=True):
            died = cases.died[part]
            design = np.ones((1 + len(used) + len(sites), len(died)))
            values = from_normal(terms, {term.column: cases.columns[term.column][part] for term in terms})
            np.matmul(used, values, out=design[1 : 1 + len(used)])
            design[1 + len(used) :] = sites[:, part]
            # A pooled window has many rows of each stay, and is worth no more than its stays.
            weight = np.full(len(died), window_weight * stays / max(len(died), 1))
            self.samples.append(newton.Sample(design, died, weight, cases.patient[part]))
        self._solution = np.zeros((len(parts), 1 + len(used) + len(sites)))
        self._solution[:, 0] = np.log((cases.died.sum() + 1) / (len(cases) - cases.died.sum() + 1))

    def solve(
        self, *, ridge: float, smoothing: float, centre: Floats | None = None, with_errors: bool = False
    ) -> Windowed:
        """`ridge` pulls each coefficient toward `centre` (one for each term; else 0), and `smoothing`
        toward its neighbours in time. Both act on log-odds per `Covariate.spread`."""
        windows, count = self._solution.shape
        own = slice(1, 1 + int(self._varies.sum()))
        pooled, errors = np.zeros((2, windows, len(self._varies)))
        if centre is not None:
            pooled += self._to_terms @ centre / (self._to_terms**2).sum(axis=1)
        middle, floor, ridges = np.zeros((windows, count)), np.full(count, -np.inf), np.full(count, _FREE)
        middle[:, own], floor[own] = pooled[:, self._varies], self._floor[self._varies]
        ridges[own], ridges[own.stop :] = max(ridge, _FREE), SITE_PRECISION
        ties = smoothing / np.sqrt(self._weights[1:]) / np.diff(self.schedule.starts) ** 2
        prior = newton.Prior(
            centre=middle,
            precision=self._weights[:, None, None] * np.diag(ridges),
            smoothing=np.outer(ties, np.ones(count)),
            bounded=np.isfinite(floor),
            floor=floor,
        )
        self._solution = newton.solve(self.samples, prior, self._solution, tolerance=1e-6)
        found = newton.standard_errors(self.samples, prior, self._solution) if with_errors else 0 * middle
        pooled[:, self._varies], errors[:, self._varies] = self._solution[:, own], found[:, own]
        table = np.c_[self._solution[:, 0], np.maximum(pooled, self._floor) @ self._to_terms]
        errors = np.c_[found[:, 0], errors @ np.abs(self._to_terms)]
        lines = [
            WindowLine(
                hour=int(hour),
                pooled=self.schedule.pooled and hour == self.schedule.starts[-1],
                stays=stays,
                deaths=deaths,
                intercept=rounded(row[0]),
                coefficients=[rounded(value) for value in row[1:]],
                intercept_error=rounded(error[0], 4) or None,
                standard_errors=[rounded(value, 4) or None for value in error[1:]] if with_errors else None,
            )
            for hour, (stays, deaths), row, error in zip(
                self.schedule.starts, self.counts, table, errors, strict=True
            )
        ]
        return Windowed(terms=self.terms, windows=lines)


def rounded(value: float, digits: int = 6) -> float:
    """Rounded, so that model files stay small and readable."""
    return float(f"{value:.{digits}g}") + 0.0
