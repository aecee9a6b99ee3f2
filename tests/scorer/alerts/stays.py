"""Synthetic stays, as the hours that the rules take."""

import json

from scorer.alerts.history import hour_of
from scorer.rows.risk_row import ORGANS, read_row
from tests.scorer.ward.building import row


def hours_of(rows):
    return [hour_of(*read_row(json.dumps(one).encode())) for one in rows]


def rows_of(length, changes):
    """A well patient. `changes` gives, by hour, the fields that change then and stay so."""
    fields, rows = {}, []
    for hour in range(length):
        fields |= changes.get(hour, {})
        rows.append(row(hour=hour, **fields))
    return rows


def course(length, changes):
    return hours_of(rows_of(length, changes))


def random_rows(rng, length):
    changes, risk = {}, 0.1
    for hour in range(length):
        risk = min(0.95, max(0.01, risk + rng.choice([0, 0, 0.01, -0.01, rng.gauss(0, 0.12)])))
        changes[hour] = {"risk": round(risk, 3), "urine": rng.choice([1800, 1800, 1750, 900])}
        if rng.random() < 0.2:
            changes[hour][rng.choice(ORGANS)] = rng.choice([0, 0, 1, 2, 3, 4])
        if rng.random() < 0.1:
            changes[hour]["unmeasured"] = rng.sample(ORGANS, rng.randrange(3))
        if rng.random() < 0.02:
            changes[hour]["model"] = f"m{hour}"
    return rows_of(length, changes)
