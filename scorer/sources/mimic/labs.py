"""labevents: matched to stays by patient and time, as many rows name no admission."""

import numpy as np

from scorer.io.numbers import leading_bound
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.raw import join, labels_at, named, raw_events, take
from scorer.sources.mimic.release import Reading
from scorer.vocabulary.item_map import SPECIMEN, Items
from windows.arrays import Floats, Ints
from windows.intake import Labels, RawEvents

_COLUMNS: dict[str, Kind] = {
    "subject_id": "int",
    "itemid": "item",
    "charttime": "time",
    "value": "label",
    "valuenum": "number",
    "valueuom": "label",
}


def _results(batch: Batch, rows: Ints) -> tuple[Floats, Labels]:
    """A result beyond the assay's range is its bound, which MIMIC-IV moved to the comments."""
    number, text = batch.numbers("valuenum")[rows], labels_at(batch.labels("value"), rows)
    absent = np.flatnonzero(np.isnan(number))
    distinct, which = np.unique(text.indices[absent], return_inverse=True)
    number[absent] = np.array([leading_bound(text.names[index]) for index in distinct.tolist()])[which]
    hidden = absent[named(labels_at(text, absent), "", "___")]
    number[hidden] = [leading_bound(comment) for comment in batch.texts("comments", rows[hidden])]
    return number, Labels(text.indices, ["" if name == "___" else name for name in text.names])


def read_labs(reading: Reading, table: str, items: Items) -> None:
    """Gases wait for the table's end, since the row that says which blood it was can be anywhere."""
    sink, stays, by_id = reading.collector.sink(table), reading.collector.stays, reading.release.specimen_ids
    columns: dict[str, Kind] = {**_COLUMNS, "specimen_id": "int"} if by_id else _COLUMNS
    optional: dict[str, Kind] = {"comments": "text", **reading.entry_columns}
    gases, specimens, floors = [], [], []
    for batch in reading.download.scan(table, columns, optional, key="itemid", items=items.names):
        entry, time = items.find(batch.labels("itemid")), batch.ints("charttime")
        wanted = np.flatnonzero(entry)
        rows, stay = stays.of_patient(batch.ints("subject_id")[wanted], time[wanted])
        rows = wanted[rows]
        entry, (number, text) = entry[rows], _results(batch, rows)
        unit, entered = labels_at(batch.labels("valueuom"), rows), reading.entered(batch, rows)
        raw, says = items.translate(
            entry, raw_events(stay, time[rows], "", number, text=text, unit=unit, entered=entered)
        )
        gas = says & (items.having(entry, arterial=True) | items.having(entry, code=SPECIMEN))
        sink.add(take(raw, says & ~gas))
        gases.append(take(raw, gas))
        specimens.append((batch.ints("specimen_id")[rows] if by_id else stays.moment(stay, raw.time))[gas])
        floors.append(np.array([item.arterial_from for item in items.entries])[entry[gas]])
    if gases:
        rest = np.concatenate(specimens), np.concatenate(floors) + (np.inf if by_id else 0)
        sink.add(_arterial(reading, join(gases), *rest))


def _arterial(reading: Reading, gases: RawEvents, specimen: Ints, floor: Floats) -> RawEvents:
    """The results from arterial blood. A specimen of no type is arterial if its pO2 reaches `floor`."""
    assert gases.text is not None
    is_type = named(gases.code, SPECIMEN)
    says_arterial = named(gases.text, "arterial")
    untyped = ~np.isin(specimen, specimen[is_type])
    arterial = np.isin(specimen, specimen[(is_type & says_arterial) | (untyped & (gases.number >= floor))])
    # Without specimen ids, two kinds of blood drawn at one time cannot be told apart.
    arterial &= ~np.isin(specimen, specimen[is_type & ~says_arterial])
    if count := (doubtful := untyped & named(gases.code, "pao2")).sum():
        reading.collector.notes.append(
            f"{count:,} blood gases have no specimen type; {(doubtful & arterial).sum():,} count as arterial"
        )
    return take(gases, arterial & ~is_type)
