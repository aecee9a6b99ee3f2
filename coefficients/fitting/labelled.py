"""The labelled rows that fitting and validation take: a pandas table with a row for each stay and hour.

| column | holds |
|---|---|
| `stay_id`, `patient_id` | categorical text; a stay without a patient is its own |
| `source` | categorical: the name of the data set |
| `died` | boolean: the label, the same in all rows of a stay |
| `died_in` | categorical: `icu` or `hospital`, the outcome that the label stands for |
| `unrecorded` | categorical: the codes that the stay's source never supplies, joined by spaces |
| `stay_hours` | the hour of the stay's last row: for describing a cohort, never an input |
| `hour`, `age`, `sex`, `sofa`, the organs, the raw variables, features, scores | floats, NaN for null |

The raw variables are as the model reads them: where the rows give a held value, it is filled in.
Each stay's rows stand together, by hour. Only adults with a known outcome are there, and only
their windows that hold a measurement and end by the discharge.
"""

from typing import cast

import pandas as pd

from coefficients.model.model import DataSummary, Outcome
from windows.arrays import Mask


def summarise(table: pd.DataFrame, rows: Mask | None = None) -> list[DataSummary]:
    """The sources of these rows, or of all."""
    labels = table[["source", "stay_id", "died", "died_in", "unrecorded"]]
    stays = (labels if rows is None else labels[rows]).drop_duplicates(["source", "stay_id"])
    return [
        DataSummary(
            name=str(name),
            outcome=cast(Outcome, outcome),
            stays=len(group),
            deaths=int(group["died"].sum()),
            unrecorded=sorted(
                set.intersection(*(set(codes.split()) for codes in group["unrecorded"].unique()))
            ),
        )
        for (name, outcome), group in stays.groupby(["source", "died_in"], observed=True)
    ]
