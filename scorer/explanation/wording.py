"""Names, units and numbers as a clinician reads them."""

from datetime import UTC, datetime, timedelta

from windows.arrays import HOUR
from windows.bands import NOISE_DECIMALS
from windows.catalogue import CATALOGUE
from windows.sofa import CRITERIA

_CUT_POINTS = {0, *(round(cut, NOISE_DECIMALS) for bands in CRITERIA.values() for cut in bands.cuts.tolist())}
_NAMES = {
    "respiration": "Respiration",
    "coagulation": "Coagulation",
    "liver": "Liver",
    "cardiovascular": "Cardiovascular",
    "cns": "Central nervous system",
    "renal": "Renal",
    "pao2": "PaO2",
    "fio2": "FiO2",
    "spo2": "SpO2",
    "map": "MAP",
    "sbp": "systolic pressure",
    "dbp": "diastolic pressure",
    "gcs": "GCS",
    "gcs_eye": "GCS eye",
    "gcs_verbal": "GCS verbal",
    "gcs_motor": "GCS motor",
    "pf_ratio": "PaO2/FiO2",
    "spo2_ratio": "PaO2/FiO2 (from SpO2)",
    "refused": "unreadable",
    "irrigation": "bladder irrigation",
}


def variable_of(criterion: str) -> str:
    return criterion.removesuffix("_umol").removesuffix("_on_support")


def name_of(code: str) -> str:
    return _NAMES.get(code, code.replace("_", " "))


def unit_of(code: str, own_unit: bool = False) -> str:
    if code not in CATALOGUE or CATALOGUE[code].unit == "points":
        return ""
    variable = CATALOGUE[code]
    return (variable.own_unit or "ug/min") if own_unit else variable.unit


def criterion_unit(criterion: str) -> str:
    """The unit of a line of the SOFA table, which is also that of the raw variable of its name."""
    if "_ratio" in criterion:
        return "mmHg"
    if criterion == "urine":
        return "mL per 24 h"
    return unit_of(variable_of(criterion), criterion.endswith("_umol"))


def number(value: float) -> str:
    """Rounded, but never onto one of SOFA's cut points.

    >>> number(459.574), number(299.96), number(0.100028), number(0.20008), number(300.0)
    ('459.6', '299.96', '0.10003', '0.2', '300')
    """
    decimals = 1 if abs(value) >= 20 else 2 if abs(value) >= 1 else 3
    while round(value, decimals) in _CUT_POINTS and decimals < NOISE_DECIMALS:
        decimals += 1
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def amount(value: float | str | None, unit: str = "") -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{number(value)}{'' if unit == '%' else ' '}{unit}".strip()


def duration(ms: float) -> str:
    return f"{number(ms / HOUR)} h"


def counted_as(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def as_time(ms: float) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms)
