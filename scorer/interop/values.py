"""Reads values and units. Only numbers, catalogue words and known units pass; free text never does."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from scorer.interop.messages import Findings, Reading, Value
from scorer.interop.unknowns import Unknown
from scorer.io.numbers import message_number
from scorer.vocabulary.codes import CodeMap, Coding, Meaning
from scorer.vocabulary.words import SUPPORT_HOLDS_MS, as_events
from windows.arrays import MINUTE
from windows.catalogue import CATALOGUE, INFUSIONS
from windows.units import conversion

UNRECOGNISED_UNIT = "unrecognised"  # the worker rejects it, or takes a drug's dose as unknown
SHORTEST_INFUSION_MS = 5 * MINUTE  # an amount that is given faster is a bolus

_BESIDE = {"sbp": "dbp", "ventilation": "high_flow"}
_ANNOTATION = re.compile(r"\{[^{}]*\}")
_LARGEST = 1e7  # beyond any result, but not beyond a record number in the wrong field


def number_in(text: str) -> float | None:
    """A lab's `<0.2` is its bound."""
    return usable(message_number(text)) if len(text) <= 40 else None


def usable(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) and abs(number) < _LARGEST else None


def value_in(codes: CodeMap, code: str, texts: Sequence[str]) -> Value:
    """What a coded or written value means for this code, or None."""
    value = codes.words.value(code, texts)
    return usable(value) if isinstance(value, float) else value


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
def _convertible(code: str, unit: str) -> str | None:
    unit = _ANNOTATION.sub("", unit)
    return unit if conversion(code, unit) is not None else None


def unit_of(codes: CodeMap, code: str, spellings: Sequence[str], findings: Findings) -> str:
    variable = CATALOGUE[code]
    candidates = unit_spellings(codes, spellings)
    if not candidates or not variable.range or variable.whole:
        return ""
    for unit in candidates:
        if (known := _convertible(code, unit)) is not None:
            return known
    findings.unmapped.append(Unknown.of_unit(code, candidates[0]))
    return UNRECOGNISED_UNIT


def is_rate(units: Sequence[str]) -> bool:
    return any(unit.count("/") > unit.lower().count("/kg") for unit in units)


def mean_rate(amount: float, units: Sequence[str], duration_ms: float) -> tuple[float | None, list[str]]:
    return usable(amount * MINUTE / duration_ms), [f"{unit}/min" for unit in units if unit]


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
    codes: CodeMap, codings: Sequence[Coding], findings: Findings, kind: str = "", unit: str = ""
) -> None:
    """List a code that the map lacks. `kind` is "drug" for a drug."""
    if codings:
        first, label = codings[0], next((coding.text for coding in codings if coding.text), "")
        if kind == "drug":
            system = codes.system(first) if first.code else ""
            findings.unmapped.append(Unknown.of_drug(first.code, label, unit, system or "drug"))
        else:
            findings.unmapped.append(Unknown.of_code(codes.system(first), first.code, label, unit))
