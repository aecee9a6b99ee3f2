"""Labelled rows within a bound on memory. A stay's neighbouring hours say much the same, so they go first."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coefficients.model.model import FIRST_DAY, LABEL_COLUMNS

MOST_CELLS = 36_000_000  # rows × columns. A fit needs about 70 bytes for each.
_STEPS = (1, 3, 6, 12)  # hours between rows. Each divides the next, and the first day.
_FEWER_PATIENTS = 0.8
_LABELS = ("stay_id", "patient_id", "hour", "age", "sofa", "unrecorded", *LABEL_COLUMNS.values())


class ThinnedRows:
    """Collects the rows of several sources. Without `inputs`, it keeps every row and column.

    With `inputs`, it keeps only what a fit on them needs. Past `MOST_CELLS`, it keeps one row of each stay
    in `every` hours. If that is not enough, it keeps a `share` of the patients, chosen by their ids alone.
    """

    def __init__(self, inputs: Sequence[str] | None = None) -> None:
        self.every, self.share = 1, 1.0
        self._columns = None if inputs is None else list(dict.fromkeys((*_LABELS, *inputs)))
        self._frames: dict[str, list[pd.DataFrame]] = {}
        self._cells = 0

    def start(self, source: str) -> None:
        """The rows that follow are of this source."""
        self._frames[f"{source} ({len(self._frames) + 1})" if source in self._frames else source] = []

    def add(self, rows: pd.DataFrame) -> None:
        rows = rows[self._columns] if self._columns else rows
        rows = self._thinned(rows) if self.every > 1 else rows
        next(reversed(self._frames.values())).append(rows)
        self._cells += rows.size
        while self._cells > MOST_CELLS and self._step_up():
            for frames in self._frames.values():
                frames[:] = map(self._thinned, frames)
            self._cells = sum(frame.size for frames in self._frames.values() for frame in frames)

    def _step_up(self) -> bool:
        """Decide to keep less. False if nothing more can go."""
        if self._columns and self.every < _STEPS[-1]:
            self.every = _STEPS[_STEPS.index(self.every) + 1]
        elif self._columns:
            self.share *= _FEWER_PATIENTS
        return bool(self._columns)

    def _thinned(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A stay's first row in each span stands for the span's first hour, so that no stay is lost."""
        rows = rows.assign(hour=rows["hour"] // self.every * self.every)
        keep = ~rows.duplicated(["stay_id", "hour"]).to_numpy()
        if self.share < 1:
            keep &= pd.util.hash_array(rows["patient_id"].to_numpy(object)) / 2.0**64 < self.share
        return rows.take(np.flatnonzero(keep))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each source's rows, which are then no longer held here."""
        return {name: pd.concat(self._frames.pop(name), ignore_index=True) for name in list(self._frames)}

    def notes(self) -> list[str]:
        patients = "every stay" if self.share == 1 else f"a random {self.share:.0%} of the patients"
        note = f"to stay within 4 GB of memory, the fit takes {patients}, with one row in {self.every} hours"
        return [note] if self.every > 1 else []


class JudgedRows(ThinnedRows):
    """The rows of an evaluation. Every stay is kept, and so is each figure of the main `hour`."""

    def __init__(self, hour: int) -> None:
        super().__init__()
        self._hour = hour

    def _step_up(self) -> bool:
        longer = [step for step in (*_STEPS, FIRST_DAY) if step > self.every]
        self.every = min(longer, default=self.every)
        return bool(longer)

    def _thinned(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Besides the regular hours, a stay keeps its last row up to the main hour and its highest SOFA."""
        rows = rows.reset_index(drop=True)
        keep = np.array(rows["hour"] % self.every == 0)
        keep[rows["stay_id"][rows["hour"] <= self._hour].drop_duplicates(keep="last").index] = True
        keep[rows["sofa"].fillna(-1).groupby(rows["stay_id"]).idxmax().to_numpy(np.int64)] = True
        return rows.take(np.flatnonzero(keep))

    def notes(self) -> list[str]:
        note = f"To save memory, the figures over all hours take one row in {self.every} hours."
        return [note] if self.every > 1 else []
