"""How each of eICU's tables of charting, results and orders becomes events."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from scorer.sources.database import infusions
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.collector import NO_VALUE, Collector, codes_of, with_urine_ids
from scorer.sources.database.download import Download
from scorer.sources.database.raw import (
    join,
    labels_at,
    map_names,
    name_hashes,
    named,
    paired,
    raw_events,
    renamed,
    take,
)
from scorer.sources.eicu.patients import at_offset
from scorer.vocabulary.item_map import Items
from scorer.vocabulary.words import UNKNOWN_INFUSION
from windows.arrays import HOUR, NEVER, Floats, Ints
from windows.intake import Labels, RawEvents

# Most infusions have no closing row, and some hospitals chart a rate only when it changes.
LAST_RATE_HOLDS = 1 * HOUR
RATE_HOLDS = 24 * HOUR

_UNIT_IN_NAME = re.compile(r"\(([^()]*)\)\s*$")
_NUMBER = re.compile(r"[0-9]*\.?[0-9]+")


def _with_prefixes(names: list[str]) -> list[str]:
    """Each name, and its part before each colon: any colon may be where two columns were joined."""
    return [name[: end.start()] for name in names for end in re.finditer(": |$", name)]


class EicuTable:
    """One table while it is read. `has_rows` says which stays appear in it."""

    def __init__(self, name: str, download: Download, items: Items, collector: Collector) -> None:
        self.name, self.items, self.sink = name, items, collector.sink(name)
        self.has_rows = np.zeros(len(collector.stays), bool)
        self._download, self._stays = download, collector.stays

    def scan(
        self,
        offset: str,
        columns: Mapping[str, Kind],
        optional: Mapping[str, Kind] | None = None,
        *,
        entered: str = "",
        key: str | None = None,
    ) -> Iterator[tuple[Batch, Ints, RawEvents]]:
        """Each batch, its rows of known stays, and their stays and times.

        Rows may be left out whose column `key` holds neither an item's name nor its part before a colon.
        """
        columns = {"patientunitstayid": "int", offset: "int", **columns}
        entered = entered if self._download.options.entry_times else ""
        optional = {**(optional or {}), entered: "int"}
        names = _with_prefixes(self.items.names) if key and self.items.names else None
        for batch in self._download.scan(self.name, columns, optional, key=key, items=names):
            rows, stay = self._stays.with_id(batch.ints("patientunitstayid"))
            self.has_rows[stay] = True
            rows, stay = self._stays.of_chosen(rows, stay)
            known = at_offset(batch.ints(entered)[rows]) if entered else None
            yield batch, rows, raw_events(stay, at_offset(batch.ints(offset)[rows]), entered=known)

    def translated(self, item: Labels, raw: RawEvents) -> RawEvents:
        """The events of the rows whose item is in the item map."""
        entry = self.items.find(item)
        if not entry.all():
            raw, item, entry = take(raw, entry > 0), labels_at(item, entry > 0), entry[entry > 0]
        raw, has_value = self.sink.translate(self.items, entry, raw, item)
        return self.sink.without(raw, ~has_value, NO_VALUE)


@dataclass(frozen=True)
class Charting:
    """A table with an item and its value in each row. An item in two columns reads `first: second`."""

    offset: str
    item: tuple[str, ...]
    value: str
    entered: str = ""

    def __call__(self, table: EicuTable) -> None:
        columns: dict[str, Kind] = dict.fromkeys((*self.item, self.value), "label")
        for batch, rows, raw in table.scan(self.offset, columns, entered=self.entered, key=self.item[0]):
            names = [labels_at(batch.labels(column), rows) for column in self.item]
            item = paired(*names) if len(names) > 1 else names[0]
            value = renamed(labels_at(batch.labels(self.value), rows), lambda text: text.removesuffix("%"))
            raw = replace(raw, text=value)
            if "urine" in table.items.codes:
                code = codes_of(table.items, table.items.find(item))
                raw = with_urine_ids(replace(raw, code=code), name_hashes(item))
            table.sink.add(table.translated(item, raw))


def _read_vitals(table: EicuTable) -> None:
    """A table whose items are its columns."""
    # The mean comes first, so that the sink can drop the systolic and diastolic pressures beside it.
    names = sorted(table.items.names or (), key=lambda name: (not name.endswith("mean"), name))
    columns: dict[str, Kind] = dict.fromkeys(names, "number")
    for batch, rows, raw in table.scan("observationoffset", columns):
        for column in columns:
            number = batch.numbers(column)[rows]
            filled = take(replace(raw, number=number, text=None), ~np.isnan(number))
            table.sink.add(table.translated(Labels.same(column, len(filled.time)), filled))


def _read_labs(table: EicuTable) -> None:
    """A corrected result is a second row, of which the one revised last holds."""
    revised = "labresultrevisedoffset"
    optional: dict[str, Kind] = {"labresulttext": "label", "labmeasurenamesystem": "label", revised: "int"}
    columns: dict[str, Kind] = {"labname": "label", "labresult": "number"}
    for batch, rows, raw in table.scan("labresultoffset", columns, optional, entered=revised, key="labname"):
        item, number = labels_at(batch.labels("labname"), rows), batch.numbers("labresult")[rows]
        unit = batch.labels("labmeasurenamesystem")
        when = at_offset(batch.ints(revised)[rows])
        text = labels_at(batch.labels("labresulttext"), rows)
        # Of two revised in one minute the higher holds, so that the order of the rows never decides.
        tie_break = (np.nan_to_num(number) * 100).clip(0, 59_999).astype(np.int64)
        version = np.where(when == NEVER, raw.time, when) + tie_break
        ids = name_hashes(item).astype(np.uint64) + np.uint64(1)
        raw = replace(raw, number=number, text=text, unit=labels_at(unit, rows), id=ids, version=version)
        table.sink.add(table.translated(item, raw))


def _read_infusions(table: EicuTable) -> None:
    """The rate's unit ends the drug's name, as in `Dopamine (mcg/kg/min)`."""
    parts, drugs = [], []
    columns: dict[str, Kind] = {"drugname": "label", "drugrate": "label"}
    for batch, rows, raw in table.scan("infusionoffset", columns, {"patientweight": "label"}):
        entry = table.items.find(batch.labels("drugname"))[rows]
        doubtful = map_names(batch.labels("drugname"), table.items.words.may_be_vasoactive)[rows]
        doubtful &= (entry == 0) & (raw.time != NEVER)
        doubtful[doubtful] = _numbers(labels_at(batch.labels("drugrate"), rows[doubtful])) > 0
        stay, time = raw.stay.indices[doubtful], raw.time[doubtful]
        table.sink.add(raw_events(stay, time, "refused", UNKNOWN_INFUSION))
        rows, raw, entry = rows[entry > 0], take(raw, entry > 0), entry[entry > 0]
        name, rate = (labels_at(batch.labels(column), rows) for column in columns)
        unit = renamed(name, lambda text: match[1] if (match := _UNIT_IN_NAME.search(text)) else "")
        rate = renamed(
            rate, lambda text: "off" if text[:1].isalpha() and table.items.words.is_stop(text) else text
        )
        raw = replace(raw, number=_numbers(rate), text=rate, unit=unit)
        raw, has_value = table.sink.translate(table.items, entry, raw, name)
        wanted = has_value & (raw.time != NEVER)
        parts.append(table.sink.without(raw, ~wanted, NO_VALUE))
        drugs.append(name_hashes(name)[wanted])
        weight = _numbers(labels_at(batch.labels("patientweight"), rows))
        table.sink.add(infusions.dosing_weights(raw, np.where(wanted, weight, np.nan)))
    if parts:
        rates = join(parts)
        assert rates.text is not None
        stopped = named(rates.text, "off")
        table.sink.add(
            infusions.until_next(rates, np.concatenate(drugs), stopped, RATE_HOLDS, LAST_RATE_HOLDS)
        )


def _numbers(cells: Labels) -> Floats:
    return map_names(cells, lambda name: float(name) if _NUMBER.fullmatch(name.strip()) else np.nan, float)


def _read_medication(table: EicuTable) -> None:
    """Many orders have a drug code and no name; they are matched as `HICL 4042: IV`."""
    columns: dict[str, Kind] = dict.fromkeys(("drugname", "routeadmin", "drugordercancelled"), "label")
    for batch, rows, raw in table.scan("drugstartoffset", columns, {"drughiclseqno": "label"}):
        name, code = batch.labels("drugname"), batch.labels("drughiclseqno")
        drug = Labels(
            np.where(named(name, ""), code.indices + len(name.names), name.indices),
            [*name.names, *(f"HICL {number}" for number in code.names)],
        )
        valid = ~named(batch.labels("drugordercancelled"), "yes")[rows]
        order = labels_at(paired(drug, batch.labels("routeadmin")), rows[valid])
        table.sink.add(table.translated(order, take(raw, valid)))


# The largest first.
READERS: dict[str, Callable[[EicuTable], None]] = {
    "nursecharting": Charting(
        "nursingchartoffset",
        ("nursingchartcelltypevallabel", "nursingchartcelltypevalname"),
        "nursingchartvalue",
        "nursingchartentryoffset",
    ),
    "vitalperiodic": _read_vitals,
    "lab": _read_labs,
    "vitalaperiodic": _read_vitals,
    "respiratorycharting": Charting(
        "respchartoffset", ("respchartvaluelabel",), "respchartvalue", "respchartentryoffset"
    ),
    "intakeoutput": Charting(
        "intakeoutputoffset", ("cellpath",), "cellvaluenumeric", "intakeoutputentryoffset"
    ),
    "physicalexam": Charting("physicalexamoffset", ("physicalexampath",), "physicalexamvalue"),
    "medication": _read_medication,
    "infusiondrug": _read_infusions,
    "treatment": Charting("treatmentoffset", ("treatmentstring",), "treatmentstring"),
    "respiratorycare": Charting("respcarestatusoffset", ("airwaytype",), "airwaytype"),
    "microlab": Charting("culturetakenoffset", ("culturesite",), "culturesite"),
}
