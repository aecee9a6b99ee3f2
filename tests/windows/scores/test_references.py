"""Agreement with other people's implementations, on real stays."""

import numpy as np
import pandas as pd
import pytest

from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.windows.building import checked, event
from tests.windows.scores.bedside import charted
from tests.windows.scores.crowding import reading
from windows.catalogue import CATALOGUE
from windows.engine import hourly_rows
from windows.events import Events
from windows.plan import Plan
from windows.rules import Rules

LATER_GASES = "mimic-code takes gases from the whole stay"
VENTILATION = "mimic-code's ventilation table lacks the episode, or its start"
VENTILATOR_RATE = "mimic-code averages the monitor's and the ventilator's rate"
# Every stay that is more than 3 points off, by cause.
EXPLAINED = {
    "saps2": {
        VENTILATION: [32604416, 34531557, 34617352, 35679826, 36558922],
        "ICD-10 C7B is metastatic here": [31316840],
        "bladder irrigation": [38383343],
        "sodium from a blood gas counts here": [39544395],
    },
    "oasis": {
        VENTILATION: [32604416, 34531557, 34807493, 35679826, 36558922, 38229329],
        VENTILATOR_RATE: [35026312, 35214014, 37507305, 38554095],
        "bladder irrigation": [38383343],
    },
    "aps3": {
        LATER_GASES: [
            30932571,
            31316840,
            31338022,
            34531557,
            35024147,
            35026312,
            35479615,
            37093652,
            38197705,
            39880770,
        ],
        VENTILATION: [32604416, 35679826, 36558922],
        VENTILATOR_RATE: [37293400],
        "a GCS that the table leaves out scores 0 in mimic-code": [38229329],
        "bladder irrigation": [38383343],
        "a MAP of 14 is rejected here": [35514836],
    },
}
TABLES = {"saps2": "sapsii", "oasis": "oasis", "aps3": "apsiii"}


def at_hour_24(events, plan):
    chunks = (rows.take(rows["hour"] == 24).to_arrow().to_pandas() for rows in hourly_rows(events, plan))
    return pd.concat(chunks).astype({"stay_id": int}).set_index("stay_id")


@pytest.fixture(scope="module")
def mimic(data):
    plan = Plan(Rules.parse("mimic-code"), scores=tuple(TABLES))
    return at_hour_24(read_source(data("mimic-iv-demo"), ReadOptions(codes=plan.codes)).events, plan)


@pytest.mark.parametrize(("name", "within_3"), [("saps2", 109), ("oasis", 106), ("aps3", 100)])
def test_mimic_code_agrees_but_for_the_explained_stays(data, mimic, name, within_3):
    table = TABLES[name]
    theirs = pd.read_csv(data("mimic-code-output") / f"{table}.csv.gz", index_col="stay_id").loc[mimic.index]
    off = (mimic[name] - theirs[table]).abs()
    assert (len(off), (off <= 3).sum()) == (117, within_3)
    assert set(off.index[off > 3]) == {stay for stays in EXPLAINED[name].values() for stay in stays}
    assert mimic[f"{name}_risk"][off == 0].to_numpy() == pytest.approx(
        theirs[f"{table}_prob"][off == 0], abs=1e-6
    )


def test_mimic_iii_supplies_the_facts(data):
    events = read_source(data("mimic-iii-demo"), ReadOptions()).events
    for code, words in {"admission_type": 3, "coded_disease": 6, "pre_icu_stay": 50}.items():
        given = events.take(events.code == CATALOGUE[code].number)
        assert len(set(given.stay)) >= 135 and len(set(given.value)) >= words


APACHE_COLUMNS = {
    "heartrate": "heart_rate",
    "meanbp": "map",
    "respiratoryrate": "respiratory_rate",
    "pco2": "paco2",
    "eyes": "gcs_eye",
    "verbal": "gcs_verbal",
    "motor": "gcs_motor",
    **{name: name for name in ("temperature", "wbc", "sodium", "ph", "hematocrit", "creatinine", "albumin")},
    **{name: name for name in ("pao2", "bun", "glucose", "bilirubin", "fio2")},
}


def vendor_events(form):
    """The day's worst values: the gas at hour 1 and the breathing at hour 3, each with its support."""
    values = {code: form[column] for column, code in APACHE_COLUMNS.items() if form[column] != -1}
    breathing = values.pop("respiratory_rate", [])
    events = [
        event(0, "admit"),
        event(24, "tick"),
        *charted(1, **values),
        *charted(3, respiratory_rate=breathing),
    ]
    events.append(reading(0, "ventilation", "invasive" if form["intubated"] == 1 else "none"))
    events.append(reading(2, "ventilation", "invasive" if form["vent"] == 1 else "none"))
    if form["urine"] != -1:  # in parts, as a day's total can exceed any one reading
        events += [reading(hour, "urine", form["urine"] / 4) for hour in (6, 12, 18, 24)]
    return [each | {"stay": str(form["patientunitstayid"])} for each in events]


def test_aps3_and_apache4_equal_the_eicu_vendors(data):
    folder, plan = data("eicu-demo"), Plan(scores=("aps3", "apache4"))
    results = pd.read_csv(folder / "apachePatientResult.csv.gz").query(
        "apacheversion == 'IV' and apachescore >= 0"
    )
    forms = pd.read_csv(folder / "apacheApsVar.csv.gz").merge(results)
    physiology, rejects, _ = checked(
        [each for form in forms.to_dict("records") for each in vendor_events(form)]
    )

    source = read_source(folder, ReadOptions(codes=plan.codes)).events
    numbers = [CATALOGUE[code].number for code in ("age", "admission_type", "chronic_disease")]
    facts = source.take(np.isin(source.code, numbers))
    facts.time[:] = physiology.time.min()
    ours = at_hour_24(Events.concat([physiology, facts]), plan).loc[forms["patientunitstayid"]]

    too_cold = {int(reject.stay_id): -20 for reject in rejects}  # 22.2 and 23.3 Cel are rejected here
    assert (len(ours), len(too_cold)) == (1797, 2)
    for name, column in {"aps3": "acutephysiologyscore", "apache4": "apachescore"}.items():
        off = ours[name] - forms[column].to_numpy()
        assert off[off != 0].to_dict() == too_cold
