import json

import pandas as pd

from coefficients.model.file import load_model
from tests.guides.running import following_in_process
from tests.support.commands import few_refits, msofa, undrawn  # noqa: F401
from tests.support.synthetic_patients import adult_events

LABELS = {"gcs": "NEURO TOTAL", "map": "MAP", "creatinine": "CREATININE, SERUM"}


def write_export(folder):
    """Synthetic stays, four a day from April on, as a hospital in Chicago would export them."""
    events = adult_events(1000)
    number = events.stay_id.str.removeprefix("S0-").astype(int)
    time = pd.to_datetime(events.time) + pd.Timedelta(days=80) + pd.to_timedelta(5 * number, "h")
    time = time.dt.tz_convert("America/Chicago").dt.strftime("%m/%d/%Y %H:%M")
    events = events.assign(ENCOUNTER_ID=700_000 + number, time=time).set_index("ENCOUNTER_ID")
    of = dict(list(events.groupby("code")))
    mrn = of["admit"].index.to_series() % 980  # the last 20 were here before
    tables = {
        "icu_stays": {
            "MRN": mrn,
            "DEPARTMENT": of["icu_type"].value.map(
                {"medical": "MICU", "surgical": "SICU", "coronary": "CCU"}
            ),
            "IN_TIME": of["admit"].time,
            "OUT_TIME": of["discharge"].time,
            "AGE": 20 + mrn % 70,
            "SEX": of["sex"].value,
            "DISCHARGE_DISPOSITION": of["hospital_outcome"].value.map({"dead": "Expired", "alive": "Home"}),
        }
    }
    for name, codes in (("flowsheet", ["gcs", "map"]), ("labs", ["creatinine"])):
        rows = events[events.code.isin(codes)]
        tables[name] = {
            "TIME": rows.time,
            "NAME": rows.code.map(LABELS),
            "VALUE": rows.value,
            "UNIT": rows.unit,
        }
    folder.mkdir()
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv")


def test_from_a_hospitals_tables_to_a_validated_model(msofa, undrawn, tmp_path):  # noqa: F811
    write_export(tmp_path / "export")
    following_in_process("guide-quality.md", tmp_path, msofa)
    assert (
        pd.read_csv(tmp_path / "stays.csv").filter(regex="^(cns|cardio|renal)").count().tolist() == [1000] * 3
    )
    before, after = (
        json.loads((tmp_path / name / "report.json").read_text()) for name in ("starter", "ours")
    )
    assert set(before["subgroups"]["DEPARTMENT"]) == {"MICU", "SICU", "CCU"}
    ratios = [
        report["at_hour"]["scores"]["model"]["calibration"]["smr"]["value"] for report in (before, after)
    ]
    assert ratios[0] > 1.5 and 0.75 < ratios[1] < 1.3
    assert after["model"] == load_model(tmp_path / "ours.json").version
    assert before["stays"] == 666 and 314 <= after["stays"] < 334  # less the patients who came back
