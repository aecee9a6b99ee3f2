"""Figures and names as a clinician reads them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from coefficients.statistics.assessment import SampleSize
from coefficients.statistics.sample import Estimate, Withheld
from coefficients.statistics.study import MODEL
from windows.catalogue import CATALOGUE
from windows.scores import NAMES
from windows.scores.declaration import declared

UNKNOWN_TRAINING = (
    "It is not known whether the model was trained on these stays. If it was, the figures flatter it. "
    "Only the .patients file that was written beside the model file when it was first fitted can tell."
)
OUTCOME_WORDS = {"icu": "death in the ICU", "hospital": "death in hospital"}

_NAMES = {
    MODEL: "Model",
    "msofa": "mSOFA",
    "pao2": "PaO2",
    "fio2": "FiO2",
    "paco2": "PaCO2",
    "spo2": "SpO2",
    "sao2": "SaO2",
    "ph": "pH",
    "pf_ratio": "PaO2/FiO2",
    "icu_type": "ICU type",
    "sepsis3": "Sepsis-3",
    "sofa": "SOFA",
    "ventilated": "Ventilated",
}
_WITH_STATISTIC = re.compile(r"(.+)_(first|last|min|max|mean)(?:_(\d+)h)?")
_STATISTIC_WORDS = {"min": "lowest", "max": "highest"}


def label(name: str, unit: bool = False) -> str:
    """A score's or a column's name. One that is not ours stays as its owner wrote it.

    >>> label("lactate_max", unit=True)
    'Lactate, highest (mmol/L)'
    >>> label("map_min_6h")
    'MAP, lowest in 6 h'
    """
    if name in NAMES:
        return declared(name).title
    fact, _, word = name.partition("=")
    if fact in CATALOGUE and word in CATALOGUE[fact].words:
        return f"{label(fact)}: {word.replace('_', ' ')}"
    code, statistic = name, ""
    if (match := _WITH_STATISTIC.fullmatch(name)) and (match[1] in CATALOGUE or match[1] in _NAMES):
        code, statistic = match[1], f", {_STATISTIC_WORDS.get(match[2], match[2])}"
        statistic += f" in {match[3]} h" if match[3] else ""
    if code not in CATALOGUE:
        return _NAMES.get(code, code) + statistic
    spelt = (
        code.upper() if len(code) <= 3 and code not in ("age", "sex") else code.replace("_", " ").capitalize()
    )
    measure = {"Cel": "°C", "pH": ""}.get(CATALOGUE[code].unit, CATALOGUE[code].unit)
    return _NAMES.get(code, spelt) + statistic + (f" ({measure})" if unit and measure else "")


def number(value: float) -> str:
    """Three significant digits, never in powers of ten."""
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else np.format_float_positional(value, 3, fractional=False, trim="-")
    )


def percent(share: float) -> str:
    """Only none and all round to 0% and 100%."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def from_to(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        why: [name for name in reasons if reasons[name] == why] for why in dict.fromkeys(reasons.values())
    }


def p_value(p: float | None) -> str:
    return "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def interval(estimate: Estimate | Withheld, form: str = ".3f") -> str:
    if isinstance(estimate, Withheld):
        return estimate.statement
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def share(count: int, of: int) -> str:
    return f"{percent(count / of)} ({count:,} of {of:,})"


def patients(tally: SampleSize) -> str:
    """The denominator of the mortality comes first. That is the stays, where a patient has several."""
    if tally.rows == tally.patients:
        return f"{tally.patients:,} patients, of whom {tally.deaths:,} died"
    return f"{tally.rows:,} stays of {tally.patients:,} patients; {tally.rows_died:,} stays ended in death"
