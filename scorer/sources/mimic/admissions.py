"""MIMIC's stays: their times, patients and outcomes, and what severity scores ask about before the ICU."""

import re
from dataclasses import replace

import numpy as np

from scorer.sources.database.batch import Kind
from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download
from scorer.sources.database.raw import labels_at, map_names, named, paired, raw_events, renamed, take
from scorer.sources.database.stays import (
    ADMISSION_TYPES,
    OLDEST_AGE,
    StayIndex,
    add_outcomes,
    expand_ranges,
    look_up,
    or_none,
    usable_stays,
)
from scorer.sources.mimic.release import MimicContext, Release
from scorer.sources.source import Source
from scorer.vocabulary.item_map import Items
from windows.arrays import DAY, HOUR, NEVER, Array, Floats, Ints, hour_ending
from windows.catalogue import NUMBER
from windows.intake import Labels

_YEAR = 365.2425 * DAY
_LONGEST_OPEN_STAY = 365 * DAY
_SURGICAL = re.compile("SURG|ORTHO", re.IGNORECASE)
# The tables that each fact comes from.
_NEEDS = {
    "pre_icu_stay": ("admissions",),
    "admission_type": ("admissions", "services"),
    "hospital_admission_type": ("admissions", "services"),
    "coded_disease": ("diagnoses_icd",),
}


class Admissions:
    """The stays in `icustays`, joined to `admissions` and `patients`."""

    def __init__(self, download: Download, release: Release) -> None:
        self._download, self._release = download, release
        columns: dict[str, Kind] = dict.fromkeys((release.stay_id, "subject_id", "hadm_id"), "int")
        columns |= {"intime": "time", "outtime": "time"}
        table = download.whole("icustays", columns, {"first_careunit": "label"})
        ids, admit, left = table.ints(release.stay_id), table.ints("intime"), table.ints("outtime")
        rows, self._rejects = usable_stays("icustays", ids, admit, left)
        self.subject_id, self.hadm_id = table.ints("subject_id")[rows], table.ints("hadm_id")[rows]
        admit, left = admit[rows], left[rows]

        hospital = download.whole(
            "admissions",
            {"hadm_id": "int", "dischtime": "time", "deathtime": "time"},
            {"hospital_expire_flag": "number"},
        )
        of_stay = look_up(hospital.ints("hadm_id"), self.hadm_id)
        self._left_hospital = of_stay(hospital.ints("dischtime"), NEVER)
        self._death = of_stay(hospital.ints("deathtime"), NEVER)
        died = (hospital.ints("deathtime") != NEVER) | (hospital.numbers("hospital_expire_flag") == 1)
        self._died_in_hospital = of_stay(died.astype(float), np.nan)

        # `outtime` can be hours after a death. A stay with no `outtime` ends with its last charting.
        self._open = left == NEVER
        left = np.where(self._open, np.clip(self._left_hospital, admit, admit + _LONGEST_OPEN_STAY), left)
        self._last_charted = admit.copy()
        self.stays = StayIndex(
            ids[rows],
            admit,
            np.where(self._death > admit, np.minimum(left, self._death), left),
            Labels.of([str(number) for number in self.subject_id.tolist()]),
            labels_at(table.labels("first_careunit"), rows),
        )

    def charted(self, stay: Ints, time: Ints) -> None:
        if self._open.any():
            counts = self._open[stay] & (time <= self.stays.end[stay])
            np.maximum.at(self._last_charted, stay[counts], time[counts])

    def add_facts(self, collector: Collector, wards: Items) -> set[str]:
        """Adds what is known of each patient on admission, and returns the codes that are recorded."""
        sink, stays = collector.sink("patients"), self.stays
        sink.add(take(*wards.translate(wards.find(stays.ward), stays.on_admission())))
        supplied = set(wards.codes)
        if "patients" in self._download:
            age, sex = self._age_and_sex()
            sink.add(take(stays.on_admission("age", age), ~np.isnan(age)))
            sink.add(take(stays.on_admission("sex", sex), np.array(sex.names)[sex.indices] != ""))
            supplied |= {"age", "sex"}
        return supplied | ({"hospital_outcome"} if "admissions" in self._download else set())

    def _age_and_sex(self) -> tuple[Floats, Labels]:
        columns: dict[str, Kind] = {"anchor_age": "number", "anchor_year": "number"}
        if self._release.birth_dates:
            columns = {"dob": "time"}
        patients = self._download.whole("patients", {"subject_id": "int", "gender": "label", **columns})
        of_stay, admit = look_up(patients.ints("subject_id"), self.subject_id), self.stays.admit
        age: Array
        if self._release.birth_dates:
            born = of_stay(patients.ints("dob"), NEVER)
            age = np.where(born == NEVER, np.nan, np.floor((admit - born) / _YEAR * 100) / 100)
            age[age > 200] = OLDEST_AGE
        else:
            year = admit.astype("datetime64[ms]").astype("datetime64[Y]").astype(int) + 1970
            age = year + of_stay(patients.numbers("anchor_age") - patients.numbers("anchor_year"), np.nan)
        gender = patients.labels("gender")
        return age, Labels(of_stay(gender.indices, len(gender.names)), [*gender.names, ""])

    def ended(self, collector: Collector) -> Source:
        """All events, with each stay's discharge and outcomes."""
        stays = self.stays
        charted_on = self._death <= self._last_charted + DAY  # died on the last charted day, so in the unit
        end = np.where(self._open & ~charted_on, self._last_charted, stays.end)
        died = np.where(np.isnan(self._died_in_hospital), np.nan, self._death <= end)
        # Without a time of death, the patient died in the unit if the hospital stay ended there too.
        died[(self._died_in_hospital == 1) & (self._death == NEVER) & (self._left_hospital <= end)] = 1
        decided = np.minimum(self._death, self._left_hospital)
        add_outcomes(collector.sink("admissions").add_unfiltered, end, died, decided, self._died_in_hospital)
        if self._open.any():
            collector.notes.append(
                f"{self._open.sum()} stays have no outtime and end with their last charting"
            )
            last, outcome = hour_ending(end), NUMBER["hospital_outcome"]
            collector.events.on_reading = lambda events: events.take(
                (events.time <= last[events.stay]) | (events.code == outcome)
            )
        own_ids = {"subject_id": or_none(self.subject_id), "hadm_id": or_none(self.hadm_id)}
        return collector.source(self._release.name, self._rejects, own_ids)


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
