"""What severity scores ask about the time before the ICU: how long it was, why, and chronic disease."""

import re
from dataclasses import replace

import numpy as np

from scorer.sources.database.batch import Kind
from scorer.sources.database.raw import (
    labels_at,
    map_names,
    named,
    paired,
    raw_events,
    renamed,
    take,
)
from scorer.sources.database.stays import ADMISSION_TYPES, expand_ranges, look_up
from scorer.sources.mimic.admissions import Admissions
from scorer.sources.mimic.release import MimicContext
from scorer.vocabulary.item_map import Items
from windows.arrays import HOUR, NEVER, Array, Ints
from windows.intake import Labels

_SURGICAL = re.compile("SURG|ORTHO", re.IGNORECASE)
# The tables that each fact comes from.
_NEEDS = {
    "pre_icu_stay": ("admissions",),
    "admission_type": ("admissions", "services"),
    "hospital_admission_type": ("admissions", "services"),
    "coded_disease": ("diagnoses_icd",),
}


def add_background(context: MimicContext, admissions: Admissions, diagnoses: Items) -> set[str]:
    """Adds those of the facts that are asked for, and returns all that the download records."""
    download, wanted = context.download, context.download.options.codes
    recorded = {code for code, tables in _NEEDS.items() if all(table in download for table in tables)}
    asked = recorded if wanted is None else recorded & wanted
    if "coded_disease" in asked:
        _add_diseases(context, admissions.hadm_id, diagnoses)
    if asked - {"coded_disease"}:
        _add_arrival(context, admissions.hadm_id)
    return recorded


def _add_arrival(context: MimicContext, hadm_id: Ints) -> None:
    sink, stays = context.collector.sink("admissions"), context.collector.stays
    admit = stays.admit
    hospital = context.download.whole(
        "admissions", {"hadm_id": "int"}, {"admittime": "time", "admission_type": "label"}
    )
    of_stay, kind = look_up(hospital.ints("hadm_id"), hadm_id), hospital.labels("admission_type")
    arrived = of_stay(hospital.ints("admittime"), NEVER)
    hours = stays.on_admission("pre_icu_stay", np.maximum(admit - arrived, 0) / HOUR)
    sink.add(take(replace(hours, unit=Labels.same("h", len(stays))), arrived != NEVER))

    first, current = _surgical_service(context, hadm_id, admit)
    elective = of_stay(named(kind, "elective"), False)
    planned = of_stay(named(kind, "elective", "surgical same day admission"), False)
    by_time = np.argsort(admit, kind="stable")
    readmitted = look_up(hadm_id[by_time], hadm_id)(admit[by_time], NEVER) < admit
    known = of_stay(~named(kind, ""), False)
    for code, surgical, scheduled in (
        ("admission_type", current, planned & ~readmitted),
        ("hospital_admission_type", first, elective),
    ):
        types = Labels(np.where(surgical == 1, 1 + scheduled, 0), ADMISSION_TYPES)
        sink.add(take(stays.on_admission(code, types), known & (surgical >= 0)))


def _surgical_service(context: MimicContext, hadm_id: Ints, admit: Ints) -> tuple[Array, Array]:
    """Whether each stay's first service was surgical, and that on entering the ICU; -1 if unknown."""
    columns: dict[str, Kind] = {"hadm_id": "int", "transfertime": "time", "curr_service": "label"}
    services = context.download.whole("services", columns)
    order = np.argsort(services.ints("transfertime"), kind="stable")
    names = labels_at(services.labels("curr_service"), order)
    surgical = map_names(names, lambda name: bool(_SURGICAL.search(name)))
    stay, row = _rows_of(hadm_id, services.ints("hadm_id")[order])
    first, latest = np.full(len(admit), len(order)), np.full(len(admit), -1)
    np.minimum.at(first, stay, row)
    begun = services.ints("transfertime")[order][row] <= admit[stay]
    np.maximum.at(latest, stay[begun], row[begun])
    or_unknown = np.append(surgical, -1)
    return or_unknown[first], or_unknown[np.where(latest < 0, first, latest)]


def _add_diseases(context: MimicContext, hadm_id: Ints, diagnoses: Items) -> None:
    """ICD codes are assigned after discharge, so they become `coded_disease`, not `chronic_disease`."""
    column = "icd9_code" if context.release.birth_dates else "icd_code"
    sink, admit = context.collector.sink("diagnoses_icd"), context.collector.stays.admit
    for batch in context.download.scan(
        "diagnoses_icd", {"hadm_id": "int", column: "label"}, {"icd_version": "label"}
    ):
        version = renamed(batch.labels("icd_version"), lambda name: name or "9")
        stay, row = _rows_of(hadm_id, batch.ints("hadm_id"))
        entry = diagnoses.find(paired(labels_at(version, row), labels_at(batch.labels(column), row)))
        stay, entry = np.divmod(np.unique(stay * len(diagnoses.entries) + entry), len(diagnoses.entries))
        sink.add(take(*diagnoses.translate(entry, raw_events(stay, admit[stay]))))


def _rows_of(hadm_id: Ints, of_rows: Ints) -> tuple[Ints, Ints]:
    """Pairs of a stay and a row of its hospital admission."""
    order = np.argsort(hadm_id, kind="stable")
    row, at = expand_ranges(
        np.searchsorted(hadm_id[order], of_rows), np.searchsorted(hadm_id[order], of_rows, "right")
    )
    return order[at], row
