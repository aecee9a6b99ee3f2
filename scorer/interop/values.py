"""Reads values and units. Only numbers, catalogue words and known units pass; free text never does."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from scorer.interop.messages import Findings, Omission, Part, Reading, Value
from scorer.interop.unknowns import Unknown
from scorer.io.numbers import message_number
from scorer.vocabulary.codes import CodeMap, Coding, Meaning
from scorer.vocabulary.words import SUPPORT_HOLDS_MS, as_events, quantity_in
from windows.arrays import MINUTE
from windows.catalogue import CATALOGUE, INFUSIONS
from windows.units import conversion

UNRECOGNISED_UNIT = "unrecognised"  # the worker rejects it, or takes a drug's dose as unknown
SHORTEST_INFUSION_MS = 5 * MINUTE  # an amount that is given faster is a bolus

_BESIDE = {"sbp": "dbp", "ventilation": "high_flow", "gcs": "gcs_verbal"}
_ANNOTATION = re.compile(r"\{[^{}]*\}")
_LARGEST = 1e7  # beyond any result, but not beyond a record number in the wrong field
_AMOUNT = r"(?<![\d.,])(\d+(?:[.,]\d+)?) ?"
# A mass, and the volume that it is in if that follows.
_STRENGTH = re.compile(
    rf"{_AMOUNT}(mg|mcg|[uµμ]g|microgram)s?\b(?:(?: ?/ ?| in [^/()]*?(?=\d))(?:{_AMOUNT})?(ml)\b)?",
    re.IGNORECASE,
)
_MAY_BE_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_FLOW = re.compile(r"(?:ml|cc)/(hr?|hour|min)", re.IGNORECASE)
_SMALLEST_SYRINGE_ML = 40
_WEAKEST_AMPOULE_MG_PER_ML = 1


def number_in(text: str) -> float | None:
    """A lab's `<0.2` is its bound."""
    return usable(message_number(text)) if len(text) <= 40 else None


def usable(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) and abs(number) < _LARGEST else None


def value_in(codes: CodeMap, code: str, texts: Sequence[str]) -> Value:
    """What a coded or written value means for this code, or None."""
    value = codes.words.value(code, texts)
    return usable(value) if isinstance(value, float) else value


def written_quantity(code: str, texts: Iterable[str]) -> tuple[float, list[str]] | None:
    """The first of these texts that is a number with its unit, as in `0.3 mcg/kg/min`."""
    found = next(filter(None, (quantity_in(code, text) for text in texts if text)), None)
    return (found[0], [found[1]]) if found and usable(found[0]) is not None else None


def split_readings(readings: Iterable[Reading]) -> list[Reading]:
    """A reading for each thing that a value says. `82/44` is two pressures."""
    split = []
    for reading in readings:
        if reading.value is None and reading.code in _BESIDE:  # what is withdrawn or void may have been split
            split += [reading, reading._replace(code=_BESIDE[reading.code])]
        elif not isinstance(reading.value, str):
            split.append(reading)
        else:
            for code, value in as_events(reading.code, reading.value):
                part = reading._replace(code=code, value=value)
                split.append(part._replace(until=None, lapses=False) if is_stop(value) else part)
    return split


def unit_spellings(codes: CodeMap, spellings: Sequence[str]) -> list[str]:
    """The spellings of one unit, those that the map translates first."""
    given = [spelling[:60] for spelling in spellings if spelling]
    known = [codes.units[name] for spelling in given if (name := spelling.casefold()) in codes.units]
    return known + given


@lru_cache(maxsize=4096)
def _known_unit(codes: CodeMap, code: str, *spellings: str) -> str | None:
    variable, units = CATALOGUE[code], [_ANNOTATION.sub("", one) for one in unit_spellings(codes, spellings)]
    if not units or not variable.range or variable.whole:
        return ""
    return next((unit for unit in units if conversion(code, unit) is not None), None)


def unit_of(codes: CodeMap, code: str, spellings: Sequence[str], findings: Findings) -> str:
    if (known := _known_unit(codes, code, *[one[:60] for one in spellings])) is not None:
        return known
    findings.unmapped.append(Unknown.of_unit(code, unit_spellings(codes, spellings)[0]))
    return UNRECOGNISED_UNIT


def is_rate(units: Sequence[str]) -> bool:
    return any(unit.count("/") > unit.lower().count("/kg") for unit in units)


def mean_rate(amount: float, units: Sequence[str], duration_ms: float) -> tuple[float | None, list[str]]:
    return usable(amount * MINUTE / duration_ms), [f"{unit}/min" for unit in units if unit]


def strength_in(texts: Iterable[str]) -> tuple[float, str] | None:
    """The mass in one mL of an infusion, with its unit, if all of these texts that state it agree.

    An ampoule's strength does not count, since its drug is diluted before it is given.

    >>> strength_in(["Noradrenaline 4 mg in 50 mL"]), strength_in(["Noradrenaline 4 mg/4 mL"])
    ((0.08, 'mg'), None)
    """
    found: set[tuple[str, str, str]] = set()
    for text in texts:
        masses = _STRENGTH.findall(text[:300])
        strengths = [one[:3] for one in masses if one[3]]
        if strengths and len(strengths) < len(masses):
            return None  # in a mixture, the volume follows only the last drug
        found.update(strengths)
    per_ml = set()
    for mass, unit, volume in found:
        amount, ml = number_in(mass), number_in(volume or "1")
        if not (amount and ml) or _MAY_BE_GROUPED.fullmatch(mass) or _MAY_BE_GROUPED.fullmatch(volume):
            return None
        mg_per_ml = amount / ml / (1 if unit.lower() == "mg" else 1000)
        if ml >= _SMALLEST_SYRINGE_ML or mg_per_ml < _WEAKEST_AMPOULE_MG_PER_ML:
            per_ml.add(round(mg_per_ml, 9))
    return (per_ml.pop(), "mg") if len(per_ml) == 1 else None


def dose_of_flow(
    code: str, flow: float | None, units: Sequence[str], strength: tuple[float, str] | None
) -> tuple[float, list[str]] | None:
    """A drug's mass per time and its unit, from a flow in mL and the mass in one mL."""
    per = next(filter(None, map(_FLOW.fullmatch, units)), None)
    if not (flow and per and strength) or CATALOGUE[code].kind != "drug":
        return None
    dose = usable(round(flow * strength[0], 9))
    return (dose, [f"{strength[1]}/{'min' if per[1].lower() == 'min' else 'h'}"]) if dose else None


def running(code: str) -> str:
    """The value of an infusion that runs at a rate not given."""
    return "unknown" if CATALOGUE[code].kind == "drug" else "running" if code in INFUSIONS else "on"


def stopped(code: str) -> Value:
    return 0.0 if CATALOGUE[code].kind == "drug" else "none" if code == "ventilation" else "off"


def is_stop(value: Value) -> bool:
    return value in (0, "off", "none", "extubated")


def charted_setting(reading: Reading, meaning: Meaning, until: int | None) -> Reading:
    """Add the setting's end and its line. Each sedative has its own line, so that it stops alone."""
    reading = reading._replace(line=meaning.name if reading.code == "sedation" else "")
    assert reading.time is not None
    if is_stop(reading.value):
        return reading
    if until is None and reading.code == "ventilation":
        return reading._replace(until=reading.time + SUPPORT_HOLDS_MS, lapses=True)
    return reading._replace(until=until)


def is_mapped(codes: CodeMap, entry: Unknown) -> bool:
    """Whether the code map now has what was once listed as unknown."""
    coding, variable = Coding(entry.system, entry.code, entry.label), entry.system.rpartition(" ")[2]
    match entry.kind:
        case "code":
            return bool(codes.meaning([coding]))
        case "drug":
            return bool(codes.drug([coding]))
        case "answer" if variable in CATALOGUE:
            return value_in(codes, variable, [text for text in (entry.code, entry.label) if text]) is not None
        case "unit" if variable in CATALOGUE:
            return unit_of(codes, variable, [entry.code], Findings()) != UNRECOGNISED_UNIT
        case "disposition":
            return bool(codes.outcome(entry.code, entry.label))
        case "sender":
            return codes.is_production(*entry.code.rsplit("/", 1))
    return False


def note_unmapped(
    codes: CodeMap, codings: Sequence[Coding], findings: Findings, part: Part, kind: str = "", unit: str = ""
) -> None:
    """List a code that the map lacks, and name its part in the answer. `kind` is "drug" for a drug."""
    findings.omissions.append(Omission(part, "unmapped"))
    if codings:
        first, label = codings[0], next((coding.text for coding in codings if coding.text), "")
        if kind == "drug":
            system = codes.system(first) if first.code else ""
            findings.unmapped.append(Unknown.of_drug(first.code, label, unit, system or "drug"))
        else:
            findings.unmapped.append(Unknown.of_code(codes.system(first), first.code, label, unit))
    else:  # there is nothing to list, so it is counted
        findings.skipped.append("unmapped")
