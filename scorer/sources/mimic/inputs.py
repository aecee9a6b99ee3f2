"""inputevents and procedureevents: what ran, and for how long."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scorer.sources.database import infusions
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.raw import (
    fingerprints,
    join,
    labels_at,
    named,
    of_kind,
    raw_events,
    take,
    with_word,
)
from scorer.sources.mimic.release import Reading
from scorer.vocabulary.item_map import Items
from windows.arrays import MINUTE, NEVER, Ints
from windows.intake import Labels, RawEvents

_RATE: dict[str, Kind] = {"rate": "number", "rateuom": "label"}
_RUN_TOGETHER = re.compile(r"^(mc?g)(kg)?(min|hr)$", re.IGNORECASE)  # CareVue's mcgkgmin


def _intervals(
    reading: Reading, table: str, items: Items, more: dict[str, Kind]
) -> Iterator[tuple[Batch, Ints, RawEvents]]:
    """MetaVision's rows that still stand, from their start until their end."""
    columns: dict[str, Kind] = {"itemid": "item", "starttime": "time", "endtime": "time", **more}
    columns |= {"statusdescription": "label", **reading.stay_columns}
    for batch in reading.download.scan(
        table, columns, {"patientweight": "number"}, key="itemid", items=items.names
    ):
        entry, start = items.find(batch.labels("itemid")), batch.ints("starttime")
        stands = (entry > 0) & ~named(batch.labels("statusdescription"), "rewritten")
        rows, stay = reading.place(batch, stands, start)
        unit = labels_at(batch.labels("rateuom"), rows)
        raw, _ = items.translate(
            entry[rows], raw_events(stay, start[rows], "", batch.numbers("rate")[rows], unit=unit)
        )
        yield batch, rows, replace(raw, until=batch.ints("endtime")[rows])


def read_procedures(reading: Reading, table: str, items: Items) -> None:
    for _, _, raw in _intervals(reading, table, items, {}):
        reading.collector.sink(table).add(raw)


def read_metavision(reading: Reading, table: str, items: Items) -> None:
    sink = reading.collector.sink(table)
    for batch, rows, raw in _intervals(reading, table, items, _RATE):
        assert raw.unit is not None and raw.until is not None
        weight, drug = batch.numbers("patientweight")[rows], of_kind(raw.code, "drug")
        # With a weight of 1 the pump's mg/kg/min is really ug/kg/min.
        mislabelled = named(raw.unit, "mg/kg/min") & (weight == 1)
        unit = Labels(
            np.where(mislabelled, len(raw.unit.names), raw.unit.indices), [*raw.unit.names, "ug/kg/min"]
        )
        # A push is charted as one minute without a rate. It sedates, but it is no infusion.
        no_rate = np.isnan(raw.number) & infusions.runs(raw.code)
        push = no_rate & (raw.until - raw.time <= MINUTE) & ~named(raw.code, "sedation", "delirium_drug")
        sink.add(take(with_word(replace(raw, unit=unit), no_rate & drug, "unknown"), ~push))
        sink.add(infusions.dosing_weights(raw, weight))


def read_carevue(reading: Reading, table: str, items: Items) -> None:
    """CareVue charts a rate about every hour, so a drug's rows are put in order after the table's end."""
    sink = reading.collector.sink(table)
    columns: dict[str, Kind] = {"itemid": "item", "charttime": "time", "stopped": "label", **_RATE}
    parts, lines, stops = [], [], []
    for batch in reading.download.scan(
        table, columns | reading.stay_columns, key="itemid", items=items.names
    ):
        item, time, unit = batch.labels("itemid"), batch.ints("charttime"), batch.labels("rateuom")
        entry, status = items.find(item), batch.labels("stopped")
        rows, stay = reading.place(batch, (entry > 0) & (time != NEVER), time)
        spelt = [
            _RUN_TOGETHER.sub(lambda parts: "/".join(filter(None, parts.groups())), name)
            for name in unit.names
        ]
        charted = raw_events(
            stay, time[rows], "", batch.numbers("rate")[rows], unit=Labels(unit.indices[rows], spelt)
        )
        raw, _ = items.translate(entry[rows], charted)
        runs = infusions.runs(raw.code)
        sink.add(take(raw, ~runs))
        parts.append(take(raw, runs))
        lines.append(fingerprints(item)[rows[runs]])
        ends = np.array([name.strip().lower().startswith(("stopped", "d/c")) for name in status.names])
        stops.append(ends[status.indices[rows[runs]]])
    if parts:
        sink.add(infusions.until_next(join(parts), np.concatenate(lines), np.concatenate(stops)))
