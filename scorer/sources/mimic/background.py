"""What severity scores ask about the time before the ICU: how long it was, why, and chronic disease."""

import re

import numpy as np

from scorer.sources.database.batch import Kind
from scorer.sources.database.raw import labels_at, named, paired, raw_events, take
from scorer.sources.database.stays import look_up, spread
from scorer.sources.mimic.admissions import Admissions
from scorer.sources.mimic.release import Reading
from scorer.vocabulary.item_map import Items
from windows.arrays import HOUR, NEVER, Array, Ints, Mask
from windows.intake import Labels

_TYPES = ("medical", "unscheduled_surgery", "scheduled_surgery")
_SURGICAL = re.compile("SURG|ORTHO", re.IGNORECASE)
# The tables that each fact comes from.
_NEEDS = {
    "pre_icu_stay": ("admissions",),
    "admission_type": ("admissions", "services"),
    "hospital_admission_type": ("admissions", "services"),
    "coded_disease": ("diagnoses_icd",),
}


def add_background(reading: Reading, admissions: Admissions, diagnoses: Items) -> set[str]:
    """Adds those of the facts that are asked for, and returns all that the download records."""
    download, wanted = reading.download, reading.download.options.codes
    recorded = {code for code, tables in _NEEDS.items() if all(table in download for table in tables)}
    asked = recorded if wanted is None else recorded & wanted
    if "coded_disease" in asked:
        _add_diseases(reading, admissions.hadm_id, diagnoses)
    if asked - {"coded_disease"}:
        _add_arrival(reading, admissions.hadm_id)
    return recorded


def _add_arrival(reading: Reading, hadm_id: Ints) -> None:
    sink, admit, every = (
        reading.collector.sink("admissions"),
        reading.collector.stays.admit,
        np.arange(len(hadm_id)),
    )
    hospital = reading.download.whole(
        "admissions", {"hadm_id": "int"}, {"admittime": "time", "admission_type": "label"}
    )
    of_stay, kind = look_up(hospital.ints("hadm_id"), hadm_id), hospital.labels("admission_type")
    arrived = of_stay(hospital.ints("admittime"), NEVER)
    hours = raw_events(
        every, admit, "pre_icu_stay", np.maximum(admit - arrived, 0) / HOUR, unit=Labels.same("h", len(every))
    )
    sink.add(take(hours, arrived != NEVER))

    first, current = _surgical_service(reading, hadm_id, admit)
    elective = of_stay(named(kind, "elective"), False)
    planned = of_stay(named(kind, "elective", "surgical same day admission"), False)
    by_time = np.argsort(admit, kind="stable")
    readmitted = look_up(hadm_id[by_time], hadm_id)(admit[by_time], NEVER) < admit
    known = of_stay(~named(kind, ""), False)
    for code, surgical, scheduled in (
        ("admission_type", current, planned & ~readmitted),
        ("hospital_admission_type", first, elective),
    ):
        types = Labels(np.where(surgical == 1, 1 + scheduled, 0), _TYPES)
        sink.add(take(raw_events(every, admit, code, types), known & (surgical >= 0)))


def _surgical_service(reading: Reading, hadm_id: Ints, admit: Ints) -> tuple[Array, Array]:
    """Whether each stay's first service was surgical, and that on entering the ICU; -1 if unknown."""
    columns: dict[str, Kind] = {"hadm_id": "int", "transfertime": "time", "curr_service": "label"}
    services = reading.download.whole("services", columns)
    order = np.argsort(services.ints("transfertime"), kind="stable")
    names = labels_at(services.labels("curr_service"), order)
    surgical: Mask = np.array([bool(_SURGICAL.search(name)) for name in names.names], bool)[names.indices]
    stay, row = _rows_of(hadm_id, services.ints("hadm_id")[order])
    first, latest = np.full(len(admit), len(order)), np.full(len(admit), -1)
    np.minimum.at(first, stay, row)
    begun = services.ints("transfertime")[order][row] <= admit[stay]
    np.maximum.at(latest, stay[begun], row[begun])
    or_unknown = np.append(surgical, -1)
    return or_unknown[first], or_unknown[np.where(latest < 0, first, latest)]


def _add_diseases(reading: Reading, hadm_id: Ints, diagnoses: Items) -> None:
    """Codes are assigned after discharge, so these are hindsight, under a code of their own."""
    column = "icd9_code" if reading.release.birth_dates else "icd_code"
    sink, admit = reading.collector.sink("diagnoses_icd"), reading.collector.stays.admit
    for batch in reading.download.scan(
        "diagnoses_icd", {"hadm_id": "int", column: "label"}, {"icd_version": "label"}
    ):
        version = batch.labels("icd_version")
        version = Labels(version.indices, [name or "9" for name in version.names])
        stay, row = _rows_of(hadm_id, batch.ints("hadm_id"))
        entry = diagnoses.find(paired(labels_at(version, row), labels_at(batch.labels(column), row)))
        stay, entry = np.divmod(np.unique(stay * len(diagnoses.entries) + entry), len(diagnoses.entries))
        sink.add(take(*diagnoses.translate(entry, raw_events(stay, admit[stay]))))


def _rows_of(hadm_id: Ints, of_rows: Ints) -> tuple[Ints, Ints]:
    """Pairs of a stay and a row of its hospital admission."""
    order = np.argsort(hadm_id, kind="stable")
    row, at = spread(
        np.searchsorted(hadm_id[order], of_rows), np.searchsorted(hadm_id[order], of_rows, "right")
    )
    return order[at], row
