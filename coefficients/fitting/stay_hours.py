"""Which stay each hourly row belongs to, for refusing two mistakes that would go unnoticed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from windows.arrays import Array, Mask

_FEWEST_ROWS = 20  # fewer are no test set, but a look at some patients
_FEWEST_HOURS = 3  # of the average stay, to believe stays that were told from the index


@dataclass(frozen=True)
class StayHours:
    """For each row, a digest of its stay, and one of its stay and hour."""

    stay: Array
    row: Array

    @classmethod
    def of(cls, X: Any) -> "StayHours | None":
        """Without `stay_id`, the index tells: within a stay, it rises in step with the hour."""
        if not (isinstance(X, pd.DataFrame) and "hour" in X and pd.api.types.is_numeric_dtype(X["hour"])):
            return None
        hour = X["hour"].to_numpy(np.float64, na_value=np.nan)
        if "stay_id" in X:
            stay = pd.util.hash_array(X["stay_id"].astype(str).to_numpy(object))
        elif pd.api.types.is_integer_dtype(X.index):
            stay = pd.util.hash_array(X.index.to_numpy(np.float64) - hour)
            if len(stay) < _FEWEST_HOURS * len(np.unique(stay)):
                return None
        else:
            return None
        return cls(stay, stay + pd.util.hash_array(hour))

    def refuse_single_row_deaths(self, died: Mask) -> None:
        stay = np.unique(self.stay, return_inverse=True)[1]
        deaths = np.bincount(stay, died)
        deaths = deaths[(deaths > 0) & (np.bincount(stay) > 1)]
        if 2 * np.count_nonzero(deaths == 1) > len(deaths):
            raise ValueError(
                "y marks only one row of each stay that ended in death, so the model would predict too few "
                "deaths. Every row needs its stay's outcome. Use scorer.fit(rows), or "
                "y = rows.groupby('stay_id')['outcome'].transform('last') == 'dead'"
            )

    def refuse_other_hours(self, asked: "StayHours") -> None:
        """The training rows themselves may be predicted: nobody takes that for a test."""
        if (
            len(asked.row) >= _FEWEST_ROWS
            and 2 * np.isin(asked.stay, self.stay).sum() > len(asked.stay)
            and not np.isin(asked.row, self.row).any()
        ):
            raise ValueError(
                "these rows are other hours of the training stays, so a test on them would look too good. "
                "Split by patient: use scorer.fit(rows, cv=5), or GroupKFold with groups=rows['patient_id']"
            )
