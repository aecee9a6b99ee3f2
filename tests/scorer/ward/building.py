"""Synthetic rows of the risk topic."""

import json
import time
from datetime import UTC, datetime

from confluent_kafka import Producer

from coefficients.model.file import load_model, to_json
from scorer.interop.identity import Identity
from scorer.io.json import encode
from scorer.rows.risk_row import ORGANS
from scorer.rows.scoring import plan_for, scored_rows
from scorer.store.history import MODEL_KEY, stay_events
from tests.support.kafka import producer_config


def row(stay_id="A", hour=0, revision=1, **fields):
    """An open hour of a well patient. It ends within the hour, unless `window_end` says otherwise."""
    well = {
        "stay_id": stay_id,
        "hour": hour,
        "revision": revision,
        "window_end": at(time.time() // 3600 * 3600 + 3600),
        "ward": "North",
        "bed": f"{stay_id}-bed",
        "test": False,
        "closed": False,
        "sofa": sum(fields.get(organ) or 0 for organ in ORGANS),
        **dict.fromkeys(ORGANS, 0),
        "pf_ratio": 450,
        "pao2": 95,
        "fio2": 21,
        "ventilated": False,
        "platelets": 250,
        "bilirubin": 0.6,
        "map": 80,
        "gcs": 15,
        "creatinine": 0.8,
        "urine": 1800,
        **dict.fromkeys(["norepinephrine", "epinephrine", "dopamine", "dobutamine"], 0),
        "risk": 0.05,
        "risk_of": "icu",
        "model": "m1",
        "extrapolated": False,
        "drivers": [],
        "sepsis3": False,
        "stale": False,
        "unmeasured": [],
        "expired": [],
        "discharged": False,
    }
    return well | fields


def silent(stay_id="A", hour=0, revision=1, **fields):
    """A row with no measurement in its whole window."""
    values = ["pf_ratio", "pao2", "fio2", "platelets", "bilirubin", "map", "gcs", "creatinine", "urine"]
    nothing = dict.fromkeys(["sofa", "risk", "drivers", *ORGANS, *values])
    return row(stay_id, hour, revision, **nothing, stale=True, unmeasured=list(ORGANS), **fields)


def withdrawal(stay_id="A", hour=0, revision=1):
    return {"stay_id": stay_id, "hour": hour, "revision": revision, "withdrawn": True}


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def publisher(kafka):
    """Gives `publish(*rows)`, which writes to the risk topic as a worker does."""
    producer = Producer(producer_config(kafka) | {"enable.idempotence": False, "acks": "all"})

    def publish(*rows):
        for one in rows:
            producer.produce(kafka.risk, json.dumps(one), one["stay_id"])
        assert producer.flush(30) == 0

    return publish


def names(known):
    """An identity lookup. `known` gives a stay's record number, family name and given name."""
    return lambda stay_ids: {stay: Identity(*known[stay]) for stay in stay_ids if stay in known}


def scored_stay(stored, readings):
    """Stores stay A's events and the model, and returns its rows. A reading is (hour, code, value, unit)."""
    start, model = time.time() // 3600 * 3600 - 3600 * (max(readings)[0] // 1), load_model()
    events = [{"stay_id": "A", "time": at(start), "code": "admit"}]
    for hour, code, value, *unit in readings:
        event = {"stay_id": "A", "time": at(start + hour * 3600), "code": code, "value": value}
        events.append(event | ({"unit": unit[0]} if unit else {}))
    stored.add(stored.store.events, events)
    stored.store.table("coefficients").write([(MODEL_KEY + model.version, to_json(model))])
    tables = scored_rows(stay_events(stored.store, "A"), plan_for(model), model)
    rows = [json.loads(line) | {"revision": 1, "closed": True} for table in tables for line in encode(table)]
    return [*rows[:-1], rows[-1] | {"closed": False, "discharged": False}]
