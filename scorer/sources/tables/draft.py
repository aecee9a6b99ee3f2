"""Drafts the map of an export. What is not sure is left for the site to fill in, and is named."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scorer.errors import UnusableInput
from scorer.interop.observations import OF_BLOOD
from scorer.interop.unknowns import FREE_TEXT, Unknown
from scorer.io.options import ReadOptions
from scorer.io.tables.column import CellNumbers
from scorer.io.tables.header import name_key
from scorer.sources.database.raw import paired
from scorer.sources.tables.files import Export, stem
from scorer.sources.tables.infusions import mg_per_ml
from scorer.sources.tables.layout import layouts_of
from scorer.sources.tables.layout.columns import ASK, Layout, looks_imperial
from scorer.sources.tables.meanings import Known, Meanings
from scorer.sources.tables.rows import MappedRows, MappedTable, date_orders, scan
from scorer.sources.tables.samples import samples_of
from scorer.vocabulary.headers import is_rate
from scorer.vocabulary.site_file import SiteFile
from scorer.vocabulary.table_map import IDS, READING_TIMES, STAY_KEYS, STAY_TIMES, FileOptions, TableMap
from scorer.vocabulary.words import IGNORE
from windows.catalogue import CATALOGUE, DRUGS, ORGANS
from windows.intake import Labels, rejection
from windows.units import conversion, is_amount

LISTED = 40  # of the unknown labels, besides those that look like inputs of SOFA
_VALUES_TRIED = 200
_OWN_COLUMNS = ({"sofa_first_day"}, {"window_end", "sofa"}, {*ORGANS, "sofa"})  # of what msofa writes


class Draft(NamedTuple):
    text: str
    notes: list[str]  # what the site should check before it trusts the scores


def toml(value: object) -> str:
    """
    >>> print(toml({"a b": ['say "x"'], "c": True}))
    { "a b" = ["say \\"x\\""], c = true }
    """
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_]+", name) else toml(name)


def comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


@dataclass
class _Seen:
    """The rows of one label."""

    count: int = 0
    units: Counter[str] = field(default_factory=Counter)
    numbers: list[tuple[float, str]] = field(default_factory=list)  # some, with their units
    words: Counter[str] = field(default_factory=Counter)


class _Table:
    """One table's part of the draft. It reads all the table's rows, for their labels and dates."""

    def __init__(self, layout: Layout, export: Export, names: Mapping[str, str]) -> None:
        self.layout, self._meanings, self._names = layout, layout.meanings, names
        self.orders: list[set[str]] = []
        self._seen: dict[str, _Seen] = {}
        keys, sample = layout.keys, layout.sample
        self._spec = TableMap.model_construct(
            file=sample.patterns, database="mimic" if layout.is_mimic else None
        )
        self._find = self._meanings.of_table(self._spec.model_copy(update={"drug": keys.get("drug", [])}))
        for rows in scan(export, [MappedTable(layout.name, self._spec, sample.files, sample.options)]):
            dated = (keys[key][0] for key in (*STAY_TIMES, *READING_TIMES) if key in keys)
            if (orders := date_orders(map(rows.column, dated))) is not None:
                self.orders.append({*orders})
            for name, known in layout.wide.items():
                filled = rows.only(rows.filled(name))
                self._count(
                    filled,
                    Labels.same(name, len(filled)),
                    [name],
                    [known.unit_column] if known.unit_column else [],
                )
            if named := keys.get("label") or keys.get("drug"):
                self._count(rows, label := rows.labels(named), keys.get("value", []), keys.get("unit", []))
                self._leave_out_fluids(rows, label)

    def _count(self, rows: MappedRows, label: Labels, values: list[str], units: list[str]) -> None:
        unit, text = rows.labels(units), rows.labels(values)
        both = paired(label, unit)
        number = (
            CellNumbers.of(cells := rows.column(values[0])).under("point")[cells.indices] if values else None
        )
        order = np.argsort(both.indices, kind="stable")
        for own in np.split(order, np.cumsum(np.bincount(both.indices))[:-1]) if len(order) else ():
            seen, said = self._seen.setdefault(label.at(own[0]), _Seen()), unit.at(own[0])
            seen.count += len(own)
            seen.units[said] += len(own)
            if number is not None and self._known(label.at(own[0])):
                some = number[own[:: len(own) // _VALUES_TRIED + 1]]
                seen.numbers += [(one, said) for one in some[~np.isnan(some)].tolist()]
                seen.words.update(filter(None, map(text.at, own[np.isnan(number[own])][:5000].tolist())))

    def _known(self, label: str) -> Known | None:
        if label in self._names:  # by the export's own list of codes
            known = self._meanings.guess(self._names[label].partition(" | ")[0], "drug" in self.layout.keys)
        else:
            known = self._find(label)
        return known if known and known.item.code != IGNORE else None

    def _leave_out_fluids(self, rows: MappedRows, label: Labels) -> None:
        """A panel such as `Urine chemistry` may be all that tells a urine creatinine from one of serum."""
        codes = np.array([known.item.code if (known := self._known(name)) else "" for name in label.names])
        if "specimen" in self.layout.keys or not OF_BLOOD.intersection(codes):
            return
        for name in self.layout.free("text"):
            cells = rows.labels([name])
            for at, text in enumerate(cells.names[:2000]):
                if self._is_fluid(text) and (
                    own := {*codes[np.unique(label.indices[cells.indices == at])]} - {""}
                ):
                    if own <= OF_BLOOD:
                        listed = self.layout.tests.setdefault("unless", {}).setdefault(name, [])
                        listed += [] if text in listed else [text]
                    elif own & OF_BLOOD:
                        self.layout.doubts.append(f"the rows with {text!r} in {name} may not be of blood")

    def _is_fluid(self, text: str) -> bool:
        said = self._meanings.words.qualifiers(text)
        return "fluid" in said and "blood" not in said

    def _doubt(self, label: str, known: Known, seen: _Seen) -> tuple[dict[str, object], str]:
        """The keys that the item needs besides its code, and why."""
        code, words, layout = known.item.code, self._meanings.words, self.layout
        default = known.item.unit or next(
            (layout.units.get(name, "") for name in layout.keys.get("value", ())), ""
        )
        units = {words.unit(unit or default) for _, unit in seen.numbers}
        if code not in CATALOGUE or not seen.count:
            return {}, ""
        variable = CATALOGUE[code]
        named = [layout.sample.sheet or stem(layout.sample.files[0]), self._names.get(label, "")]
        if code in OF_BLOOD and any(map(self._is_fluid, named)):
            return {"code": IGNORE}, f"it may be {code}, but not of blood"
        faults = [rejection(code, number, words.unit(unit or default)) for number, unit in seen.numbers]
        odd = sum(fault[0] == "implausible" for fault in faults if fault)
        if len(faults) / 2 < odd < len(faults):
            return {"code": IGNORE}, f"it is named like {code}, but most of its values cannot be that"
        if code in DRUGS and seen.numbers:
            flows = any(is_rate(unit) and not conversion(code, unit) for unit in units)
            if flows and "concentration" not in layout.keys and np.isnan(mg_per_ml(label)):
                why = 'the dose is unknown without a concentration, such as "4 mg/50 mL"'
                return {"concentration": ""}, why
            if "end" in layout.keys and all(map(is_amount, units)):
                return {}, "the dose is unknown, as an amount may be that of the bag: `value` needs a rate"
            if wrong := [unit for unit in units if not (is_rate(unit) or is_amount(unit))]:
                return {"unit": ""}, f"the dose is unknown, as {wrong[0]!r} is no unit of a rate"
        elif variable.range and seen.numbers and variable.kind != "setting":
            choice = ", ".join([variable.unit, *variable.units])
            imperial = looks_imperial(code, np.array([number for number, _ in seen.numbers]))
            if units == {""} and (variable.unit_required or odd == len(faults) or imperial):
                return {"unit": ASK if imperial else ""}, f"it is rejected until you give its unit: {choice}"
            if wrong := [unit for unit in units if unit and not conversion(code, unit)]:
                return {}, f"it is rejected in {wrong[0]!r}; under [units], say which of {choice} that is"
        if code == "ventilation" and not known.item.value and not seen.words:
            return {}, 'it is rejected, as it names no device; write "ventilation invasive" if it is that'
        if code == "ventilation" and "beatmung" in label.lower() and "BIPAP" in map(str.upper, seen.words):
            return {"words": {"^bipap$": "invasive"}}, "BIPAP is taken for an invasive mode, as in Germany"
        if known.item.arterial and code == "pao2" and not ("specimen" in layout.keys or self._has_specimens):
            return {}, 'it is rejected, as no specimen is named; if all are arterial, write "pao2"'
        unread = [text for text in seen.words if self._is_unread(known, text)]
        if (unread and variable.words and not variable.range) or (unread and variable.whole):
            listed = ", ".join(repr(Unknown.of_answer(code, text).code) for text in unread[:12])
            return {}, f"these answers are rejected until they are under [answers.{code}]: {listed}"
        return {}, ""

    @property
    def _has_specimens(self) -> bool:
        return any(known and known.item.code not in CATALOGUE for known in map(self._known, self._seen))

    def _is_unread(self, known: Known, text: str) -> bool:
        is_unchanged = self._meanings.value(known.item, text)[1] == text
        return is_unchanged and not self._meanings.words.value(known.item.code, [text])

    def item_lines(self) -> list[str]:
        sure, rest = list[str](), list[str]()
        for label, seen in sorted(self._seen.items(), key=lambda one: -one[1].count):
            known = self._known(label)
            if known and known.needs_rate and not any(map(is_rate, seen.units)):
                known = None
            about = ", ".join(
                filter(None, [self._names.get(label, ""), f"{seen.count:,} ×", *list(seen.units)[:3]])
            )
            if known and self.layout.is_mimic:
                continue
            if known:
                sure.append(self._item_line(label, self.layout.wide.get(label, known), seen))
            elif label and not self.layout.is_mimic:
                entry = Unknown.of_code("", label, self._names.get(label, ""), next(iter(seen.units), ""))
                if entry.code != FREE_TEXT and (len(rest) < LISTED or entry.rank == 1):
                    rest.append(comment(f'{toml_key(label)} = ""  # {about}'))
        if self.layout.wide:
            sure += [
                self._item_line(name, known, _Seen())
                for name, known in self.layout.wide.items()
                if name not in self._seen
            ]
            rest = [comment(f'{toml_key(name)} = ""') for name in self.unread_columns]
        elif not self.layout.is_mimic and (more := len(self._seen.keys() - {""}) - len(sure) - len(rest)):
            rest.append(comment(f"and {more:,} rarer ones"))
        if rest:
            rest.insert(0, comment("Not known. To read one, remove its # and give its code."))
        return sure + rest

    @property
    def unread_columns(self) -> list[str]:
        beside = {known.unit_column for known in self.layout.wide.values()}
        return [name for name in self.layout.free("number", "text") if name not in beside]

    def _item_line(self, label: str, known: Known, seen: _Seen) -> str:
        needs, why = self._doubt(label, known, seen)
        given = {"code": known.key, "unit": known.item.unit, "unit_column": known.unit_column}
        keys = {key: value for key, value in given.items() if value} | needs
        is_plain = len(keys) == 1 or keys["code"] == IGNORE
        if why:
            self.layout.doubts.append(f"{label}: {why}")
        about = f"  {comment(why or self._names[label])}" if why or label in self._names else ""
        return f"{toml_key(label)} = {toml(keys['code'] if is_plain else keys)}{about}"

    def lines(self, own_order: bool) -> list[str]:
        layout, sample, doubts = self.layout, self.layout.sample, list(dict.fromkeys(self.layout.doubts))
        items = self.item_lines()
        keys: dict[str, object] = {"file": _one_or_all(sample.patterns), "sheet": sample.sheet}
        keys |= {key: _one_or_all(layout.keys[key]) for key in TableMap.model_fields if key in layout.keys}
        keys |= {
            "split": layout.split,
            "units": layout.units,
            **layout.tests,
            "database": self._spec.database,
        }
        if own_order and self.orders and len(fitting := set.intersection(*self.orders)) == 1:
            keys["date_order"] = fitting.pop()
        if items and not any(
            line[0] != "#" and not line.split(" = ")[-1].startswith(toml(IGNORE)) for line in items
        ):
            keys["required"] = False
            layout.doubts.append("none of its labels is known")
        lines = [f"{key} = {toml(value)}" for key, value in keys.items() if value or value is False]
        if items:
            lines += ["", f"[tables.{layout.name}.items]", *items]
        return ["", f"[tables.{layout.name}]", *map(comment, doubts), *lines]


def _one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _code_names(layout: Layout, lists: Iterable[Layout]) -> dict[str, str]:
    """What a table's codes stand for, if the export has a list of them. Its other cells follow the name."""
    for column in layout.keys.get("label", layout.keys.get("drug", [])):
        for other in (one for one in lists if column in one.sample.table and not layout.is_mimic):
            texts = [name for name in other.free("text") if name_key(name) != name_key(column)]
            texts = (
                other.best(texts, lambda text: layout.meanings.guess(text, "drug" in layout.keys))[:1] + texts
            )
            codes, *cells = (
                other.sample.table.text(name).to_pylist() for name in [column, *dict.fromkeys(texts)]
            )
            return {code: " | ".join(said) for code, *said in zip(codes, *cells, strict=True)}
    return {}


def _is_usable(layout: Layout) -> bool:
    return bool(layout.keys.keys() & {*IDS} and layout.keys.keys() & {"time", *STAY_KEYS})


def _draft(
    export: Export, layouts: Sequence[Layout], icus: list[str], options: ReadOptions, skipped: list[str]
) -> Draft:
    unused = [layout for layout in layouts if not _is_usable(layout)]
    tables = [_Table(one, export, _code_names(one, unused)) for one in layouts if _is_usable(one)]
    reading = FileOptions.given_in(options)
    shown = [orders for table in tables for orders in table.orders]
    fitting, notes = set.intersection(*shown) if shown else set(), list[str]()
    if len(fitting) == 1:
        reading.setdefault("date_order", fitting.pop())
    lines = [
        comment(f"The map of {export.name}, drafted by `msofa map`. Give it as --items. See docs/tables.md.")
    ]
    if icus := [name.strip() for name in options.icu_locations.split(",") if name.strip()] or icus:
        lines += ["", f"icu_locations = {toml(icus)}"]
    lines += ["", "[reading]", *(f"{name} = {toml(value)}" for name, value in reading.items())]
    if "date_order" not in reading and fitting:
        notes.append(f"the dates could be {' or '.join(sorted(fitting))}: set date_order under [reading]")
        lines.append(
            comment(f'date_order = ""  # the dates could be {" or ".join(sorted(fitting))}: say which')
        )
    if "timezone" not in reading:
        lines.append(
            comment('timezone = "Europe/Berlin"  # of times with no offset; without it they are UTC')
        )
    for table in tables:
        lines += table.lines(own_order="date_order" not in reading)
        notes += [f"{table.layout.name}: {doubt}" for doubt in dict.fromkeys(table.layout.doubts)]
    if len(tables) > 1 and not any("admit" in table.layout.keys for table in tables):
        notes.append("no `admit` was found, so each id is one stay, from its first row to its last")
    for layout in unused:
        lack = "its readings or its stays" if layout.keys.keys() & {*IDS} else "an id"
        skipped.append(
            f"{layout.sample.patterns[0]} {layout.sample.sheet}".strip()
            + f", as no column of {lack} was found among {', '.join(layout.sample.names[:30])}"
        )
    left = [f"not read: {why}" for why in skipped]
    return Draft("\n".join([*lines, *([""] if left else []), *map(comment, left), ""]), notes + left)


def draft_tables(export: Export, site: SiteFile, options: ReadOptions) -> Draft:
    skipped: list[str] = []
    if not (samples := samples_of(export, options, skipped)):
        raise UnusableInput(f"{export.name} holds no table, and no HL7 or FHIR messages")
    layouts, icus = layouts_of(samples, Meanings(site))
    draft = _draft(export, layouts, icus, options, skipped)
    if not any(_is_usable(layout) and "time" in layout.keys for layout in layouts):
        raise UnusableInput(
            f"{export.name} has no table of readings that is recognised; {'; '.join(draft.notes)}"
        )
    return draft


def draft_wide(export: Export, site: SiteFile, options: ReadOptions) -> Draft | None:
    """The map of one wide table, if its headers give one. Its notes say how the table is read."""
    samples = samples_of(export, options, [])
    if len(samples) != 1 or any(own <= {*samples[0].names} for own in _OWN_COLUMNS):
        return None
    layouts, icus = layouts_of(samples, Meanings(site))
    if not ((layout := layouts[-1]).wide and _is_usable(layout)):
        return None
    text, notes = _draft(export, layouts, icus, options, [])
    read = ", ".join(f"{name} as {known.item.code}" for name, known in layout.wide.items())
    rest = [name for name in layout.free("number", "text") if name in layouts[0].free("number", "text")]
    others = f"; not read: {', '.join(rest[:30])}" if rest else ""
    how = f"{export.files[0]} is read as a wide table (`msofa map` drafts a map to edit): {read}{others}"
    if layout.units.get(layout.keys["time"][0]) == "?":
        raise UnusableInput(
            f"{export.files[0]}: the unit of {layout.keys['time'][0]} is unknown: "
            "name it in the header, as in `hours`, or in a map from `msofa map`"
        )
    return Draft(text, [how, *notes])
