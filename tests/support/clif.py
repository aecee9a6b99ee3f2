"""Converts the MIMIC-IV demo to the tables of CLIF 2, by the published schema and its category lists."""

from pathlib import Path

import numpy as np
import pandas as pd

VITALS = {
    "map": [220052, 220181, 225312],
    "sbp": [220050, 220179, 225309, 224167, 227243],
    "dbp": [220051, 220180, 225310, 224643, 227242],
    "heart_rate": [220045],
    "respiratory_rate": [220210],
    "spo2": [220277],
    "temp_c": [223762],
    "weight_kg": [226512, 224639],
    "height_cm": [226730],
}
GCS = {"gcs_eye": [220739], "gcs_verbal": [223900], "gcs_motor": [223901]}
LABS = {
    "creatinine": [50912, 52546, 52024],
    "platelet_count": [51265, 51704],
    "bilirubin_total": [50885, 53089],
    "bilirubin_conjugated": [50883],
    "po2_arterial": [50821],
    "lactate": [50813],
    "sodium": [50983],
    "potassium": [50971],
    "bun": [51006],
    "wbc": [51301],
}
DRUGS = {
    "norepinephrine": [221906],
    "epinephrine": [221289, 229617],
    "dopamine": [221662],
    "dobutamine": [221653],
    "vasopressin": [222315],
    "phenylephrine": [221749, 229630, 229632],
    "propofol": [222168],
    "midazolam": [221668],
    "dexmedetomidine": [225150, 229420],
    "fentanyl": [221744, 225942],
    "heparin": [225152],
}
DEVICES = {
    "IMV": ["Endotracheal tube"],
    "NIPPV": ["Bipap mask"],
    "CPAP": ["CPAP mask"],
    "High Flow NC": ["High flow nasal cannula"],
    "Face Mask": [
        "Face tent",
        "Aerosol-cool",
        "Non-rebreather",
        "Venti mask",
        "Medium conc mask",
        "High flow neb",
    ],
    "Trach Collar": ["Trach mask"],
    "Nasal Cannula": ["Nasal cannula", "Oxymizer"],
    "Room Air": ["None"],
    "Other": ["Other", "T-piece"],
}
MODES = {
    "Assist Control-Volume Control": [
        "CMV/ASSIST/AutoFlow",
        "CMV/ASSIST",
        "CMV",
        "CMV/AutoFlow",
        "VOL/AC",
        "(S) CMV",
    ],
    "Pressure Control": ["PCV+Assist", "PCV+", "P-CMV", "PRES/AC"],
    "Pressure-Regulated Volume Control": ["APV (cmv)", "PRVC/AC"],
    "SIMV": ["SIMV/PSV/AutoFlow", "SIMV/PSV", "SIMV/VOL", "APV (simv)"],
    "Pressure Support/CPAP": ["CPAP/PSV", "PSV/SBT", "CPAP/PPS", "SPONT", "CPAP"],
}
DISCHARGES = {"Expired": ["DIED"], "Home": ["HOME", "HOME HEALTH CARE"], "Hospice": ["HOSPICE"]}


def _category(cells, lists):
    return cells.map({one: category for category, listed in lists.items() for one in listed})


def _table(rows, **columns):
    """A text among `columns` that names a column of the rows stands for that column."""
    cells = {name: rows.get(one, one) if isinstance(one, str) else one for name, one in columns.items()}
    table = pd.DataFrame(cells, index=rows.index)
    for name in table:
        if name.endswith("_dttm"):
            table[name] = pd.to_datetime(table[name], utc=True).dt.as_unit("us")
        elif name.endswith("_id"):
            table[name] = table[name].astype("int64").astype(str)
    return table.reset_index(drop=True)


def _long(rows, lists):
    rows = rows.assign(category=_category(rows.itemid, lists))
    return rows[rows.category.notna() & rows.hadm_id.notna()]


def _assessments(chart):
    parts = _long(chart, GCS)
    sums = parts.groupby(["hadm_id", "charttime"]).valuenum.agg(["sum", "size"]).reset_index()
    totals = sums[sums["size"] == len(GCS)].rename(columns={"sum": "valuenum"}).assign(category="gcs_total")
    return _table(
        pd.concat([parts, totals], ignore_index=True),
        hospitalization_id="hadm_id",
        recorded_dttm="charttime",
        assessment_category="category",
        numerical_value="valuenum",
        categorical_value="value",
    )


def _respiratory_support(chart):
    items = {
        "device": [226732],
        "mode": [223849, 229314],
        "fio2": [223835],
        "lpm": [223834],
        "peep": [220339],
    }
    rows = (
        _long(chart, items)
        .groupby(["hadm_id", "charttime", "category"])
        .value.first()
        .unstack()
        .reset_index()
    )
    fio2 = rows.fio2.astype(float)
    return _table(
        rows,
        hospitalization_id="hadm_id",
        recorded_dttm="charttime",
        device_category=_category(rows.device.str.strip(), DEVICES),
        mode_category=_category(rows["mode"].str.strip(), MODES),
        fio2_set=fio2.where(fio2 <= 1, fio2 / 100),
        lpm_set=rows.lpm.astype(float),
        peep_set=rows.peep.astype(float),
        tidal_volume_set=np.nan,
        resp_rate_set=np.nan,
    )


def _infusions(inputs):
    """A row at each start or change of rate, and a stop with a dose of 0 where no rate follows."""
    starts = _long(inputs, DRUGS).dropna(subset="rate")
    keys = ["hadm_id", "category"]
    goes_on = pd.MultiIndex.from_frame(starts[[*keys, "endtime"]]).isin(
        pd.MultiIndex.from_frame(starts[[*keys, "starttime"]])
    )
    stops = starts[~goes_on].assign(starttime=lambda rows: rows.endtime, rate=0.0, action="stop")
    return _table(
        pd.concat([starts.assign(action="start"), stops], ignore_index=True),
        hospitalization_id="hadm_id",
        admin_dttm="starttime",
        med_category="category",
        med_route_category="iv",
        med_dose="rate",
        med_dose_unit="rateuom",
        mar_action_category="action",
    )


def clif_tables(demo: Path) -> dict[str, pd.DataFrame]:
    def read(name):
        path = demo / f"{name}.csv.gz"
        return pd.read_csv(
            path, keep_default_na=False, na_values=[""], dtype={"value": str}, low_memory=False
        )

    patients, stays, chart, labs = map(
        read, ("hosp/patients", "icu/icustays", "icu/chartevents", "hosp/labevents")
    )
    admissions = read("hosp/admissions").merge(patients)
    patients = patients.merge(admissions.groupby("subject_id").deathtime.first().reset_index())
    arterial = labs.specimen_id[(labs.itemid == 52033) & (labs.value == "ART.")]
    labs = _long(labs[(labs.itemid != 50821) | labs.specimen_id.isin(arterial)], LABS)
    return {
        "clif_patient": _table(
            patients,
            patient_id="subject_id",
            sex_category=patients.gender.map({"F": "Female", "M": "Male"}),
            death_dttm="deathtime",
        ),
        "clif_hospitalization": _table(
            admissions,
            patient_id="subject_id",
            hospitalization_id="hadm_id",
            admission_dttm="admittime",
            discharge_dttm="dischtime",
            age_at_admission=admissions.anchor_age
            + admissions.admittime.str[:4].astype(int)
            - admissions.anchor_year,
            discharge_category=_category(admissions.discharge_location, DISCHARGES).fillna("Other"),
        ),
        "clif_adt": _table(
            stays,
            hospitalization_id="hadm_id",
            in_dttm="intime",
            out_dttm="outtime",
            location_name="first_careunit",
            location_category="icu",
        ),
        "clif_vitals": _table(
            _long(chart, VITALS),
            hospitalization_id="hadm_id",
            recorded_dttm="charttime",
            vital_category="category",
            vital_value="valuenum",
        ),
        "clif_labs": _table(
            labs,
            hospitalization_id="hadm_id",
            lab_collect_dttm="charttime",
            lab_result_dttm="storetime",
            lab_category="category",
            lab_value="value",
            lab_value_numeric="valuenum",
            reference_unit="valueuom",
        ),
        "clif_patient_assessments": _assessments(chart),
        "clif_respiratory_support": _respiratory_support(chart),
        "clif_medication_admin_continuous": _infusions(read("icu/inputevents")),
    }


def write_clif(tables: dict[str, pd.DataFrame], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    return folder
