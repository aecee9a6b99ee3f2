"""Seeded synthetic feeds for the benchmarks, as raw events in order of arrival."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from windows.arrays import HOUR, MINUTE, SECOND, Ints
from windows.events import Events
from windows.intake import Labels, RawEvents, check

START = 1_798_761_600_000  # 2027-01-01T00:00Z

# Code: events a stay-hour, unit, mean, spread between stays, spread within one, decimals, lowest, highest.
CHARTING = {
    "map": (8, "mmHg", 80, 8, 8, 0, 30, 160),
    "heart_rate": (3.5, "/min", 88, 12, 8, 0, 30, 200),
    "urine": (1, "mL", 70, 30, 30, 0, 0, 600),
    "gcs_eye": (1, "", 3.5, 0.8, 0.3, 0, 1, 4),
    "gcs_verbal": (1, "", 4, 1.2, 0.3, 0, 1, 5),
    "gcs_motor": (1, "", 5.5, 1, 0.3, 0, 1, 6),
    "fio2": (1.5, "%", 42, 12, 4, 0, 21, 100),
    "ventilation": (0.5, "", 0.8, 1, 0.1, 0, 0, 2),
    "norepinephrine": (1.5, "ug/kg/min", 0, 0.12, 0.03, 2, 0, 1),
    "pao2": (0.3, "mmHg", 100, 20, 15, 0, 40, 400),
    "platelets": (0.2, "10^3/uL", 190, 70, 15, 0, 5, 800),
    "creatinine": (0.2, "mg/dL", 1.3, 0.7, 0.15, 1, 0.3, 9),
    "bilirubin": (0.15, "mg/dL", 1, 0.8, 0.15, 1, 0.1, 20),
    "antibiotic": (0.1, "", 0, 0, 0, 0, 0, 0),
    "culture": (0.05, "", 0, 0, 0, 0, 0, 0),
}
MONITORED = {
    "map": (1, "mmHg", 80, 8, 3, 0, 30, 160),
    "heart_rate": (1, "/min", 88, 12, 3, 0, 30, 200),
    "spo2": (1, "%", 96, 2, 1, 0, 60, 100),
}


def stay_ids(stays: int) -> list[str]:
    return [f"stay-{number:06d}" for number in range(stays)]


def admissions(names: list[str], time: int = START) -> Events:
    count = len(names)
    stay = Labels(np.arange(count, dtype=np.int32), names)
    return check(
        RawEvents(stay, np.full(count, time), Labels.same("admit", count), np.full(count, np.nan))
    ).events


def charting(
    names: list[str], hours: int, late_hours: float = 2, ids: bool = False, start: int = START, seed: int = 0
) -> Iterator[Events]:
    """An hour's arrivals at a time: 20 events a stay-hour, a tenth of them up to `late_hours` late."""
    rng = np.random.default_rng(seed)
    rates = np.array([entry[0] for entry in CHARTING.values()])
    habit = rng.standard_normal((len(names), len(CHARTING)))
    count = round(rates.sum() * len(names))
    for hour in range(hours):
        arrived = start + hour * HOUR + np.sort(rng.integers(1, 3601, count)) * SECOND
        late_by = rng.integers(0, late_hours * 3600 + 1, count) * SECOND * (rng.random(count) < 0.1)
        stay, code = rng.integers(0, len(names), count), rng.choice(len(rates), count, p=rates / rates.sum())
        events = _readings(rng, CHARTING, names, habit, stay, code, arrived - late_by)
        yield replace(events, entered=arrived, id=rng.integers(1, 2**63, count, np.uint64) if ids else None)


def monitors(names: list[str], minutes: int, start: int = START, seed: int = 0) -> Iterator[Events]:
    """A minute's arrivals at a time: three vital signs from every bed, every second."""
    rng = np.random.default_rng(seed)
    habit = rng.standard_normal((len(names), len(MONITORED)))
    second, stay, code = np.indices((60, len(names), len(MONITORED))).reshape(3, -1)
    for minute in range(minutes):
        time = start + minute * MINUTE + (second + 1) * SECOND
        yield replace(_readings(rng, MONITORED, names, habit, stay, code, time), entered=time)


def _readings(
    rng: np.random.Generator,
    table: dict,
    names: list[str],
    habit: np.ndarray,
    stay: Ints,
    code: Ints,
    time: Ints,
) -> Events:
    _, units, *numbers = zip(*table.values(), strict=True)
    mean, between, within, decimals, lowest, highest = (np.array(column)[code] for column in numbers)
    value = mean + between * habit[stay, code] + within * rng.standard_normal(len(code))
    value = np.clip(np.round(value * 10.0**decimals) / 10.0**decimals, lowest, highest)
    worded = np.array([name == "ventilation" for name in table])[code]
    text = Labels(np.where(worded, value + 1, 0).astype(np.int32), ["", "none", "noninvasive", "invasive"])
    number = np.where(worded, np.nan, value)
    events, rejects, _ = check(
        RawEvents(Labels(stay, names), time, Labels(code, list(table)), number, text, Labels(code, units))
    )
    assert not rejects
    return events
