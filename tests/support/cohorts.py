"""Synthetic labelled rows whose true coefficients are known."""

import numpy as np
import pandas as pd

from coefficients.fitting.fit import KINDS
from coefficients.fitting.msofa import NORMAL
from windows.catalogue import DRUGS

TRUTH = {"gcs": -0.2, "creatinine": 0.4, "map": -0.03, "norepinephrine": 3.0}


def cohort(stays=1500, hours=(0, 24, 48), seed=0, source="synthetic", level=-3.0, truth=TRUTH, unrecorded=()):
    """Each stay keeps its values, so the truth holds at every hour."""
    random = np.random.default_rng(seed)
    values = {
        "pao2": random.normal(95, 20, stays),
        "fio2": random.uniform(21, 100, stays),
        "ventilated": random.integers(0, 2, stays).astype(float),
        "platelets": random.uniform(20, 400, stays),
        "bilirubin": np.where(random.random(stays) < 0.5, np.nan, random.uniform(0.3, 6, stays)),
        "creatinine": random.uniform(0.5, 5, stays),
        "urine": random.uniform(100, 4000, stays),
        "gcs": random.integers(3, 16, stays).astype(float),
        "map": random.uniform(45, 95, stays),
        **{drug: random.uniform(0.02, 0.6, stays) * (random.random(stays) < 0.3) for drug in DRUGS},
    }
    if "epinephrine" not in truth:  # a fit takes it to be as harmful as norepinephrine, so it is kept slight
        values["epinephrine"] /= 100
    log_odds = level + sum(slope * (values[name] - NORMAL[name]) for name, slope in truth.items())
    names = [f"{source}-{seed}-{number}" for number in range(stays)]
    table = pd.DataFrame(
        {
            **values,
            **dict.fromkeys(unrecorded, 0.0),
            "stay_id": names,
            "patient_id": names,
            "age": random.integers(20, 90, stays).astype(float),
            "died": random.random(stays) < 1 / (1 + np.exp(-log_odds)),
            "true_log_odds": log_odds,
        }
    )
    table = table.merge(pd.DataFrame({"hour": np.array(hours, float)}), how="cross")
    return table.assign(source=source, died_in="icu", unrecorded=" ".join(unrecorded))


def with_features(table):
    """Adds the richer kinds' inputs: a few made from the raw variables, and the rest unmeasured."""
    made = {f"{name}_last_48h": table[name] for name in ("gcs", "map", "creatinine", "bilirubin")}
    absent = {name: np.nan for kind in KINDS.values() for name in kind.inputs if name not in table}
    return pd.concat([table, pd.DataFrame(absent | made, index=table.index)], axis=1)


def wild_rows(model, count=300):
    """Values over six orders of magnitude, with 30% nulls."""
    random = np.random.default_rng(0)
    columns = {name: 10 ** random.uniform(-2, 4, count) for name in model.inputs}
    for values in columns.values():
        values[random.random(count) < 0.3] = np.nan
    return columns | {"hour": random.integers(0, 400, count).astype(float)}
