"""Which of the rows' columns a header in a site's table stands for, and in what unit.

A model fitted in one unit and served in another is quietly wrong, so any doubt leaves a column unmapped.
"""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from windows.arrays import Floats
from windows.catalogue import CATALOGUE, ORGANS, Variable
from windows.features import is_feature, parse_feature
from windows.plan import STANDARD_INPUTS
from windows.units import conversion

_SYNONYMS = {
    "sex": ("gender", "male"),
    "platelets": ("platelet", "platelet_count", "plt"),
    "bilirubin": ("total_bilirubin",),
    "heart_rate": ("hr", "pulse"),
    "respiratory_rate": ("resp_rate", "resprate"),
    "temperature": ("temp",),
    "map": ("mean_arterial_pressure",),
    "bicarbonate": ("hco3",),
    "hemoglobin": ("haemoglobin", "hb"),
    "hematocrit": ("haematocrit", "hct"),
    "wbc": ("white_blood_cell_count",),
    "rdw": ("red_blood_cell_distribution_width",),
    "pt": ("prothrombin_time",),
    "alp": ("alkaline_phosphatase",),
    "ast": ("aspartate_aminotransferase",),
    "alt": ("alanine_aminotransferase",),
    "cholesterol": ("total_cholesterol",),
}
_CODE_OF = {synonym: code for code, synonyms in _SYNONYMS.items() for synonym in synonyms}
# The units of these variables overlap in range. A median within these limits proves the catalogue's unit.
_MEDIANS = {
    "pao2": (45, 450),
    "pf_ratio": (70, 600),
    "paco2": (20, 90),
    "bilirubin": (0.2, 4),
    "creatinine": (0.2, 6),
    "lactate": (0.3, 7),
    "magnesium": (1.7, 3.5),
    "calcium": (6, 12),
    "glucose": (50, 500),
    "bun": (14, 120),
    "cholesterol": (50, 400),
    "hemoglobin": (9.5, 18),
    "urine": (20, 6000),
    "weight": (0.3, 120),
    "height": (90, 200),
}
_OTHER_RANGES = {
    "ventilated": (0, 1),
    "urine": (0, np.inf),  # a day's volume; the catalogue's range is for one reading
    "sofa": (0, 24),
    "pf_ratio": (10, 4000),
    **dict.fromkeys(ORGANS, (0, 4)),
}
_LEAST_PLAUSIBLE_SHARE = 0.95
_UNIT_IN_HEADER = re.compile(r"(.*?)\s*[(\[](.*)[)\]]")


class Unmapped(ValueError):
    """Says why a table's column cannot stand for a column of the rows."""


class Mapped(NamedTuple):
    """The rows' `column` equals (the table's value + `offset`) × `factor`."""

    column: str
    offset: float = 0.0
    factor: float = 1.0


def parse_header(header: str) -> tuple[str, str]:
    """The catalogue's spelling of the name, and the unit if the header gives one.

    >>> parse_header("Total bilirubin (umol/L)")
    ('bilirubin', 'umol/L')
    """
    header = unicodedata.normalize("NFKC", header)
    name, unit = match.groups() if (match := _UNIT_IN_HEADER.fullmatch(header)) else (header, "")
    name = re.sub(r"[\s_-]+", "_", name.casefold()).strip("_").removeprefix("serum_")
    return _CODE_OF.get(name, name), unit


def _variable_of(column: str) -> str | None:
    """None for a statistic that is not on its variable's scale."""
    feature = parse_feature(column)
    if feature is None:
        return column
    return feature.variable if feature.statistic in ("", "first", "last", "min", "max", "mean") else None


def plausible(column: str, values: Floats) -> Floats:
    """Puts NaN in place of each value that an event could not have, such as -1 for unknown."""
    name = _variable_of(column) or ""
    low, high = _OTHER_RANGES.get(name) or (name in CATALOGUE and CATALOGUE[name].range) or (-np.inf, np.inf)
    return np.where((values >= low) & (values <= high), values, np.nan)


def _to_catalogue_unit(variable: Variable, unit: str, known: Floats) -> tuple[float, float]:
    if not unit:
        if variable.kind == "drug" and set(known) == {0, 1}:
            raise Unmapped("it holds yes or no, not a dose")
        return 0, 100 if variable.fraction and known.max(initial=0) <= 1 else 1
    found = conversion(variable.name, unit)
    if found is None or (found.own_unit and variable.kind == "drug"):
        raise Unmapped(f"{unit} cannot be converted to {variable.unit or 'its codes'}")
    return found.offset, variable.own_unit_factor if found.own_unit else found.factor


def map_column(name: str, unit: str, values: Floats, summary: str, is_series: bool) -> Mapped:
    """`summary` says which value of a measurement the column holds, where its name does not."""
    if is_series or not (name in STANDARD_INPUTS or is_feature(name)):
        column = f"{name}_{summary}"
        if not is_feature(column):
            raise Unmapped("events have no such variable")
    else:
        column = name
    code, known = _variable_of(column), values[~np.isnan(values)]
    if code is None or not len(known):
        return Mapped(column)
    variable = CATALOGUE.get(code)
    if unit and not variable and unit.casefold() not in ("mmhg", "points"):
        raise Unmapped(f"{unit} is not its unit")
    if variable and variable.words and not variable.range and not set(known) <= set(variable.words.values()):
        raise Unmapped(f"its values are not {', '.join(variable.words)}")
    offset, factor = _to_catalogue_unit(variable, unit, known) if variable else (0, 1)
    converted = plausible(column, (known + offset) * factor)
    expected = variable.unit if variable else "the rows' unit"
    if np.isfinite(converted).mean() < _LEAST_PLAUSIBLE_SHARE:
        raise Unmapped(f"its values are not plausible in {unit or expected}")
    if not unit and (code in _MEDIANS or (variable and variable.unit_required and variable.kind != "drug")):
        low, high = _MEDIANS.get(code, (np.inf, np.inf))
        if not low <= np.nanmedian(converted) <= high:
            raise Unmapped(f"it names no unit, and its values may not be in {expected}")
    return Mapped(column, offset, factor)
