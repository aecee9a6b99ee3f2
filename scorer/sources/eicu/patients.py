"""eICU's stays and what is known on admission, from `patient` and APACHE's admission forms."""

from collections.abc import Sequence

import numpy as np

from scorer.sources.database.batch import Kind
from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download
from scorer.sources.database.raw import labels_at, map_names, named, raw_events, renamed, take
from scorer.sources.database.stays import (
    ADMISSION_TYPES,
    OLDEST_AGE,
    StayIndex,
    add_outcomes,
    or_none,
    usable_stays,
)
from scorer.vocabulary.item_map import Items
from windows.arrays import MINUTE, NEVER, Floats, Ints
from windows.intake import Labels

ADMISSION_MS = 1_388_534_400_000  # eICU has no dates, so all stays begin on 2014-01-01 at 00:00
_STAY = "patientunitstayid"
_OWN_IDS = ("patienthealthsystemstayid", "unitvisitnumber", "hospitalid")
_DISEASES = {  # by table and column
    "apachepredvar": {
        "aids": "aids",
        "hepaticfailure": "hepatic_failure",
        "lymphoma": "lymphoma",
        "metastaticcancer": "metastatic_cancer",
        "leukemia": "leukemia",
        "immunosuppression": "immunosuppression",
        "cirrhosis": "cirrhosis",
    },
    "apacheapsvar": {"dialysis": "dialysis"},
}


def at_offset(minutes: Ints) -> Ints:
    """The time so many minutes after admission."""
    return np.where(np.abs(minutes) < NEVER // MINUTE // 2, ADMISSION_MS + minutes * MINUTE, NEVER)


class PatientTable:
    def __init__(self, download: Download) -> None:
        labels = ("uniquepid", "age", "gender", "unittype", "hospitaldischargestatus")
        optional: dict[str, Kind] = dict.fromkeys(labels, "label")
        optional |= dict.fromkeys((*_OWN_IDS, "hospitaldischargeoffset"), "int")
        optional |= {"admissionweight": "number", "admissionheight": "number"}
        self._table = table = download.whole(
            "patient", {_STAY: "int", "unitdischargeoffset": "int", "unitdischargestatus": "label"}, optional
        )
        ids, end = table.ints(_STAY), at_offset(table.ints("unitdischargeoffset"))
        admit = np.full(len(ids), ADMISSION_MS)
        self._rows, self.rejects = usable_stays("patient", ids, admit, np.where(end == NEVER, 0, end))
        rows = self._rows
        self.hospital = table.ints("hospitalid")[rows]
        self.stays = StayIndex(
            ids[rows], admit[rows], end[rows], self._labels("uniquepid"), self._labels("unittype")
        )

    def own_ids(self) -> dict[str, Sequence[int | str | None]]:
        return {
            "uniquepid": [self.stays.patient.at(at) or None for at in range(len(self.stays))],
            **{column: or_none(self._table.ints(column)[self._rows]) for column in _OWN_IDS},
        }

    def _labels(self, column: str) -> Labels:
        return labels_at(self._table.labels(column), self._rows)

    def _died(self, column: str) -> Floats:
        status = self._labels(column)
        return np.select([named(status, "expired"), named(status, "alive")], [1.0, 0.0], np.nan)

    def add_facts(self, collector: Collector, wards: Items) -> set[str]:
        """Adds what the table says of each patient and outcome, and returns those codes."""
        sink, stays = collector.sink("patient"), self.stays
        age, sex = self._labels("age"), self._labels("gender")
        age = renamed(age, lambda name: str(OLDEST_AGE) if name.startswith(">") else name)
        sink.add(take(stays.on_admission("age", age), ~named(age, "")))
        sink.add(take(stays.on_admission("sex", sex), named(sex, "female", "male")))
        for code in ("weight", "height"):
            value = self._table.numbers(f"admission{code}")[self._rows]
            sink.add(take(stays.on_admission(code, value), value > 0))
        sink.add(take(*wards.translate(wards.find(stays.ward), stays.on_admission())))
        left_hospital = at_offset(self._table.ints("hospitaldischargeoffset")[self._rows])
        died, died_in_hospital = self._died("unitdischargestatus"), self._died("hospitaldischargestatus")
        add_outcomes(sink.add_unfiltered, stays.end, died, left_hospital, died_in_hospital)
        return {"age", "sex", "weight", "height", "hospital_outcome", *wards.codes}


def add_background(download: Download, collector: Collector) -> set[str]:
    """Adds the facts if any is asked for, and returns those that the download records."""
    recorded = {"pre_icu_stay"}
    if "apachepredvar" in download:
        recorded |= {"admission_type", "chronic_disease"}
    if download.options.codes is None or recorded & download.options.codes:
        _add_time_before(download, collector)
        _add_admission_type(download, collector)
        _add_diseases(download, collector)
    return recorded


def _add_time_before(download: Download, collector: Collector) -> None:
    table = download.whole("patient", {_STAY: "int"}, {"hospitaladmitoffset": "int"})
    rows, stay = collector.stays.with_id(table.ints(_STAY))
    offset, unit = table.ints("hospitaladmitoffset")[rows], Labels.same("min", len(rows))
    minutes = np.maximum(-offset, 0).astype(np.float64)
    raw = raw_events(stay, collector.stays.admit[stay], "pre_icu_stay", minutes, unit=unit)
    collector.sink("patient").add(take(raw, offset != NEVER))


def _add_admission_type(download: Download, collector: Collector) -> None:
    """Operative diagnoses begin with `S-`."""
    table = download.whole(
        "apachepredvar", {_STAY: "int"}, {"admitdiagnosis": "label", "electivesurgery": "int"}
    )
    rows, stay = collector.stays.with_id(table.ints(_STAY))
    diagnosis, elective = labels_at(table.labels("admitdiagnosis"), rows), table.ints("electivesurgery")[rows]
    operative = map_names(diagnosis, lambda name: name.startswith("S-"))
    types = Labels(np.select([elective == 1, operative | (elective == 0)], [2, 1], 0), ADMISSION_TYPES)
    raw = raw_events(stay, collector.stays.admit[stay], "admission_type", types)
    collector.sink("apachepredvar").add(take(raw, ~named(diagnosis, "") | (elective != NEVER)))


def _add_diseases(download: Download, collector: Collector) -> None:
    for name, words in _DISEASES.items():
        table = download.whole(name, {_STAY: "int"}, dict.fromkeys(words, "int"))
        rows, stay = collector.stays.with_id(table.ints(_STAY))
        flags = {word: table.ints(column)[rows] for column, word in words.items()}
        have = {word: flag == 1 for word, flag in flags.items()}
        if name == "apachepredvar":
            have["none"] = np.all([flag == 0 for flag in flags.values()], axis=0)
        for word, has in have.items():
            raw = raw_events(stay, collector.stays.admit[stay], "chronic_disease", word)
            collector.sink(name).add(take(raw, has))
