"""Small made-up downloads, written with the published columns, and ways to look at what is read from them."""

import csv
import gzip
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from scorer.io.options import ReadOptions
from scorer.sources import read_source
from windows.arrays import HOUR
from windows.catalogue import NUMBER
from windows.engine import hourly_rows
from windows.plan import Plan
from windows.rules import Rules

ADMISSION_MS = datetime(2150, 3, 1, 8)


def at(hours):
    return str(ADMISSION_MS + timedelta(seconds=round(hours * 3600)))


def table_of(events, rules="standard"):
    """The rows in Arrow, which compares many rows far faster than pandas does."""
    chunks = hourly_rows(events, Plan(Rules.parse(rules)))
    return pa.concat_tables([rows.to_arrow() for rows in chunks])


def rows_of(events, rules="standard"):
    return table_of(events, rules).to_pandas()


class Download:
    """Tables of made-up rows. A cell that a row does not name comes from `DEFAULTS`, or is empty."""

    def __init__(self, folder):
        self.folder = folder
        self.tables = {name: [] for name in self.COLUMNS}
        self.columns = {name: columns.split() for name, columns in self.COLUMNS.items()}

    def add(self, table, **cells):
        assert set(cells) <= set(self.columns[table])
        self.tables[table].append(cells)

    def file(self, table):
        return self.folder / f"{table}.csv"

    def write(self, *, packed=False, upper=False):
        for table, rows in self.tables.items():
            file, columns = self.file(table), self.columns[table]
            file = file.with_name(f"{table.upper() if upper else table}.csv{'.gz' * packed}")
            file.parent.mkdir(parents=True, exist_ok=True)
            with (gzip.open if packed else open)(file, "wt", newline="", encoding="utf-8") as text:
                writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC if upper else csv.QUOTE_MINIMAL)
                writer.writerow([name.upper() if upper else name for name in columns])
                writer.writerows([{**self.DEFAULTS, **row}.get(name, "") for name in columns] for row in rows)
        return self.folder

    def read(self, **options):
        return read_source(self.write(), ReadOptions(**options))

    def rows(self, rules="standard"):
        return rows_of(self.read().events, rules).set_index("hour")

    def events(self, code, stay=0, **options):
        """The sorted (hours since the stay's admission, value) of one code."""
        events = self.read(**options).events
        events = events.take(events.stay == stay)
        admitted = events.time[events.code == NUMBER["admit"]][0]
        events = events.take(events.code == NUMBER[code])
        values = [None if np.isnan(value) else value for value in events.value.tolist()]
        return sorted(zip(((events.time - admitted) / HOUR).tolist(), values, strict=True))

    def unrecorded(self):
        """Each stay's unrecorded codes."""
        events = self.read().events
        return [set(events.details[key].unrecorded) for key in events.value[events.code == NUMBER["admit"]]]


_ADMISSION = "subject_id hadm_id"
_STAY = f"{_ADMISSION} stay_id"


class MimicIV(Download):
    """One woman of 60 who is in the ICU for 72 h."""

    DEFAULTS = {"subject_id": 1, "hadm_id": 10, "stay_id": 100, "icustay_id": 100}  # noqa: RUF012
    COLUMNS = {  # noqa: RUF012
        "icustays": f"{_STAY} first_careunit intime outtime",
        "admissions": "subject_id hadm_id admittime dischtime deathtime admission_type hospital_expire_flag",
        "patients": "subject_id gender anchor_age anchor_year",
        "chartevents": f"{_STAY} charttime storetime itemid value valuenum valueuom",
        "labevents": f"{_ADMISSION} specimen_id itemid charttime storetime value valuenum valueuom comments",
        "inputevents": f"{_STAY} starttime endtime itemid amount rate rateuom "
        "patientweight statusdescription",
        "outputevents": f"{_STAY} charttime storetime itemid value valueuom",
        "procedureevents": f"{_STAY} starttime endtime itemid statusdescription",
        "prescriptions": "subject_id hadm_id starttime drug_type drug route",
        "microbiologyevents": "subject_id hadm_id chartdate charttime spec_type_desc test_name",
    }
    INPUTS, PROCEDURES, SPECIMEN = "inputevents", "procedureevents", 52033

    def __init__(self, folder):
        super().__init__(folder)
        self.add("icustays", first_careunit="MICU", intime=at(0), outtime=at(72))
        self.add(
            "admissions", admittime=at(-5), dischtime=at(200), admission_type="URGENT", hospital_expire_flag=0
        )
        self.add("patients", gender="F", **self.age())

    def age(self):
        return {"anchor_age": 58, "anchor_year": 2148}

    def file(self, table):
        icu = table.endswith("events") and table[0] in "ciop"
        return self.folder / ("icu" if icu or table == "icustays" else "hosp") / f"{table}.csv"

    def chart(self, hours, item, value, number=None, **more):
        number = value if number is None and not isinstance(value, str) else number
        self.add("chartevents", charttime=at(hours), itemid=item, value=value, valuenum=number, **more)

    def lab(self, hours, item, value, unit="", **more):
        number = "" if isinstance(value, str) else value
        self.add(
            "labevents", charttime=at(hours), itemid=item, value=value, valuenum=number, valueuom=unit, **more
        )

    def gas(self, hours, pao2, kind="ART."):
        specimen = {"specimen_id": len(self.tables["labevents"])} if self.SPECIMEN == 52033 else {}
        self.lab(hours, 50821, pao2, "mm Hg", **specimen)
        if kind:
            self.lab(hours, self.SPECIMEN, kind, **specimen)

    def infusion(self, start, end, rate, unit="mcg/kg/min", item=221906, **more):
        self.add(
            self.INPUTS, starttime=at(start), endtime=at(end), itemid=item, rate=rate, rateuom=unit, **more
        )

    def procedure(self, start, end, item, **more):
        self.add(self.PROCEDURES, starttime=at(start), endtime=at(end), itemid=item, **more)

    def output(self, hours, item, value, **more):
        self.add("outputevents", charttime=at(hours), itemid=item, value=value, valueuom="ml", **more)


def _third(columns):
    return "row_id " + columns.replace(" stay_id", " icustay_id")


class MimicIII(MimicIV):
    COLUMNS = {  # noqa: RUF012
        **{table: _third(MimicIV.COLUMNS[table]) for table in ("icustays", "admissions")},
        "patients": "row_id subject_id gender dob",
        "chartevents": _third(MimicIV.COLUMNS["chartevents"]) + " error",
        "labevents": "row_id subject_id hadm_id itemid charttime value valuenum valueuom",
        "inputevents_mv": _third(MimicIV.COLUMNS["inputevents"]),
        "inputevents_cv": _third(f"{_STAY} charttime itemid amount rate rateuom stopped"),
        "outputevents": _third(MimicIV.COLUMNS["outputevents"]) + " iserror",
        "procedureevents_mv": _third(MimicIV.COLUMNS["procedureevents"]),
        "prescriptions": "row_id subject_id hadm_id startdate drug_type drug route",
        "microbiologyevents": "row_id subject_id hadm_id chartdate charttime spec_type_desc",
    }
    INPUTS, PROCEDURES, SPECIMEN = "inputevents_mv", "procedureevents_mv", 50800
    file = Download.file

    def age(self):
        return {"dob": "2090-02-28 00:00:00"}

    def rate(self, hours, rate, unit="mcgkgmin", item=30120, **more):
        self.add("inputevents_cv", charttime=at(hours), itemid=item, rate=rate, rateuom=unit, **more)


class Eicu(Download):
    """One man of 70 who is in the ICU for 48 h."""

    DEFAULTS = {  # noqa: RUF012
        "patientunitstayid": 100,
        "hospitalid": 1,
        "uniquepid": "002-1",
        "unitdischargeoffset": 2880,
        "unitdischargestatus": "Alive",
        "drugordercancelled": "No",
    }
    COLUMNS = {  # noqa: RUF012
        table: f"patientunitstayid {columns}"
        for table, columns in {
            "patient": "gender age hospitalid admissionheight hospitaldischargeoffset "
            "hospitaldischargestatus unittype admissionweight unitdischargeoffset "
            "unitdischargestatus uniquepid",
            "nurseCharting": "nursingchartoffset nursingchartentryoffset nursingchartcelltypecat "
            "nursingchartcelltypevallabel nursingchartcelltypevalname nursingchartvalue",
            "vitalPeriodic": "observationoffset temperature sao2 heartrate respiration cvp etco2 "
            "systemicsystolic systemicdiastolic systemicmean pasystolic padiastolic pamean st1 st2 st3 icp",
            "lab": "labresultoffset labname labresult labresulttext labmeasurenamesystem "
            "labresultrevisedoffset",
            "infusionDrug": "infusionoffset drugname drugrate patientweight",
            "intakeOutput": "intakeoutputoffset intakeoutputentryoffset cellpath celllabel cellvaluenumeric",
            "respiratoryCharting": "respchartoffset respchartentryoffset respchartvaluelabel respchartvalue",
            "medication": "drugstartoffset drugordercancelled drugname drughiclseqno routeadmin",
            "microLab": "culturetakenoffset culturesite",
        }.items()
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.add("patient", gender="Male", age="70", unittype="MICU")
