"""The columns of a table of readings: long, wide, or of drugs."""

import re
from collections.abc import Callable, Container
from functools import partial

from scorer.io.tables.header import name_key
from scorer.sources.tables.files import stem
from scorer.sources.tables.layout.columns import Layout, give_time, saying
from scorer.vocabulary.headers import (
    cell_says,
    header_says,
    id_named,
    is_icu,
    is_rate,
    names_and_units,
    offset_unit,
)
from scorer.vocabulary.item_map import SPECIMEN
from scorer.vocabulary.table_map import FILE, IDS
from scorer.vocabulary.words import IGNORE
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.units import conversion

_COMPARATOR = re.compile(r"[<>]=?|[=≤≥]")
_OF_A_STAY = {"birth", "death", "admit", "discharge"}


def _unit_in(header: str, fits: Callable[[str], object]) -> str:
    return next((unit for _, unit in names_and_units(header) if fits(unit)), "")


def _is_unit(text: str) -> bool:
    codes = ("creatinine", "platelets", "map", "urine") if len(text) > 1 else ()  # `L` may well flag "low"
    return is_rate(text) or any(conversion(code, text[:40]) for code in codes)


def _is_wide_column(layout: Layout, name: str) -> bool:
    """Whether the header itself says what was measured or given, so that no label is needed."""
    known = layout.meanings.guess(name, False)
    variable = CATALOGUE.get(known.item.code) if known else None
    return bool(variable and variable.kind in ("measurement", "setting", "drug"))


def _give_long(layout: Layout) -> bool:
    """Find the columns of a table with a row for each label."""
    meanings = layout.meanings

    def free(*kinds: str) -> list[str]:
        return [name for name in layout.free(*kinds) if not _is_wide_column(layout, name)]

    def is_reading(text: str) -> bool:
        known = meanings.guess(text, False)
        return bool(known and known.item.code not in (*INFUSIONS, IGNORE, SPECIMEN, "antibiotic"))

    texts = free("text")
    others = saying(texts, "unit", "ward", "specimen") + saying(texts, "value", but=("label",))
    naming = [name for name in texts if name not in others]
    drugs = layout.best(naming, lambda text: (one := meanings.guess(text, True)) and one.item.code != IGNORE)
    labels = layout.best(naming, is_reading)
    values = saying(free("number", "text"), "value", but=("limit", "unit", "status", "label"))
    values.sort(key=lambda name: layout.sample.kind(name) != "number")
    doses = saying(free("number", "text"), "dose", "rate", but=("limit", "unit", "weight"))
    doses = doses or [name for name in free("number") if drugs and _unit_in(name, is_rate)]
    rated = drugs and layout.share(
        drugs[0], lambda text: getattr(meanings.words.drug(text), "code", "") in DRUGS
    )
    named = saying(drugs or texts, "drug", but=("unit", "route", "status", "dose", "rate"))
    if (
        not layout.best(drugs[:1], is_reading)
        and (named or rated or (drugs and doses))
        and (drugs or not labels)
    ):
        layout.give("drug", named or drugs)
        _give_doses(layout, doses or values or saying(free("number"), "volume"))
        return True
    coded = saying(free("text", "number"), "label", but=("unit", "ward", "value", "specimen", "status"))
    if coded and not (labels or values) and doses and layout.best(texts, is_rate, 0.5):
        layout.give("drug", sorted(coded, key=lambda name: layout.sample.kind(name) != "number"))
        _give_doses(layout, doses)
        return True
    values = [name for name in values if name not in labels[:1]]
    if labels and not values:
        values = free("number") if len(layout.free("number")) == 1 else saying(free("number"), "volume")
    cultures = labels and layout.share(labels[0], meanings.words.culture) > 0.5
    if not (values and (labels or coded)) and not cultures:
        return False
    layout.give("label", labels or coded)
    if values and not cultures:
        layout.keys["value"] = values[:2]
        _give_result(layout)
    return True


def _give_result(layout: Layout) -> None:
    """The columns that say how a value is to be read."""
    free = layout.free("text", "empty")
    named = [name for name in saying(free, "unit") if not layout.share(name, is_icu)]
    layout.give("unit", layout.best(free, _is_unit, 0.2) or saying(free, "unit", but=("ward",)) or named)
    layout.give("comparator", layout.best(layout.free("text"), _COMPARATOR.fullmatch, 0.9))
    _give_specimen(layout)


def _give_specimen(layout: Layout) -> None:
    qualifiers = layout.meanings.words.qualifiers
    known = layout.best(layout.free("text"), lambda text: qualifiers(text) & {"blood", "fluid", "arterial"})
    named = saying(layout.free("text"), "specimen")
    layout.give(
        "specimen",
        [name for name in known if name in named or layout.share(name, qualifiers) > 0.9]
        or [
            name
            for name in named
            if len(layout.sample.cells(name)) < 30 and not name_key(name).endswith("id")
        ],
    )


def _give_doses(layout: Layout, columns: list[str]) -> None:
    """Of a dose and a pump's rate, the one that is most often a mass in a time."""
    names, free = layout.sample.names, layout.free("text")
    units = [name for name in free if "concentration" not in header_says(name)]
    units = layout.best(units, is_rate) + saying(units, "unit", but=("weight",))

    def unit_of(column: str) -> str | None:
        own = [unit for unit in units if header_says(unit) & header_says(column) & {"dose", "rate"}]
        others = [unit for unit in units if not header_says(unit) & {"dose", "rate"} or len(columns) == 1]
        nearest = sorted(own or others, key=lambda unit: abs(names.index(unit) - names.index(column) - 0.9))
        return None if _unit_in(column, is_rate) else next(iter(nearest), None)

    def rank(column: str) -> tuple[float, ...]:
        unit, named = unit_of(column), _unit_in(column, is_rate)
        tests: list[Callable[[str], object]] = [lambda text: conversion(DRUGS[0], text), is_rate]
        return tuple(
            layout.share(unit, test) if unit else float(bool(named and test(named))) for test in tests
        )

    if columns:
        layout.keys["value"] = [value := max(columns, key=rank)]
        if unit := unit_of(value):
            layout.keys["unit"] = [unit]
        elif unit := _unit_in(value, is_rate):
            layout.units[value] = unit
    strengths = saying(layout.free("number", "text"), "concentration")
    if strength := layout.give("concentration", saying(strengths, "concentration", but=("unit",))):
        layout.give("concentration_unit", saying(strengths, "unit"))
        if unit := _unit_in(
            strength, lambda unit: is_rate(unit.lower().replace("/ml", "/h")) and "/ml" in unit.lower()
        ):
            layout.units[strength] = unit
    else:
        _give_bag(layout)
    weight = layout.give("dosing_weight", saying(layout.free("number"), "weight"))
    if weight and (unit := _unit_in(weight, lambda unit: conversion("weight", unit))):
        layout.units[weight] = unit
    layout.give("route", saying(layout.free("text"), "route"))


def _give_bag(layout: Layout) -> None:
    """The concentration, if it is given as the mass in the bag and the bag's volume."""
    bag = saying(layout.free("number"), "bag")
    masses = {
        name: unit for name in bag if (unit := _unit_in(name, lambda one: conversion(DRUGS[0], f"{one}/h")))
    }
    volumes = [name for name in bag if _unit_in(name, lambda unit: unit.lower() == "ml")]
    if len(masses) == len(volumes) == 1:
        layout.keys["concentration"] = [*masses, *volumes]
        layout.units |= masses


def give_wide(layout: Layout, taken: Container[str]) -> None:
    for name in (name for name in layout.free("number", "text", "empty") if name not in taken):
        known = layout.meanings.guess(name, False)
        if known and known.item.code in CATALOGUE and not (known.needs_rate or id_named(name)):
            layout.wide[name] = known
    if all(CATALOGUE[known.item.code].kind == "fact" for known in layout.wide.values()):
        layout.wide.clear()
    for name in [name for name, known in layout.wide.items() if known.item.code in ("age", "sex")]:
        del layout.wide[name]
    for name, known in layout.wide.items():
        beside = {name_key(name + ending) for ending in ("unit", "units", "uom", "einheit")}
        unit = next((one for one in layout.sample.names if name_key(one) in beside), "")
        layout.wide[name] = known._replace(unit_column=unit)


def _leave_out_screens(layout: Layout) -> None:
    """A surveillance swab shows no suspicion. An organism may be MRSA too, so only specimens are asked."""
    culture = layout.meanings.words.culture
    for name in saying(layout.free("text"), "specimen"):
        cells = layout.sample.cells(name)
        if screens := [text for text in cells if culture(f"{text} culture") == "screening_culture"]:
            layout.tests.setdefault("unless", {})[name] = screens


def give_readings(layout: Layout, times: dict[str, list[str]]) -> bool:
    usable = [name for name in times if not header_says(name) & _OF_A_STAY or "taken" in header_says(name)]
    usable += [
        name
        for name in times
        if name not in usable and offset_unit(name) and "length" not in header_says(name)
    ]
    ends = saying(usable, "end")
    if not (usable := [name for name in usable if name not in ends]):
        return False
    if not _give_long(layout):
        give_wide(layout, times)
    if not (layout.wide or layout.keys.keys() & {"label", "drug"}):
        files = [layout.sample.sheet or stem(file) for file in layout.sample.files[:20]]
        values = saying(layout.free("number", "text"), "value", "volume", but=("limit", "unit"))
        known = [one for file in files if (one := layout.meanings.guess(file, False))]
        if not known or not (
            values or ends or known[0].item.code not in CATALOGUE or not CATALOGUE[known[0].item.code].range
        ):
            return False
        layout.keys["label"] = [FILE]
        devices = layout.best(layout.free("text"), partial(layout.meanings.words.answer, "ventilation"))
        layout.give("value", values or (devices if known[0].item.code == "ventilation" else ()))
        layout.give("unit", layout.best(layout.free("text"), _is_unit, 0.2))
        if known[0].item.code == "culture":
            _leave_out_screens(layout)

    def rank(name: str) -> tuple[bool, ...]:
        says = header_says(name)
        kind = layout.sample.kind(times[name][-1])
        return (
            kind == "number",  # beside a date, it may be the hour of the day
            kind == "date",
            not (ends and "start" in says),
            "taken" not in says,
            "ordered" in says,
            "entered" in says,
        )

    usable.sort(key=rank)
    if len(usable) > 1 and rank(usable[0]) == rank(usable[1]):
        layout.doubts.append(f"`time` could also be {usable[1]}")
    give_time(layout, "time", usable, times)
    if "drug" in layout.keys or "start" in header_says(usable[0]):
        give_time(layout, "end", ends, times)
    give_time(layout, "entered", saying(usable[1:], "entered"), times)
    words, statuses = layout.meanings.words, saying(layout.free("text"), "status")
    said = layout.best(statuses, lambda text: words.state(text) or cell_says(text) & {"void", "corrected"})
    layout.give(
        "status", said or layout.best(layout.free("text") if "drug" in layout.keys else (), words.state, 0.5)
    )
    return True


def wide_beside(long: Layout) -> Layout | None:
    """A wide table may have a drug's name and its dose among its columns."""
    if "drug" not in long.keys or "end" in long.keys:
        return None
    keys = {key: names for key, names in long.keys.items() if key in (*IDS, "time")}
    wide = Layout(long.sample, long.meanings, keys, long.units, split=long.split, name=f"{long.name}_columns")
    give_wide(wide, [name for names in long.keys.values() for name in names])
    return wide if wide.wide else None
