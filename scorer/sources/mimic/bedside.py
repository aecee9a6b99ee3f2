"""chartevents and outputevents: what was charted at the bedside."""

from scorer.sources.database.batch import Kind
from scorer.sources.database.collector import keep_urine_apart
from scorer.sources.database.raw import fingerprints, labels_at, raw_events, take
from scorer.sources.mimic.release import Reading
from scorer.vocabulary.item_map import Items

_COLUMNS: dict[str, Kind] = {"itemid": "item", "charttime": "time", "value": "label"}


def read_chart(reading: Reading, table: str, items: Items) -> None:
    """Units come from the item map, as the table's own are often wrong (FiO2 in `torr`) or garbled."""
    sink = reading.collector.sink(table)
    columns: dict[str, Kind] = {**reading.stay_columns, **_COLUMNS, "valuenum": "number"}
    optional: dict[str, Kind] = {"error": "int", **reading.entry_columns}
    for batch in reading.download.scan(table, columns, optional, key="itemid", items=items.names):
        entry, time = items.find(batch.labels("itemid")), batch.ints("charttime")
        rows, stay = reading.place(batch, (entry > 0) & (batch.ints("error") != 1), time)
        raw = raw_events(
            stay,
            time[rows],
            value=batch.numbers("valuenum")[rows],
            text=labels_at(batch.labels("value"), rows),
            entered=reading.entered(batch, rows),
        )
        reading.charted(stay, raw.time)
        sink.add(take(*items.translate(entry[rows], raw)))


def read_outputs(reading: Reading, table: str, items: Items) -> None:
    sink = reading.collector.sink(table)
    optional: dict[str, Kind] = {"valueuom": "label", "iserror": "int", **reading.entry_columns}
    columns = reading.stay_columns | _COLUMNS
    for batch in reading.download.scan(table, columns, optional, key="itemid", items=items.names):
        item, time = batch.labels("itemid"), batch.ints("charttime")
        entry = items.find(item)
        rows, stay = reading.place(batch, (entry > 0) & (batch.ints("iserror") != 1), time)
        raw = raw_events(
            stay,
            time[rows],
            value=labels_at(batch.labels("value"), rows),
            unit=labels_at(batch.labels("valueuom"), rows),
            entered=reading.entered(batch, rows),
        )
        raw, says = items.translate(entry[rows], raw)
        sink.add(take(keep_urine_apart(raw, fingerprints(item)[rows]), says))
