"""Synthetic rows of the risk topic."""

import json
import time
from datetime import UTC, datetime

from confluent_kafka import Producer

from scorer.rows.risk_row import ORGANS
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
