"""MIMIC's ICU tables: chartevents, outputevents, inputevents and procedureevents."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scorer.sources.database import infusions
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.collector import NO_VALUE, codes_of, with_urine_ids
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
_ERROR = "it is marked as an error"


def read_chart(context: MimicContext, table: str, items: Items) -> None:
    """Units come from the item map, as the table's own are often wrong (FiO2 in `torr`) or garbled."""
    sink = context.collector.sink(table)
    columns: dict[str, Kind] = {**context.stay_columns, **_COLUMNS, "valuenum": "number"}
    optional: dict[str, Kind] = {"error": "int", **context.entry_columns}
    if context.download.options.origins:
        optional["valueuom"] = "label"
    for batch in context.download.scan(table, columns, optional, key="itemid", items=items.names):
        item, time = batch.labels("itemid"), batch.ints("charttime")
        entry = items.find(item)
        rows, stay = context.find_stays(batch, entry > 0, time)
        raw = raw_events(
            stay,
            time[rows],
            value=batch.numbers("valuenum")[rows],
            text=labels_at(batch.labels("value"), rows),
            entered=context.entered(batch, rows),
        )
        if "valueuom" in optional:
            charted = replace(
                raw, code=codes_of(items, entry[rows]), unit=labels_at(batch.labels("valueuom"), rows)
            )
            raw = replace(raw, origin=sink.traced(charted, labels_at(item, rows)).origin)
        raw, has_value = items.translate(entry[rows], raw)
        wrong = batch.ints("error")[rows] == 1
        context.charted(stay[~wrong], raw.time[~wrong])
        sink.leave_out(raw, wrong, _ERROR)
        sink.add(sink.without(raw, wrong | ~has_value, NO_VALUE))


def read_outputs(context: MimicContext, table: str, items: Items) -> None:
    sink = context.collector.sink(table)
    optional: dict[str, Kind] = {"valueuom": "label", "iserror": "int", **context.entry_columns}
    columns = context.stay_columns | _COLUMNS
    for batch in context.download.scan(table, columns, optional, key="itemid", items=items.names):
        item, time = batch.labels("itemid"), batch.ints("charttime")
        entry = items.find(item)
        rows, stay = context.find_stays(batch, entry > 0, time)
        raw = raw_events(
            stay,
            time[rows],
            value=labels_at(batch.labels("value"), rows),
            unit=labels_at(batch.labels("valueuom"), rows),
            entered=context.entered(batch, rows),
        )
        raw, has_value = sink.translate(items, entry[rows], raw, labels_at(item, rows))
        wrong = batch.ints("iserror")[rows] == 1
        sink.leave_out(raw, wrong, _ERROR)
        sink.add(sink.without(with_urine_ids(raw, name_hashes(item)[rows]), wrong | ~has_value, NO_VALUE))


def _intervals(
    context: MimicContext, table: str, items: Items, more: dict[str, Kind]
) -> Iterator[tuple[Batch, Ints, RawEvents]]:
    """MetaVision's rows as intervals, without those that were rewritten."""
    columns: dict[str, Kind] = {"itemid": "item", "starttime": "time", "endtime": "time", **more}
    columns |= {"statusdescription": "label", **context.stay_columns}
    for batch in context.download.scan(
        table, columns, {"patientweight": "number"}, key="itemid", items=items.names
    ):
        item, start, sink = batch.labels("itemid"), batch.ints("starttime"), context.collector.sink(table)
        entry = items.find(item)
        rows, stay = context.find_stays(batch, entry > 0, start)
        unit = labels_at(batch.labels("rateuom"), rows)
        raw = raw_events(stay, start[rows], "", batch.numbers("rate")[rows], unit=unit)
        raw, _ = sink.translate(items, entry[rows], raw, labels_at(item, rows))
        rewritten = named(batch.labels("statusdescription"), "rewritten")[rows]
        raw = replace(raw, until=batch.ints("endtime")[rows])
        yield batch, rows[~rewritten], sink.without(raw, rewritten, "the entry was rewritten")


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
        rates = with_word(replace(raw, unit=unit), no_rate & drug, "unknown")
        sink.add(sink.without(rates, push, "a push or a bolus is no rate"))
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
        raw, _ = sink.translate(items, entry[rows], charted, labels_at(item, rows))
        runs = infusions.runs(raw.code)
        sink.add(take(raw, ~runs))
        parts.append(take(raw, runs))
        drugs.append(name_hashes(item)[rows[runs]])
        stopped = map_names(status, items.words.is_stop)
        stops.append(stopped[rows[runs]])
    if parts:
        sink.add(infusions.until_next(join(parts), np.concatenate(drugs), np.concatenate(stops)))
