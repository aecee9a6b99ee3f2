"""prescriptions and microbiologyevents: the antibiotics and cultures that Sepsis-3 needs."""

import numpy as np

from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.raw import labels_at, named, paired, raw_events
from scorer.sources.mimic.release import Reading
from scorer.vocabulary.item_map import Items
from windows.arrays import NEVER, Array, Ints


def _add(
    reading: Reading, table: str, items: Items, batch: Batch, rows: Ints, entry: Array, time: Ints
) -> None:
    """Orders and specimens count for every stay of the patient that they are near, also from before it."""
    rows, entry, stays = rows[entry > 0], entry[entry > 0], reading.collector.stays
    found, stay = stays.of_patient(batch.ints("subject_id")[rows], time[rows])
    # A specimen has a row for each test, organism and drug tried on it.
    once = np.unique(stays.moment(stay, time[rows[found]]) * len(items.entries) + entry[found])
    moment, entry = np.divmod(once, len(items.entries))
    raw, _ = items.translate(entry, raw_events(*stays.stay_and_time(moment)))
    reading.collector.sink(table).add(raw)


def read_prescriptions(reading: Reading, table: str, items: Items) -> None:
    start = reading.release.order_time
    columns: dict[str, Kind] = {"subject_id": "int", start: "time", "drug": "label", "route": "label"}
    for batch in reading.download.scan(table, columns, {"drug_type": "label"}):
        rows = np.flatnonzero(~named(batch.labels("drug_type"), "base"))  # the fluid that a drug is mixed in
        names = paired(labels_at(batch.labels("drug"), rows), labels_at(batch.labels("route"), rows))
        _add(reading, table, items, batch, rows, items.find(names), batch.ints(start))


def read_cultures(reading: Reading, table: str, items: Items) -> None:
    columns: dict[str, Kind] = {"subject_id": "int", "chartdate": "time", "charttime": "time"}
    for batch in reading.download.scan(table, {**columns, "spec_type_desc": "label"}, {"test_name": "label"}):
        time = np.where(batch.ints("charttime") == NEVER, batch.ints("chartdate"), batch.ints("charttime"))
        entry = items.find(paired(batch.labels("spec_type_desc"), batch.labels("test_name")))
        _add(reading, table, items, batch, np.arange(len(batch)), entry, time)
