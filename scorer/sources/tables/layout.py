"""Which column of an export holds what, judged by the headers and the cells."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scorer.io.tables.header import name_key
from scorer.sources.tables.facts import flag_in
from scorer.sources.tables.files import stem
from scorer.sources.tables.meanings import Known, Meanings
from scorer.sources.tables.samples import TableSample
from scorer.vocabulary.headers import (
    cell_says,
    fact_meaning,
    header_says,
    id_named,
    is_icu,
    is_rate,
    names_and_units,
    offset_unit,
)
from scorer.vocabulary.item_map import SPECIMEN
from scorer.vocabulary.table_map import FILE, FOLDER, IDS, STAY_KEYS
from scorer.vocabulary.words import IGNORE
from windows.arrays import Floats
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.units import conversion

ASK = "?"  # stands where the site must fill something in; the map is refused until then
_NUMBER_IN_NAME = "file_number"
_CELLS_TRIED = 3000
_COMPARATOR = re.compile(r"[<>]=?|[=≤≥]")
_METRIC = {"weight": (0, 125), "height": (90, np.inf)}  # the middle of any ward lies within these
_OF_A_STAY = {"birth", "death", "admit", "discharge"}


@dataclass
class Layout:
    """A table's entry in the draft, without its items."""

    sample: TableSample
    meanings: Meanings
    keys: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    tests: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # `where` and `unless`
    wide: dict[str, Known] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what the site should check
    split: dict[str, str] = field(default_factory=dict)
    name: str = ""

    def __post_init__(self) -> None:
        self.name = self.name or self.sample.name

    @property
    def is_mimic(self) -> bool:
        labels = self.keys.get("label", self.keys.get("drug", []))
        return list(map(name_key, labels)) == ["itemid"] and "subject_id" in self.sample.table

    def free(self, *kinds: str) -> list[str]:
        taken = {name for names in self.keys.values() for name in names} | self.wide.keys()
        return [one for one in self.sample.names if one not in taken and self.sample.kind(one) in kinds]

    def give(self, key: str, names: Iterable[str]) -> str | None:
        """Give the key the first of these columns, if there is one."""
        if name := next(iter(names), None):
            self.keys[key] = [name]
        return name

    def share(self, name: str, test: Callable[[str], object]) -> float:
        """Of the column's filled rows, those whose cell passes the test."""
        cells = self.sample.cells(name)
        return sum(count for text, count in cells.most_common(_CELLS_TRIED) if test(text)) / (
            cells.total() or 1
        )

    def best(self, names: Iterable[str], test: Callable[[str], object], least: float = 0) -> list[str]:
        shares = {name: self.share(name, test) for name in names}
        return sorted((name for name in shares if shares[name] > least), key=lambda name: -shares[name])


def saying(names: Iterable[str], *keys: str, but: Iterable[str] = ()) -> list[str]:
    """The columns whose headers say any of the keys, and none of those in `but`."""
    return [one for one in names if header_says(one) & {*keys} and not header_says(one) & {*but}]


def looks_imperial(code: str, numbers: Floats) -> bool:
    """Whether most of these weights or heights are no adult's in kg or cm, as pounds and inches are not."""
    low, high = _METRIC.get(code, (-np.inf, np.inf))
    return bool(2 * np.sum((numbers < low) | (numbers > high)) > np.isfinite(numbers).sum())


def _counts_up(numbers: Floats) -> bool:
    """Which tells `hr` for the hour from `hr` for the heart rate."""
    return bool(len(numbers) > 1 and np.nanmin(numbers) <= 1 and np.mean(np.diff(numbers) == 1) > 0.5)


def _times(layout: Layout) -> dict[str, list[str]]:
    """Each time's columns, by its headers: one, or a date and the clock time beside it, or an offset."""
    sample, found = layout.sample, {}
    for name, after in zip(sample.names, [*sample.names[1:], ""], strict=True):
        kind, says = sample.kind(name), header_says(name)
        if kind == "date" and after and sample.kind(after) == "clock":
            found[f"{name} {after}"] = [name, after]
        elif kind in ("time", "date") or (kind == "empty" and says & {"death", "discharge", "end"}):
            if kind != "empty" or not says & {"outcome", "status", "ward"}:
                found[name] = [name]
        elif kind == "number" and not id_named(name) and not fact_meaning(layout.meanings.words, name):
            is_named = (offset_unit(name) or "offset" in says) and not says & {"rate", "dose", "value"}
            if is_named and (not layout.meanings.guess(name, False) or _counts_up(sample.numbers(name))):
                found[name] = [name]
    return found


def _give_time(layout: Layout, key: str, headers: Sequence[str], times: dict[str, list[str]]) -> None:
    if headers:
        layout.keys[key] = names = times.pop(headers[0])
        if layout.sample.kind(names[0]) == "number":
            layout.units[names[0]] = offset_unit(names[0]) or ASK
            if not offset_unit(names[0]):
                layout.doubts.append(
                    f"{names[0]} is an offset: give its unit (ms, s, min, h or d) under `units`"
                )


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


def _give_wide(layout: Layout, taken: Container[str]) -> None:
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


def _give_readings(layout: Layout, times: dict[str, list[str]]) -> bool:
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
        _give_wide(layout, times)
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
    _give_time(layout, "time", usable, times)
    if "drug" in layout.keys or "start" in header_says(usable[0]):
        _give_time(layout, "end", ends, times)
    _give_time(layout, "entered", saying(usable[1:], "entered"), times)
    words, statuses = layout.meanings.words, saying(layout.free("text"), "status")
    said = layout.best(statuses, lambda text: words.state(text) or cell_says(text) & {"void", "corrected"})
    layout.give(
        "status", said or layout.best(layout.free("text") if "drug" in layout.keys else (), words.state, 0.5)
    )
    return True


def _give_facts(layout: Layout, times: dict[str, list[str]]) -> None:
    words = layout.meanings.words
    for key in ("birth", "death"):
        _give_time(
            layout,
            key,
            [one for one in saying(times, key) if layout.sample.kind(times[one][0]) != "number"],
            times,
        )
    _give_time(layout, "hospital_discharge", saying(saying(times, "hospital"), "discharge", "end"), times)
    for name in layout.free("number", "text"):
        if (fact := fact_meaning(words, name)) and fact.code not in layout.keys:
            layout.keys[fact.code] = [name]
            if fact.unit:
                layout.units[name] = fact.unit
            elif looks_imperial(fact.code, layout.sample.numbers(name)):
                layout.units[name] = ASK
                layout.doubts.append(f"{name} does not seem to be metric: give its unit under `units`")
    for name in sorted(layout.free("number", "text"), key=lambda name: "hospital" not in header_says(name)):
        says = header_says(name)
        place = "icu" if says & {"icu", "unit"} else "hospital"
        if "death" in says and layout.share(name, lambda text: flag_in(text) is not None) == 1:
            if says & {"icu", "unit", "hospital"}:
                layout.keys.setdefault(f"{place}_death", [name])
            else:
                layout.doubts.append(f"{name} does not say where: name it as `icu_death` or `hospital_death`")
        elif says & {"outcome", "discharge", "death"} and layout.share(
            name, lambda text: words.answer("discharge", text)
        ):
            layout.keys.setdefault(f"{place}_outcome", [name])


def _stay_evidence(layout: Layout, times: dict[str, list[str]]) -> tuple[int, ...] | None:
    """How surely this is the table of ICU stays. None if it cannot be."""
    starts = saying(
        times, "admit", *(() if "time" in layout.keys else ("start",)), but=("hospital", "length")
    )
    wards = layout.best(layout.free("text"), is_icu)
    if not starts and not (wards and times and "time" not in layout.keys):
        return None
    named = bool(saying(starts, "icu") or "icu" in header_says(layout.name))
    return "time" not in layout.keys, named + bool(wards), "stay" in layout.keys, bool(starts)


def _give_stays(layout: Layout, times: dict[str, list[str]]) -> list[str]:
    """Returns the wards that are ICUs, if the table may have others too."""
    of_icu = saying(times, "icu")
    ordered = sorted(
        saying(times, "admit", "start", "discharge", "end", "length", but=("hospital",)),
        key=lambda one: (one not in of_icu, "formal" in header_says(one)),
    )
    unnamed = [name for name in times if name not in saying(times, "discharge", "end", "length", "hospital")]
    _give_time(layout, "admit", saying(ordered, "admit", "start", but=("length",)) or unnamed, times)
    ordered = [name for name in ordered if name in times]
    _give_time(layout, "discharge", saying(ordered, "discharge", "end") or saying(ordered, "length"), times)
    if others := saying(ordered, "admit", "start", but=("length", "formal")):
        layout.doubts.append(f"`admit` could also be {others[0]}")
    if "hospital_discharge" not in layout.keys:
        _give_time(
            layout, "hospital_discharge", saying(saying(times, "formal"), "discharge", but=("icu",)), times
        )
    for name in layout.keys.get("hospital_outcome", ()):
        if "hospital" not in header_says(name) and "hospital_discharge" not in layout.keys:
            layout.doubts.append(f"{name} is taken for the hospital's outcome, and not for the ICU's")
    texts = layout.free("text")
    named = saying(texts, "ward", but=("outcome", "discharge", "admit", "start"))
    ward = layout.give("ward", layout.best(named, is_icu) or layout.best(texts, is_icu, 0.1) or named)
    wards = list(layout.sample.cells(ward)) if ward else []
    icus, is_named = sorted(filter(is_icu, wards)), "icu" in header_says(layout.name)
    if of_icu or (is_named and (not icus or "stay" in layout.keys)) or len(wards) == len(icus) == 1:
        return []
    if not icus and len(wards) < 2:
        layout.doubts.append("each row is taken for a stay in an ICU")
        return []
    if others := sorted({*wards} - {*icus}):
        layout.doubts.append(f"add any ICU among these wards to icu_locations: {', '.join(others[:40])}")
    return icus or [ASK]


def _leaving_rows(layout: Layout) -> Layout | None:
    """In a log of moves, the rows that say that the patient left."""
    for name in layout.free("text") if "discharge" not in layout.keys else ():
        if leaves := [text for text in layout.sample.cells(name) if "leaves" in cell_says(text)]:
            layout.tests["unless"] = {name: leaves}
            keys = {key: layout.keys[key] for key in IDS if key in layout.keys} | {
                "discharge": layout.keys["admit"]
            }
            tests = {"where": {name: leaves}}
            return Layout(
                layout.sample, layout.meanings, keys, layout.units, tests, name=f"{layout.name}_out"
            )
    return None


def _wide_beside(long: Layout) -> Layout | None:
    """A wide table may have a drug's name and its dose among its columns."""
    if "drug" not in long.keys or "end" in long.keys:
        return None
    keys = {key: names for key, names in long.keys.items() if key in (*IDS, "time")}
    wide = Layout(long.sample, long.meanings, keys, long.units, split=long.split, name=f"{long.name}_columns")
    _give_wide(wide, [name for names in long.keys.values() for name in names])
    return wide if wide.wide else None


def _give_ids(layout: Layout) -> None:
    for name in layout.free("number", "text"):
        if (key := id_named(name)) in IDS and key:
            layout.keys.setdefault(key, [name])


def _values(layout: Layout, name: str) -> set[str]:
    if name == _NUMBER_IN_NAME:
        return {re.sub(r"\D", "", stem(file)).lstrip("0") for file in layout.sample.files}
    if name in (FILE, FOLDER):
        return {stem(file) if name == FILE else f"/{file}".split("/")[-2] for file in layout.sample.files}
    return {text.lstrip("0") for text in layout.sample.cells(name)}


def _link(layouts: list[Layout], first: Layout) -> None:
    """Give an id to each table that shares none with the first, where its cells or its headers show one."""

    def unnamed(layout: Layout) -> list[str]:
        others = {name_key(name) for other in layouts if other is not layout for name in other.sample.names}
        free = layout.free("number", "text")
        shared = [name for name in free[:2] if name_key(name) in others and not header_says(name) - {"label"}]
        made = [name for name in (FILE, FOLDER, _NUMBER_IN_NAME) if layout.keys.get("label") != [name]]
        found = [*(name for name in free if id_named(name)), *shared, *made]
        return [name for name in found if name not in made or len(_values(layout, name)) > 1]

    lacking = [key for key in IDS if key not in first.keys and any(key in other.keys for other in layouts)]
    if not first.keys.keys() & {*IDS}:
        first.give(next(iter(lacking), "stay"), unnamed(first))
    elif lacking:
        first.give(lacking[0], [name for name in first.free("number", "text") if id_named(name) == "id"])
    ids = {key: _values(first, first.keys[key][0]) for key in IDS if key in first.keys}
    reached = {key for one in layouts if "time" not in one.keys and one.keys.keys() & ids for key in one.keys}
    for layout in layouts:
        if not ids or layout.keys.keys() & {*IDS} & {*ids, *reached}:
            continue
        columns = [*(layout.keys.pop(key)[0] for key in IDS if key in layout.keys), *unnamed(layout)]
        shares = {
            (key, name): len(ids[key] & _values(layout, name)) for name in columns for key in reversed(ids)
        }
        if shares and shares[best := max(shares, key=shares.__getitem__)]:
            layout.keys = {best[0]: [best[1]]} | layout.keys
            layout.split = {FILE: f"(?P<{best[1]}>[0-9]+)"} if best[1] == _NUMBER_IN_NAME else {}
            if name_key(best[1]) != name_key(first.keys[best[0]][0]):
                layout.doubts.append(f"{best[1]} is taken for the {first.keys[best[0]][0]} of {first.name}")


def layouts_of(samples: Sequence[TableSample], meanings: Meanings) -> tuple[list[Layout], list[str]]:
    """Each table's layout, the table of stays first; and the wards that are ICUs."""
    layouts, icus = [Layout(sample, meanings) for sample in samples], list[str]()
    times: dict[str, dict[str, list[str]]] = {}
    for layout in layouts:
        _give_ids(layout)
        times[layout.name] = own = _times(layout)
        if not _give_readings(layout, own):
            layout.keys = {key: names for key, names in layout.keys.items() if key in IDS}
            layout.wide.clear()
        if "time" not in layout.keys or layout.wide:
            _give_facts(layout, own)
    evidence = {one.name: found for one in layouts if (found := _stay_evidence(one, times[one.name]))}
    layouts.sort(
        key=lambda one: (evidence.get(one.name, ()), len(one.keys.keys() & {*STAY_KEYS})), reverse=True
    )
    first = layouts[0]
    if evidence:
        icus = _give_stays(first, times[first.name])
    for layout in layouts[bool(evidence) :]:
        if "time" not in layout.keys and "hospital_discharge" not in layout.keys:
            key = "hospital_discharge" if evidence else "discharge"
            _give_time(
                layout,
                key,
                saying(times[layout.name], "discharge", but=("icu",) * bool(evidence)),
                times[layout.name],
            )
    _link(layouts, first)
    leaving = _leaving_rows(first) if "admit" in first.keys and "time" not in first.keys else None
    beside = filter(None, (_wide_beside(layout) for layout in layouts))
    return [first, *([leaving] if leaving else []), *layouts[1:], *beside], icus
