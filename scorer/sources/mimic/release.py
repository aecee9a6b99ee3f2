"""What sets MIMIC's releases apart, and what the readers of its tables share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scorer.sources.database.batch import Batch, Kind
from scorer.sources.database.collector import Collector
from scorer.sources.database.download import Download, find_tables, read_header
from windows.arrays import NEVER, Ints, Mask


@dataclass(frozen=True)
class Release:
    """The names and columns in which MIMIC-III and MIMIC-IV differ."""

    name: str
    stay_id: str
    input_tables: tuple[str, ...]  # MetaVision's, then CareVue's
    procedure_table: str
    order_time: str
    specimen_ids: bool  # otherwise a specimen is what one patient gave at one time
    birth_dates: bool  # otherwise an age in an anchor year


MIMIC_III = Release(
    name="MIMIC-III",
    stay_id="icustay_id",
    input_tables=("inputevents_mv", "inputevents_cv"),
    procedure_table="procedureevents_mv",
    order_time="startdate",
    specimen_ids=False,
    birth_dates=True,
)
MIMIC_IV = Release(
    name="MIMIC-IV",
    stay_id="stay_id",
    input_tables=("inputevents",),
    procedure_table="procedureevents",
    order_time="starttime",
    specimen_ids=True,
    birth_dates=False,
)


@dataclass(frozen=True)
class MimicContext:
    """What the reader of each table needs while one download is read."""

    release: Release
    download: Download
    collector: Collector
    charted: Callable[[Ints, Ints], None]  # is told the stays and times of chartevents

    @property
    def stay_columns(self) -> dict[str, Kind]:
        """What `find_stays` needs. Only MIMIC-III has bedside rows without a stay."""
        patient: dict[str, Kind] = {} if self.release.specimen_ids else {"subject_id": "int"}
        return {self.release.stay_id: "int", **patient}

    @property
    def entry_columns(self) -> dict[str, Kind]:
        return {"storetime": "time"} if self.download.options.entry_times else {}

    def entered(self, batch: Batch, rows: Ints) -> Ints | None:
        return batch.ints("storetime")[rows] if self.download.options.entry_times else None

    def find_stays(self, batch: Batch, wanted: Mask, time: Ints) -> tuple[Ints, Ints]:
        """The wanted rows and their stays: the one named, or else the patient's at that time."""
        stays, ids = self.collector.stays, batch.ints(self.release.stay_id)
        rows, stay = stays.of_chosen(*stays.with_id(ids))
        rows, stay = rows[wanted[rows]], stay[wanted[rows]]
        unnamed = np.flatnonzero(wanted & (ids == NEVER))
        if len(unnamed):
            found, theirs = stays.of_patient(batch.ints("subject_id")[unnamed], time[unnamed])
            rows, stay = np.concatenate([rows, unnamed[found]]), np.concatenate([stay, theirs])
        return rows, stay


def mimic_release(folder: Path) -> int | None:
    """3 or 4 for a folder with any of MIMIC's main tables, so that a missing one can be named."""
    tables = find_tables(folder)
    for name in ("icustays", "chartevents", "outputevents", "labevents"):
        if name in tables:
            return 3 if {"icustay_id", "row_id"}.intersection(read_header(tables[name])) else 4
    return None
