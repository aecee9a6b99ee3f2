"""MIMIC's ICU tables: chartevents, outputevents, inputevents and procedureevents."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scorer.sources.database import infusions
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.collector import with_urine_ids
from scorer.sources.database.raw import (
    join,
    labels_at,
    map_names,
    name_hashes,
    named,
    of_kind,
    raw_events,
    take,
    with_name,
    with_word,
)
from scorer.sources.mimic.release import MimicContext
from scorer.vocabulary.item_map import Items
from windows.arrays import MINUTE, NEVER, Ints
from windows.intake import RawEvents

_COLUMNS: dict[str, Kind] = {"itemid": "item", "charttime": "time", "value": "label"}
_RATE: dict[str, Kind] = {"rate": "number", "rateuom": "label"}


def read_chart(context: MimicContext, table: str, items: Items) -> None:
    """Units come from the item map, as the table's own are often wrong (FiO2 in `torr`) or garbled."""
    sink = context.collector.sink(table)
    columns: dict[str, Kind] = {**context.stay_columns, **_COLUMNS, "valuenum": "number"}
    optional: dict[str, Kind] = {"error": "int", **context.entry_columns}
    for batch in context.download.scan(table, columns, optional, key="itemid", items=items.names):
        entry, time = items.find(batch.labels("itemid")), batch.ints("charttime")
        rows, stay = context.find_stays(batch, (entry > 0) & (batch.ints("error") != 1), time)
        raw = raw_events(
            stay,
            time[rows],
            value=batch.numbers("valuenum")[rows],
            text=labels_at(batch.labels("value"), rows),
            entered=context.entered(batch, rows),
        )
        context.charted(stay, raw.time)
        sink.add(take(*items.translate(entry[rows], raw)))


def read_outputs(context: MimicContext, table: str, items: Items) -> None:
    sink = context.collector.sink(table)
    optional: dict[str, Kind] = {"valueuom": "label", "iserror": "int", **context.entry_columns}
    columns = context.stay_columns | _COLUMNS
    for batch in context.download.scan(table, columns, optional, key="itemid", items=items.names):
        item, time = batch.labels("itemid"), batch.ints("charttime")
        entry = items.find(item)
        rows, stay = context.find_stays(batch, (entry > 0) & (batch.ints("iserror") != 1), time)
        raw = raw_events(
            stay,
            time[rows],
            value=labels_at(batch.labels("value"), rows),
            unit=labels_at(batch.labels("valueuom"), rows),
            entered=context.entered(batch, rows),
        )
        raw, has_value = items.translate(entry[rows], raw)
        sink.add(take(with_urine_ids(raw, name_hashes(item)[rows]), has_value))


def _intervals(
    context: MimicContext, table: str, items: Items, more: dict[str, Kind]
) -> Iterator[tuple[Batch, Ints, RawEvents]]:
    """MetaVision's rows as intervals, without those that were rewritten."""
    columns: dict[str, Kind] = {"itemid": "item", "starttime": "time", "endtime": "time", **more}
    columns |= {"statusdescription": "label", **context.stay_columns}
    for batch in context.download.scan(
        table, columns, {"patientweight": "number"}, key="itemid", items=items.names
    ):
        entry, start = items.find(batch.labels("itemid")), batch.ints("starttime")
        valid = (entry > 0) & ~named(batch.labels("statusdescription"), "rewritten")
        rows, stay = context.find_stays(batch, valid, start)
        unit = labels_at(batch.labels("rateuom"), rows)
        raw, _ = items.translate(
            entry[rows], raw_events(stay, start[rows], "", batch.numbers("rate")[rows], unit=unit)
        )
        yield batch, rows, replace(raw, until=batch.ints("endtime")[rows])


def read_procedures(context: MimicContext, table: str, items: Items) -> None:
    for _, _, raw in _intervals(context, table, items, {}):
        context.collector.sink(table).add(raw)


def read_metavision(context: MimicContext, table: str, items: Items) -> None:
    sink = context.collector.sink(table)
    for batch, rows, raw in _intervals(context, table, items, _RATE):
        assert raw.unit is not None and raw.until is not None
        weight, drug = batch.numbers("patientweight")[rows], of_kind(raw.code, "drug")
        # With a weight of 1 the pump's mg/kg/min is really ug/kg/min.
        unit = with_name(raw.unit, named(raw.unit, "mg/kg/min") & (weight == 1), "ug/kg/min")
        # A push is charted as one minute without a rate. It sedates, but it is no infusion.
        no_rate = np.isnan(raw.number) & infusions.runs(raw.code)
        push = no_rate & (raw.until - raw.time <= MINUTE) & ~named(raw.code, "sedation", "delirium_drug")
        sink.add(take(with_word(replace(raw, unit=unit), no_rate & drug, "unknown"), ~push))
        sink.add(infusions.dosing_weights(raw, weight))


def read_carevue(context: MimicContext, table: str, items: Items) -> None:
    """CareVue charts a rate about every hour, so a drug's rows are put in order after the table's end."""
    sink = context.collector.sink(table)
    columns: dict[str, Kind] = {"itemid": "item", "charttime": "time", "stopped": "label", **_RATE}
    parts, drugs, stops = [], [], []
    for batch in context.download.scan(
        table, columns | context.stay_columns, key="itemid", items=items.names
    ):
        item, time, unit = batch.labels("itemid"), batch.ints("charttime"), batch.labels("rateuom")
        entry, status = items.find(item), batch.labels("stopped")
        rows, stay = context.find_stays(batch, (entry > 0) & (time != NEVER), time)
        charted = raw_events(stay, time[rows], "", batch.numbers("rate")[rows], unit=labels_at(unit, rows))
        raw, _ = items.translate(entry[rows], charted)
        runs = infusions.runs(raw.code)
        sink.add(take(raw, ~runs))
        parts.append(take(raw, runs))
        drugs.append(name_hashes(item)[rows[runs]])
        stopped = map_names(status, items.words.is_stop)
        stops.append(stopped[rows[runs]])
    if parts:
        sink.add(infusions.until_next(join(parts), np.concatenate(drugs), np.concatenate(stops)))
