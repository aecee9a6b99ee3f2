"""How well a model predicts on labelled rows."""

from typing import NamedTuple

import pandas as pd

from coefficients.model.model import Model
from coefficients.statistics.calibration import calibration_line
from coefficients.statistics.discrimination import compare_aurocs, concordance
from coefficients.statistics.sample import Estimate, Outcomes, Withheld

STARTER_SOURCES = ("challenge-2012", "mimic-iv-demo", "mimic-iii-demo", "eicu-demo")
HOURS = (6, 12, 24, 48)


class Accuracy(NamedTuple):
    aurocs: dict[int, float]
    gains: dict[int, Estimate]  # over SOFA's AUROC
    slope: Estimate  # pooled over all hours, like the ratio
    observed_over_expected: float


def accuracy(model: Model, table: pd.DataFrame) -> Accuracy:
    risk, sofa = model.predict(table).risk, table["sofa"].to_numpy()
    outcomes = Outcomes.of(table["died"].to_numpy(), table["patient_id"].factorize()[0])
    at = {hour: (table["hour"] == hour).to_numpy() for hour in HOURS}
    line = calibration_line(outcomes, risk)
    assert not isinstance(line, Withheld)
    return Accuracy(
        {hour: concordance(outcomes.died[rows], risk[rows]) for hour, rows in at.items()},
        {
            hour: compare_aurocs(outcomes.take(rows), risk[rows], sofa[rows]).difference
            for hour, rows in at.items()
        },
        line.slope,
        float(outcomes.died.sum() / risk.sum()),
    )
