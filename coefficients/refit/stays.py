"""What the live refit keeps of a stay."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from coefficients.fitting.cases import Cases
from coefficients.model.curves import LATE_HOUR
from coefficients.model.model import Outcome
from windows.arrays import Array, Floats

_EARLY_GAP, _LATE_GAP, _LAST_HOUR = 3, 12, 28 * 24
_EARLY_SHARE = 0.8


@dataclass(slots=True)
class FollowedStay:
    """One stay's outcome and sampled inputs. The training topic stores these fields by name."""

    stay_id: str
    patient_id: str
    admitted: int  # the end of hour 0, in hours since 1970
    hours: int = 0  # the hour of its latest row
    age: int | None = None
    septic: bool = False
    unrecorded: tuple[str, ...] = ()  # the codes that the model needs and the stay's source never records
    discharged: bool = False
    died: dict[Outcome, bool] = field(default_factory=dict)
    hospital_outcome_after: int = 0  # how many hours after admission it became known
    first_day_risk: tuple[float, Outcome] | None = None  # the risk at hour 24 as published, and its outcome
    inputs: dict[int, bytes] = field(default_factory=dict)  # by hour: the inputs as float32, in order of name
    revision: int = 0  # of its latest row
    revisions: dict[int, int] = field(default_factory=dict)  # of the rows kept, by hour
    judged: bool = False  # whether it has been used as evidence for or against a candidate


def is_kept(stay_id: str, hour: int) -> bool:
    """Neighbouring rows are alike, so only a sample is kept. The stay's id shifts which hours those are."""
    gap = _EARLY_GAP if hour < LATE_HOUR else _LATE_GAP
    return hour < _LAST_HOUR and (hour + crc32(stay_id.encode())) % gap == 0


def row_weights(hour: Array) -> Floats:
    """A stay has one outcome, so its weights add up to under 1. A weight depends only on the row's hour."""
    late = np.maximum(hour, LATE_HOUR)
    late_weight = (1 - _EARLY_SHARE) * LATE_HOUR * (1 / late - 1 / (late + _LATE_GAP))
    return np.where(hour < LATE_HOUR, _EARLY_SHARE * _EARLY_GAP / LATE_HOUR, late_weight)


def to_cases(stays: Sequence[FollowedStay], inputs: Sequence[str], outcome: Outcome) -> Cases:
    stay = np.repeat(np.arange(len(stays)), [len(one.inputs) for one in stays])
    values = np.frombuffer(b"".join(row for one in stays for row in one.inputs.values()), "<f4")
    columns = dict(
        zip(
            sorted(inputs),
            values.reshape(len(stay), len(inputs)).T.astype(np.float64, order="C"),
            strict=True,
        )
    )
    columns["hour"] = np.array([hour for one in stays for hour in one.inputs], np.float64)
    sites = [codes for codes, _ in Counter(one.unrecorded for one in stays).most_common()]
    return Cases(
        columns,
        died=np.array([one.died[outcome] for one in stays], np.float64)[stay],
        stay=stay,
        patient=stay,
        site=np.array([sites.index(one.unrecorded) for one in stays], np.int64)[stay],
        unrecorded=[frozenset(codes) for codes in sites],
    )
