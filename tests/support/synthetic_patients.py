"""Synthetic patients whose true risks are known. None of it is clinical."""

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2027-01-01T00:00Z")


def _events(ids, hour, code, value, unit=""):
    time = (START + pd.to_timedelta(hour, "h")).strftime("%Y-%m-%dT%H:%M:%SZ")
    return pd.DataFrame({"stay_id": ids, "time": time, "code": code, "value": value, "unit": unit})


def adult_events(count, seed=0):
    """Stays of 26 h, in which one hidden severity drives the readings and the outcome."""
    random, ids = np.random.default_rng(seed), [f"S{seed}-{number}" for number in range(count)]
    severity = random.normal(size=count)
    fate = np.where(random.random(count) < expit(-1.2 + 1.6 * severity), "dead", "alive")

    def noisy():
        return severity + random.normal(0, 0.8, count)

    parts = [
        _events(ids, 0, "admit", ""),
        _events(ids, 0, "age", random.integers(20, 90, count)),
        _events(ids, 0, "sex", random.choice(["female", "male"], count)),
        _events(ids, 0, "icu_type", random.choice(["medical", "surgical", "coronary"], count)),
        _events(ids, 26, "discharge", fate),
        _events(ids, 26, "hospital_outcome", fate),
    ]
    for hour in (1, 12):
        parts += [
            _events(ids, hour, "creatinine", np.exp(0.2 + 0.4 * noisy()).round(2), "mg/dL"),
            _events(ids, hour, "lactate", np.exp(0.6 + 0.4 * noisy()).round(1), "mmol/L"),
            _events(ids, hour, "gcs", (12 - 2 * noisy()).round().clip(3, 15)),
            _events(ids, hour, "map", (75 - 8 * noisy()).round()),
        ]
    return pd.concat(parts)


def child_events(count, intercept, slope):
    """Half leave after 3 h. The true log-odds are a line in PIM2's, here from base excess and pressure."""
    random, ids = np.random.default_rng(0), [f"C{number}" for number in range(count)]
    excess, sbp = -random.exponential(9, count).round().clip(0, 45), random.integers(40, 130, count)
    pim2 = -4.8841 + 0.104 * abs(excess) + 0.01395 * abs(sbp - 120)
    fate = np.where(random.random(count) < expit(intercept + slope * pim2), "dead", "alive")
    return pd.concat(
        [
            _events(ids, 0, "admit", ""),
            _events(ids, 0, "age", random.integers(0, 15, count)),
            _events(ids, 0.5, "base_excess", excess),
            _events(ids, 0.5, "sbp", sbp),
            _events(ids, np.resize([3, 25], count), "discharge", fate),
        ]
    )


def risk_table(count=600, intercept=0.0, slope=1.0):
    random = np.random.default_rng(1)
    log_odds = random.normal(-1.5, 1.3, count)
    return pd.DataFrame(
        {
            "stay_id": np.arange(count),
            "risk": expit(log_odds).round(6),
            "sofa": (8 + 1.5 * log_odds + random.normal(0, 3, count)).round().clip(0, 24),
            "died": (random.random(count) < expit(intercept + slope * log_odds)).astype(int),
        }
    )


def noise_table(count, variables, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(count, variables)).round(3)).add_prefix("x")
    return table.assign(died=(random.random(count) < 0.35).astype(int))


def planted_table(count=700, variables=20):
    """x0 raises the risk and x1 lowers it. A tenth of the values are missing."""
    random, table = np.random.default_rng(2), noise_table(count, variables).drop(columns="died")
    died = random.random(count) < expit(-0.8 + 1.5 * table.x0 - 1.2 * table.x1)
    return table.mask(random.random(table.shape) < 0.1).assign(died=died.astype(int))
