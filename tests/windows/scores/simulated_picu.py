"""A synthetic paediatric ICU in which PIM2 is miscalibrated by a known amount. No child in it is real.

Write it with `python -m tests.windows.scores.simulated_picu simulated-picu.csv`.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from windows.catalogue import CATALOGUE

ADMISSIONS = 1809  # as many as in the Portuguese validation study
INTERCEPT, SLOPE = 0.3, 0.8  # the true log-odds of death, as a line in PIM2's
START = pd.Timestamp("2027-01-01T00:00Z")
# Code: the usual value, its change with each step of illness, its spread, and its decimals.
READINGS = {
    "sbp": (105, -14, 10, 0),
    "dbp": (60, -7, 8, 0),
    "heart_rate": (120, 14, 15, 0),
    "respiratory_rate": (30, 6, 8, 0),
    "temperature": (37.2, 0.2, 0.8, 1),
    "gcs": (15, -2.5, 1, 0),
    "base_excess": (-1, -4, 2, 1),
    "ph": (7.39, -0.06, 0.04, 2),
    "paco2": (40, 4, 6, 0),
    "pao2": (100, -12, 10, 0),
    "fio2": (28, 16, 6, 0),
    "bicarbonate": (24, -2.5, 2, 0),
    "potassium": (4.1, 0.2, 0.5, 1),
    "glucose": (110, 35, 25, 0),
    "calcium": (9.3, -0.4, 0.5, 1),
    "inr": (1.1, 0.2, 0.1, 1),
    "platelets": (280, -45, 50, 0),
    "wbc": (11, 0, 4, 1),
    "creatinine": (0.45, 0.15, 0.1, 2),
    "bun": (10, 3, 3, 0),
}


def simulated_picu(count=ADMISSIONS, seed=0):
    """Its events. PIM2 is worked out here, so that the study also checks the engine's."""
    rng = np.random.default_rng(seed)
    illness = rng.exponential(1, count)
    first = {}
    for code, (usual, change, spread, decimals) in READINGS.items():
        low, high = CATALOGUE[code].range
        first[code] = (
            (usual + change * illness + rng.normal(0, spread, count)).clip(low or 1, high).round(decimals)
        )
    ventilated, fixed = rng.random(count) < expit(illness - 1.5), rng.random(count) < expit(illness - 6)
    elective = rng.random(count) < 0.4 * np.exp(-illness)
    diagnosis = rng.choice(
        ["other", "bronchiolitis", "cardiomyopathy_or_myocarditis"], count, p=[0.75, 0.15, 0.1]
    )
    pim2 = (
        -4.8841
        + 0.01395 * abs(first["sbp"] - 120)
        + 0.104 * abs(first["base_excess"])
        + 0.2888 * first["fio2"] / first["pao2"]
        + 1.3352 * ventilated
        + 3.0791 * fixed
        - (0.9282 + 1.0244) * elective
        + 1.6829 * (diagnosis == "cardiomyopathy_or_myocarditis")
        - 1.577 * (diagnosis == "bronchiolitis")
    )
    died = rng.random(count) < expit(INTERCEPT + SLOPE * pim2)

    def events(hours, code, value, **fields):
        time = START + pd.to_timedelta(np.broadcast_to(hours, count), "h")
        stay_id = [f"simulated-{number}" for number in range(count)]
        unit = CATALOGUE[code].unit
        return pd.DataFrame(
            {"stay_id": stay_id, "time": time, "code": code, "value": value, "unit": unit, **fields}
        )

    return pd.concat(
        [
            events(0, "admit", "", ward="Simulated PICU", test=True),
            events(0, "age", rng.uniform(0.3, 3.99, count).round(2) ** 2),
            events(0, "admission_type", np.where(elective, "scheduled_surgery", "medical")),
            events(0, "admission_diagnosis", diagnosis),
            events(0, "ventilation", np.where(ventilated, "invasive", "none")),
            events(0.5, "pupils", np.where(fixed, "both_fixed", "reactive")),
            *(events(0.5, code, values) for code, values in first.items()),
            events(rng.integers(6, 36, count), "discharge", np.where(died, "dead", "alive")),
        ]
    )


if __name__ == "__main__":
    simulated_picu().to_csv(sys.argv[1], index=False)
