"""How a unit, as people and machines spell it, converts to the catalogue's."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from windows.catalogue import CATALOGUE, Variable


class Conversion(NamedTuple):
    """The value in the catalogue's unit is (value + offset) * factor."""

    factor: float = 1.0
    offset: float = 0.0
    own_unit: bool = False  # the value stays in the variable's `own_unit`; for a drug, it is per patient


# Applied in order to the lower-case spelling.
_SPELLINGS = [
    (re.compile(pattern), standard)
    for pattern, standard in (
        (r"\{[^}]*\}|\(s\)|[\s\[\]]", ""),  # UCUM annotations and brackets
        (r"^[?\ufffd](?=[cf]$)", "deg"),  # a sign that was lost in another encoding
        (r"μ|micro|mikro|mc(?=[glm])|\ufffd|^my(?=mol|g)", "u"),
        (r"milli", "m"),
        (r"kilo", "k"),
        (r"nano", "n"),
        (r"deci", "d"),
        (r"gram(me?)?s?|gms?\b", "g"),
        (r"lit(er|re)s?", "l"),
        (r"moles?", "mol"),
        (r"pounds?", "lb"),
        (r"\b([umk]g|ml|min|minute|hr|hour|yr|sec|second|unit)s\b", r"\1"),
        (r"inches", "inch"),
        (r"per(?=kg|min|h|[mdun]?l$)", "/"),
        (r"·", "."),
        (r"−", "-"),
        (r"^([^./]+)\.([mdun]?l|min)-1$", r"\1/\2"),
        (r"^(m?g)(%|/100ml)$", r"\1/dl"),
        (r"°|degrees?|deg\.|^grad", "deg"),
        (r"celsius", "c"),
        (r"fahrenheit", "f"),
        (r"percent|^vol\.?%$|^%(sat\.?|cv|o2)$", "%"),
        (r"^mm\W*hg\)?$", "mmhg"),
        (r"^mm/l$", "mmol/l"),
        (r"^mval", "meq"),
        (r"^(unit|ie|ui|e)(?=/l$)", "u"),
        (r"^[x×*]", ""),
        (r"^10(\*\*?|e\+?|\^|\(|exp)?0?([369])\)?/?(?=[mun]|l$|cu?mm)", r"10^\2/"),
        (r"^10\(?3\)?$", "10^3/ul"),  # as in "x10 3", a count whose volume goes unsaid
        (r"^(k|ths?|thous?|thousand|tsd\.?|tys\.?|mil|1000)(?=/)", "10^3"),
        (r"^(giga|gpt|mrd\.?|billion)(?=/)", "10^9"),
        (r"^(cells|1)(?=/)", ""),
        (r"/(mm\^?3|cu\.?mm|cmm|mmcu)$", "/ul"),
        (r"^10\^6/ml$", "10^9/l"),
        (r"^(points?|score)$", ""),
    )
]
_RUN_TOGETHER = re.compile(r"(?<=[munk]g)(?=(?:kg)?(?:min|hr?)$)")  # CareVue's mcgkgmin
_MICROGRAMS = {"ng": 1e-3, "ug": 1.0, "mg": 1e3, "g": 1e6}
_MINUTES = {
    "s": 1 / 60,
    "sec": 1 / 60,
    "min": 1,
    "minute": 1,
    "h": 60,
    "hr": 60,
    "hour": 60,
    "d": 1440,
    "day": 1440,
}


def _spelling(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).lower()
    for pattern, standard in _SPELLINGS:
        unit = pattern.sub(standard, unit)
    return unit


def _dose_conversion(unit: str) -> Conversion | None:
    mass, *divisors = re.split(r"[/.]", re.sub(r"[()]|(?<=[a-z])-1", "", _RUN_TOGETHER.sub("/", unit)))
    per_kg = "kg" in divisors
    if per_kg:
        divisors.remove("kg")
    if mass not in _MICROGRAMS or len(divisors) != 1 or divisors[0] not in _MINUTES:
        return None
    return Conversion(_MICROGRAMS[mass] / _MINUTES[divisors[0]], own_unit=not per_kg)


def is_amount(unit: str) -> bool:
    """Whether a drug's unit is a quantity with no time in it, as that of a push.

    >>> is_amount("mcg/kg"), is_amount("mg/h"), is_amount("drops")
    (True, False, False)
    """
    return _spelling(unit).removesuffix("/kg") in (*_MICROGRAMS, "ml", "cc", "u", "iu", "unit", "units")


def _listed_conversion(variable: Variable, unit: str) -> Conversion | None:
    if unit == _spelling(variable.unit) or (variable.whole and unit == "1"):
        return Conversion()
    for other, factor in variable.units.items():
        if unit == _spelling(other):
            if other == variable.own_unit:
                return Conversion(own_unit=True)
            if isinstance(factor, list):
                return Conversion(factor[1], factor[0])
            if other.endswith("mol/L") and variable.own_unit:  # it has the cut points of the other molar unit
                return Conversion(round(factor / variable.own_unit_factor, 9), own_unit=True)
            return Conversion(factor)
    return None


@lru_cache(maxsize=4096)
def conversion(code: str, unit: str) -> Conversion | None:
    """How to convert a value of `code`, or None if `unit` is not one of its units.

    >>> conversion("dopamine", "mg/h")
    Conversion(factor=16.666666666666668, offset=0.0, own_unit=True)
    """
    variable, unit = CATALOGUE[code], _spelling(unit)
    if variable.kind == "drug":
        return _dose_conversion(unit)
    if not unit:
        return None if variable.unit_required else Conversion()
    return _listed_conversion(variable, unit)
