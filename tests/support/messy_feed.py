"""A synthetic feed with every bad habit of real senders. It is seeded, and knows what must be rejected."""

import json
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from confluent_kafka import Producer

from scorer.kafka.settings import Kafka

READINGS = {
    "map": (45, 110, None),
    "urine": (0, 90, None),
    "gcs": (3, 15, None),
    "platelets": (10, 300, None),
    "fio2": (21, 100, None),
    "pao2": (50, 300, "mmHg"),
    "creatinine": (50, 500, "umol/L"),
    "bilirubin": (5, 250, "umol/L"),
    "dopamine": (0, 18, "ug/kg/min"),
}
IMPLAUSIBLE_MAP = 4000
GARBAGE = (b"\xff\xfe not JSON", b"", b"[" * 5000, b'{"stay_id": "x", "code": "map", "value": NaN}', b"[1]")


class Message(NamedTuple):
    key: bytes | None
    value: bytes
    partition: int | None = None  # None leaves it to the partitioner
    refused: bool = False

    @property
    def shows_in_rows(self) -> bool:
        """An implausible reading is rejected, but rows name its organ."""
        return not self.refused or f'"value": {IMPLAUSIBLE_MAP}'.encode() in self.value


def send(producer: Producer, kafka: Kafka, messages: Sequence[Message]) -> None:
    for key, value, partition, _ in messages:
        producer.produce(kafka.events, value, key, -1 if partition is None else partition)
    producer.poll(0)


def iso(time: datetime) -> str:
    return time.isoformat(timespec="seconds")


def wave(seed: int, stays: int = 24, start: datetime = datetime(2024, 3, 1, tzinfo=UTC)) -> list[Message]:
    """Whole stays that run side by side, in order of arrival."""
    chance = random.Random(seed)
    timed = [entry for number in range(stays) for entry in _stay(f"synthetic-{seed}-{number}", start, chance)]
    timed += [(chance.uniform(0, 30), Message(None, value, refused=True)) for value in GARBAGE]
    return [message for _, message in sorted(timed, key=lambda entry: entry[0])]


def _stay(stay_id: str, start: datetime, chance: random.Random) -> Iterator[tuple[float, Message]]:
    """Messages, each with the hour of its arrival."""
    keying = chance.choices(["right", "none", "wrong", "other partitioner"], [5, 1, 1, 1])[0]
    hours = chance.uniform(3, 100)
    elsewhere = chance.randrange(4)

    def event(hour: float, code: str, refused: bool = False, **fields: Any) -> Message:
        body = {"stay_id": stay_id, "time": iso(start + timedelta(hours=hour)), "code": code} | fields
        key = {"none": None, "wrong": chance.randbytes(4)}.get(keying, stay_id.encode())
        partition = elsewhere if keying == "other partitioner" else None
        return Message(key, json.dumps(body).encode(), partition, refused)

    admitted = chance.uniform(0, 2)
    yield admitted + chance.choice([0, 3]), event(admitted, "admit", ward="synthetic", bed=stay_id[-2:])
    for number in range(int(hours * 4)):
        hour, code = chance.uniform(-1, hours + 2), chance.choice(list(READINGS))
        low, high, unit = READINGS[code]
        fields = {"value": chance.randint(low, high), "unit": unit}
        arrival, habit = hour + chance.choice([0, 0, 0, chance.uniform(0, 6)]), chance.random()
        if habit < 0.2:
            fields["id"] = f"reading-{number}"
            change = {"retract": True} if habit < 0.1 else {"value": chance.randint(low, high)}
            # Mostly so soon after that one batch holds both, and the row is as it was.
            delay = chance.choice([0.01, 0.2, chance.uniform(-1, 3)])
            yield arrival + delay, event(hour, code, **fields | change | {"version": 2})
        yield arrival, (message := event(hour, code, **fields))
        if habit > 0.9:
            yield arrival + chance.uniform(0, 2), message
    for code in ("antibiotic", "culture"):
        yield (hour := chance.uniform(0, hours)), event(hour, code)
    yield hours / 2, event(hours / 2, "map", refused=True, value=IMPLAUSIBLE_MAP)
    if keying == "right":
        for year in (1970, 2099):
            yield 6, event(0, "map", refused=True, value=30, time=f"{year}-01-01T00:00:00Z")
    if chance.random() < 0.3:
        mistaken = chance.uniform(admitted, hours)
        yield mistaken, event(mistaken, "discharge", id="mistake")
        yield (
            mistaken + chance.uniform(0, 3),
            event(mistaken, "discharge", id="mistake", retract=True, version=2),
        )
    yield hours + chance.choice([0, 5]), event(hours, "discharge", value=chance.choice(["alive", "dead"]))
    yield hours + 6, event(hours + 6, "hospital_outcome", value="dead")
