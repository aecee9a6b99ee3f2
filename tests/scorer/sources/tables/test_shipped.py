"""The shipped maps, on real data."""

import zipfile

import pandas as pd
import pytest

import scorer
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.support.clif import clif_tables
from tests.support.exports import listed, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LABS_AND_MAP = ["platelets", "bilirubin", "creatinine", "map"]


@pytest.fixture(scope="module")
def by_mimic():
    return {}


def beside_mimic(rows, demo, kept):
    """The rows of both for the same patients and windows."""
    if not kept:
        kept["rows"] = scorer.score(demo)
    return rows.merge(kept["rows"], on=["patient_id", "window_end", "hour"], suffixes=("", "_mimic"))


def agreement(both, name):
    ours, theirs = (both[one].astype(float).fillna(-1) for one in (name, f"{name}_mimic"))
    return ((ours - theirs).abs() < 1e-4).mean()


def test_meds_agrees_with_the_tables_that_it_was_made_from(data, by_mimic):
    rows = scorer.score(data("mimic-iv-meds-demo"))
    both = beside_mimic(rows, data("mimic-iv-demo"), by_mimic)
    assert len(both) == len(rows) and rows.stay_id.nunique() == 140
    # MEDS lacks a bilirubin that is only in a comment, and the stay under which a pressure was filed.
    differing = {name: round((1 - agreement(both, name)) * len(both)) for name in LABS_AND_MAP}
    assert differing == {"platelets": 0, "bilirubin": 2, "creatinine": 0, "map": 4}
    assert agreement(both, "urine") > 0.999
    ended = both[both.discharged]
    assert ended.outcome.equals(ended.outcome_mimic)
    assert ended.hospital_outcome.equals(ended.hospital_outcome_mimic)


def test_clif_agrees_with_the_tables_that_it_was_made_from(data, by_mimic):
    both = beside_mimic(scorer.score(clif_tables(data("mimic-iv-demo"))), data("mimic-iv-demo"), by_mimic)
    both = both[both.hour > 24]  # the converter leaves out the labs from before a hospital admission
    for name in (*LABS_AND_MAP, "norepinephrine", "cardiovascular", "cns", "respiration"):
        assert agreement(both, name) > 0.95, name


def test_a_challenge_stay_takes_the_name_of_its_file(data, tmp_path):
    with zipfile.ZipFile(next(data("challenge-2019").glob("*.zip"))) as archive:
        archive.extractall(tmp_path, archive.namelist()[:3])
    rows = scorer.score(tmp_path).set_index(["stay_id", "hour"])
    for path in tmp_path.rglob("*.psv"):
        record = pd.read_csv(path, sep="|").set_index("ICULOS")
        last = rows.loc[path.stem, record.index[-1]]
        assert last.age == record.Age.iloc[0] and last["map"] == record.MAP.tail(24).min()
    assert read_source(path).stay_ids == [path.stem]


def test_clif_in_csv_takes_a_sites_own_words(tmp_path):
    files = {
        "clif_adt.csv": """
            hospitalization_id,in_dttm,out_dttm,location_category
            H,2027-01-01 02:00:00+00:00,2027-01-01 08:00:00+00:00,ed
            H,2027-01-01 08:00:00+00:00,2027-01-02 08:00:00+00:00,icu
            """,
        "clif_hospitalization.csv": "patient_id,hospitalization_id,discharge_dttm,discharge_category\n"
        "P,H,2027-01-05 08:00:00+00:00,Group Home\n",
        "clif_vitals.csv": "hospitalization_id,recorded_dttm,vital_category,vital_value\n"
        "H,2027-01-01 09:00:00+00:00,temp_c,39\n",
        "clif_labs.csv": """
            hospitalization_id,lab_collect_dttm,lab_result_dttm,lab_category,lab_value,reference_unit
            H,2027-01-01 03:00:00+00:00,,creatinine,300,mikroM
            H,2027-01-01 03:00:00+00:00,,po2_venous,30,mmHg
            """,
        "clif_medication_admin_intermittent.csv": """
            hospitalization_id,admin_dttm,med_category,med_dose,med_dose_unit,mar_action_category
            H,2027-01-01 04:00:00+00:00,cefepime,2,g,given
            H,2027-01-01 05:00:00+00:00,vancomycin,1,g,not_given
            """,
        "clif_microbiology_culture.csv": "hospitalization_id,collect_dttm,method_category\n"
        "H,2027-01-01 03:30:00+00:00,culture\n",
    }
    (site := tmp_path / "site.toml").write_text('[units]\nmikroM = "umol/L"')
    assert listed(read_source(write(tmp_path / "clif", files), ReadOptions(items=site))) == [
        *("H 01 03:00 creatinine 300", "H 01 03:30 culture", "H 01 04:00 antibiotic", "H 01 08:00 admit"),
        *("H 01 09:00 temperature 39", "H 02 08:00 discharge alive", "H 05 08:00 hospital_outcome alive"),
    ]
