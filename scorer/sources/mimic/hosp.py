"""MIMIC's hospital tables: labevents, prescriptions and microbiologyevents.

Many of their rows name no admission, so all are matched to stays by patient and time.
"""

import numpy as np

from scorer.io.numbers import leading_bound
from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.collector import NO_VALUE
from scorer.sources.database.raw import join, labels_at, named, paired, raw_events, renamed, take
from scorer.sources.mimic.release import MimicContext
from scorer.vocabulary.item_map import SPECIMEN, Items
from windows.arrays import NEVER, Floats, Ints, Mask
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
    return number, renamed(text, lambda name: "" if name == "___" else name)


def read_labs(context: MimicContext, table: str, items: Items) -> None:
    """Blood gases are added last, because the row with a specimen's type can be anywhere in the table."""
    sink, stays, by_id = context.collector.sink(table), context.collector.stays, context.release.specimen_ids
    columns: dict[str, Kind] = {**_COLUMNS, "specimen_id": "int"} if by_id else _COLUMNS
    optional: dict[str, Kind] = {"comments": "text", **context.entry_columns}
    gases, specimens, min_po2s = [], [], []
    for batch in context.download.scan(table, columns, optional, key="itemid", items=items.names):
        entry, time = items.find(batch.labels("itemid")), batch.ints("charttime")
        wanted = np.flatnonzero(entry)
        rows, stay = stays.of_patient(batch.ints("subject_id")[wanted], time[wanted])
        rows = wanted[rows]
        entry, (number, text) = entry[rows], _results(batch, rows)
        unit, entered = labels_at(batch.labels("valueuom"), rows), context.entered(batch, rows)
        raw = raw_events(stay, time[rows], "", number, text=text, unit=unit, entered=entered)
        raw, has_value = sink.translate(items, entry, raw, labels_at(batch.labels("itemid"), rows))
        sink.leave_out(raw, ~has_value, NO_VALUE)
        gas = has_value & (items.having(entry, arterial=True) | items.having(entry, code=SPECIMEN))
        sink.add(take(raw, has_value & ~gas))
        gases.append(take(raw, gas))
        specimens.append((batch.ints("specimen_id")[rows] if by_id else stays.moment(stay, raw.time))[gas])
        min_po2s.append(np.array([item.arterial_from for item in items.entries])[entry[gas]])
    if gases:
        rest = np.concatenate(specimens), np.concatenate(min_po2s) + (np.inf if by_id else 0)
        raw = join(gases)
        raw = sink.without(raw, ~_arterial(context, raw, *rest), "the blood is not known to be arterial")
        sink.add(sink.without(raw, named(raw.code, SPECIMEN), "it only names the kind of blood"))


def _arterial(context: MimicContext, gases: RawEvents, specimen: Ints, min_po2: Floats) -> Mask:
    """Which rows are of arterial blood. A specimen of no type is arterial if its pO2 reaches `min_po2`."""
    assert gases.text is not None
    is_type = named(gases.code, SPECIMEN)
    says_arterial = named(gases.text, "arterial")
    untyped = ~np.isin(specimen, specimen[is_type])
    arterial = np.isin(specimen, specimen[(is_type & says_arterial) | (untyped & (gases.number >= min_po2))])
    # Without specimen ids, two kinds of blood drawn at one time cannot be told apart.
    arterial &= ~np.isin(specimen, specimen[is_type & ~says_arterial])
    if count := (doubtful := untyped & named(gases.code, "pao2")).sum():
        context.collector.notes.append(
            f"gases with no specimen type: {count:,}; taken as arterial: {(doubtful & arterial).sum():,}"
        )
    return arterial


def _add_markers(
    context: MimicContext, table: str, items: Items, batch: Batch, rows: Ints, names: Labels, time: Ints
) -> None:
    """Add each order or specimen to every stay of the patient that covers its time, look-back included."""
    entry, sink, stays = items.find(names), context.collector.sink(table), context.collector.stays
    rows, names, entry = rows[entry > 0], labels_at(names, entry > 0), entry[entry > 0]
    found, stay = stays.of_patient(batch.ints("subject_id")[rows], time[rows])
    # A specimen has a row for each test, organism and drug tried on it.
    keys = stays.moment(stay, time[rows[found]]) * len(items.entries) + entry[found]
    once, first = np.unique(keys, return_index=True)
    moment, entry = np.divmod(once, len(items.entries))
    raw = raw_events(*stays.stay_and_time(moment))
    sink.add(sink.translate(items, entry, raw, labels_at(names, found[first]))[0])


def read_prescriptions(context: MimicContext, table: str, items: Items) -> None:
    start = context.release.order_time
    columns: dict[str, Kind] = {"subject_id": "int", start: "time", "drug": "label", "route": "label"}
    for batch in context.download.scan(table, columns, {"drug_type": "label"}):
        rows = np.flatnonzero(~named(batch.labels("drug_type"), "base"))  # the fluid that a drug is mixed in
        names = paired(labels_at(batch.labels("drug"), rows), labels_at(batch.labels("route"), rows))
        _add_markers(context, table, items, batch, rows, names, batch.ints(start))


def read_cultures(context: MimicContext, table: str, items: Items) -> None:
    columns: dict[str, Kind] = {"subject_id": "int", "chartdate": "time", "charttime": "time"}
    for batch in context.download.scan(table, {**columns, "spec_type_desc": "label"}, {"test_name": "label"}):
        time = np.where(batch.ints("charttime") == NEVER, batch.ints("chartdate"), batch.ints("charttime"))
        names = paired(batch.labels("spec_type_desc"), batch.labels("test_name"))
        _add_markers(context, table, items, batch, np.arange(len(batch)), names, time)
