"""What severity scores ask about the time before the ICU, from `patient` and APACHE's admission forms."""

import numpy as np

from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download
from scorer.sources.database.raw import labels_at, named, raw_events, take
from windows.arrays import NEVER
from windows.intake import Labels

_STAY = "patientunitstayid"
_TYPES = ("medical", "unscheduled_surgery", "scheduled_surgery")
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


def add_background(download: Download, collector: Collector) -> set[str]:
    """Adds the facts if any is asked for, and returns those that the download records."""
    recorded = {
        "pre_icu_stay",
        *(("admission_type", "chronic_disease") if "apachepredvar" in download else ()),
    }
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
    operative = np.array([name.startswith("S-") for name in diagnosis.names], bool)[diagnosis.indices]
    types = Labels(np.select([elective == 1, operative | (elective == 0)], [2, 1], 0), _TYPES)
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
