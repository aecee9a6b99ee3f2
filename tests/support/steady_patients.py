"""Synthetic patients with chosen values, charted every hour and scored through the engine."""

import warnings

import numpy as np
import pandas as pd

import scorer
from windows.catalogue import CATALOGUE

ADMITTED = pd.Timestamp("2027-01-01T00:00Z")
WELL = {"pao2": 95, "fio2": 21, "ventilation": "none", "platelets": 250, "bilirubin": 0.6, "creatinine": 0.9}
WELL |= {"urine": 2000, "gcs": 15, "map": 80}  # urine in mL a day
# Each way to 4 points, only just.
FAILED_ORGANS = {
    "P/F 99 on FiO2 100": {"ventilation": "invasive", "pao2": 99, "fio2": 100},
    "P/F 99 on FiO2 80": {"ventilation": "invasive", "pao2": 79, "fio2": 80},
    "P/F 98 on FiO2 50": {"ventilation": "invasive", "pao2": 49, "fio2": 50},
    "platelets 19": {"platelets": 19},
    "bilirubin 12": {"bilirubin": 12},
    "norepinephrine 0.11": {"norepinephrine": 0.11},
    "epinephrine 0.11": {"epinephrine": 0.11},
    "dopamine 16": {"dopamine": 16},
    "GCS 5": {"gcs": 5},
    "creatinine 5": {"creatinine": 5},
    "urine 190": {"urine": 190},
}


def _events(name, values, hours):
    """A value is a constant, or a function of the hour. None is not charted, and "?" is an unknown dose."""
    yield name, 0, "admit", None, None
    yield name, 0, "age", 65, None
    for code, course in (WELL | values).items():
        for hour in range(code == "urine", hours + 1):
            value = course(hour) if callable(course) else course
            if value == "?":
                yield name, hour, code, 5, "mL/h"
            elif value is not None:
                yield name, hour, code, value / 24 if code == "urine" else value, CATALOGUE[code].unit or None


def rows_of(model, patients, hours):
    events = [event for name, values in patients.items() for event in _events(name, values, hours)]
    table = pd.DataFrame(events, columns=["stay_id", "time", "code", "value", "unit"])
    table = table.assign(
        time=ADMITTED + pd.to_timedelta(table["time"], "h"), value=table["value"].astype("string")
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # notes on the source
        return scorer.score(table, model=model)


def log_odds_of(model, patients, hours):
    """For each patient, by hour from 0."""
    rows = rows_of(model, patients, hours)
    risks = {name: rows.loc[rows["stay_id"] == name, "risk"].to_numpy(float) for name in patients}
    return {name: np.log(risk / (1 - risk)) for name, risk in risks.items()}
