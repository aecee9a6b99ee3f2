"""Events files as real charts write them, each with the row that a clinician would expect."""

from datetime import datetime, timedelta

import pandas as pd
import pytest

from scorer.sources import read_source
from tests.scorer.sources.made_up import rows_of


def when(hours):
    return "" if hours == "" else (datetime(2027, 5, 1) + timedelta(hours=float(hours))).isoformat()


@pytest.fixture
def read(tmp_path):
    """From lines of `hours,code,value,unit,until,id,retract`, of a stay admitted at hour 0."""

    def source(*lines, end=24):
        table = ["stay_id,time,code,value,unit,until,id,retract"]
        for line in ("0,admit", "0,age,60", "0,heart_rate,80", f"{end},tick", *lines):
            time, code, value, unit, until, *rest = [*line.split(","), *[""] * 5][:7]
            table.append(",".join(["A", when(time), code, value, unit, when(until), *rest]))
        (tmp_path / "events.csv").write_text("\n".join(table))
        return read_source(tmp_path / "events.csv")

    return source


def last_row(source, rules="standard"):
    row = rows_of(source.events, rules).iloc[-1]
    return {
        name: list(cell) if pd.api.types.is_list_like(cell) else None if pd.isna(cell) else cell
        for name, cell in row.items()
    }


SEDATED = "1,gcs,14", "2,ventilation,invasive", "2,sedation,on"
PER_PATIENT = "3,norepinephrine,6,ug/min"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["2,platelets,<20"], {"coagulation": 4}),
        (["2,platelets,<=20"], {"coagulation": 3}),
        (["2,bilirubin,>204,umol/L"], {"liver": 4}),
        (["2,gcs,<6"], {"gcs": 5}),
        (["2,map,<20"], {"map": 20}),
        (["2,norepinephrine,>0.1,ug/kg/min"], {"cardiovascular": 4}),
        (["2,epinephrine,1,mg", "3,map,80"], {"cardiovascular": 0, "refused": ["cardiovascular"]}),
        (["2,noradrenaline,10,mcg"], {"norepinephrine": 0, "refused": ["cardiovascular"]}),
        (["2,Pressorol,0.3,ug/kg/min", "3,map,80"], {"cardiovascular": 0, "refused": ["cardiovascular"]}),
        (["2,Pressorol,0,ug/kg/min", "2,propofol,9,mg/h", "2,amiodarone,1,mg/min"], {"refused": []}),
        (["2,chest drain,30,mL/h", "2,protein in urine,90,mg/d"], {"refused": []}),
        (["2,phenylephrine,100,mcg"], {"unscored_support": False}),
        (["2,epinephrine,4,mg,12"], {"cardiovascular": 3, "epinephrine": None}),
        (["1,dopamine,4,ug/kg/min", "3,dopamine,90,ug/kg/min,3.002"], {"dopamine": 4}),
        (["0,weight,75", "5,weight,7.5", PER_PATIENT], {"norepinephrine": 0.08}),
        (["0,weight,7.5", "5,weight,75", PER_PATIENT], {"norepinephrine": 0.08}),
        (["0,weight,75", "5,weight,57", PER_PATIENT], {"norepinephrine": 0.08}),
        (["0,weight,75", "5,weight,57", "6,weight,60", PER_PATIENT], {"norepinephrine": 0.1}),
        (["0,weight,7.5", PER_PATIENT], {"norepinephrine": None, "cardiovascular": 3}),
        ([*SEDATED, "4,gcs,3"], {"gcs": 3, "cns": 1, "cns_carried": True}),
        ([*SEDATED, "4,gcs_eye,1", "4,gcs_verbal,1", "4,gcs_motor,1"], {"cns": 1}),
        ([*SEDATED[:2], "4,gcs,3"], {"cns": 4}),
        ([*SEDATED, "3,ventilation,noninvasive", "4,gcs,3"], {"cns": 4}),
        (["2,gcs_eye,4", "2,gcs_verbal,xq", "2,gcs_motor,6"], {"gcs": None, "refused": ["cns"]}),
        (["2,gcs_eye,1", "2,gcs_verbal,xq", "2,gcs_motor,1"], {"gcs": 3, "refused": ["cns"]}),
        (["2,gcs_eye,3", "2,gcs_verbal,5", "2,refused,gcs_motor"], {"gcs": 13}),
        (["2,sbp,70", "2,dbp,40"], {"map": 50, "cardiovascular": 1}),
        (["2,sbp,70", "2,dbp,40", "2,map,72"], {"map": 72}),
        (["2,sbp,40", "2,dbp,70"], {"map": None}),
        (["1,oxygen_flow,13", "2,pao2,72,mmHg"], {"fio2": 60, "pf_ratio": 120, "respiration": 2}),
        (["1,oxygen_flow,13", "1,fio2,40", "2,pao2,72,mmHg"], {"fio2": 40, "pf_ratio": 180}),
        (["1,oxygen_flow,50"], {"fio2": 66}),
        (["1,oxygen_flow,50", "2,pao2,66,mmHg"], {"pf_ratio": 100, "respiration": 2}),
        (["1,fio2,30", "9,oxygen_flow,50", "10,pao2,90,mmHg"], {"fio2": 30, "pf_ratio": 300}),
        (["1,fio2,21", "2,oxygen_flow,13", "3,pao2,72,mmHg"], {"fio2": 60, "pf_ratio": 120}),
        (["1,oxygen_flow,13", "2,fio2,21", "3,pao2,84,mmHg"], {"pf_ratio": 400}),
        (["1,fio2,28", "1,oxygen_flow,2", "2,oxygen_flow,13", "3,pao2,72,mmHg"], {"pf_ratio": 120}),
        (["1,fio2,40", "1,oxygen_flow,13", "2,oxygen_flow,13", "3,pao2,72,mmHg"], {"pf_ratio": 180}),
        (["2,pao2,300,mmHg"], {"pao2": 300, "pf_ratio": None}),
        (["1,fio2,30", "2,pao2,300,mmHg"], {"pf_ratio": None}),
        (["2,pao2,105,mmHg"], {"pf_ratio": None, "refused": ["respiration"]}),
        (["1,fio2,room air", "2,pao2,105,mmHg"], {"pf_ratio": 500, "refused": []}),
        (["2,bilirubin,3", "2,platelets,clumped"], {"refused": ["coagulation", "liver"]}),
        (["0,bilirubin,3"], {"refused": []}),
    ],
)
def test_the_row_after_a_day(read, lines, expected):
    row = last_row(read(*lines))
    assert {name: row[name] for name in expected} == expected


def test_a_rate_that_is_never_stopped_lapses_and_is_named(read):
    source = read("1,norepinephrine,0.2,ug/kg/min", "1,vasopressin,2,U/h", "1,rrt,on", end=60)
    rows = rows_of(source.events)
    assert rows.cardiovascular[[48, 49]].tolist() == [4, 0]
    assert [list(rows.lapsed[hour]) for hour in (24, 25, 60)] == [
        [],
        *[["norepinephrine", "vasopressin"]] * 2,
    ]
    assert sum("lapsed" in note for note in source.notes) == 2
    stopped = read("1,norepinephrine,0.2,ug/kg/min", "20,norepinephrine,0,ug/kg/min", end=60)
    assert not any("lapsed" in note for note in stopped.notes)


@pytest.mark.parametrize(("between", "dose"), [("0.05,ug/kg/min,4", 0.3), ("0,ug/kg/min", 0)])
def test_a_long_row_resumes_after_a_short_one_but_not_after_a_stop(read, between, dose):
    source = read("1,norepinephrine,0.3,ug/kg/min,72", f"2,norepinephrine,{between}", end=40)
    assert last_row(source)["norepinephrine"] == dose


def test_spo2_stands_in_for_a_gas_only_when_asked(read):
    source = read("1,ventilation,invasive", "1,fio2,60", "2,spo2,90")
    assert [last_row(source, rules)["respiration"] for rules in ("standard", "missing_gas=spo2")] == [0, 3]


def test_a_refused_reading_does_not_lengthen_a_stay(read):
    assert last_row(read("90,platelets,clumped"))["hour"] == 24


def test_equal_urine_rows_are_named_unless_they_have_ids(read):
    assert any("urine rows" in note for note in read("2,urine,15", "2,urine,15").notes)
    assert not any("urine rows" in note for note in read("2,urine,15,,,a", "2,urine,15,,,b").notes)


@pytest.mark.parametrize("back", [30, 100])
def test_a_readmission_is_a_stay_of_its_own(read, back):
    second = f"{back},admit", f"{back},creatinine,5.1,mg/dL", f"{back + 5},discharge,dead"
    rows = rows_of(read("30,discharge,alive", *second).events)
    last = rows[rows.discharged][["stay_id", "hour", "outcome", "renal", "age"]]
    assert last.to_numpy().tolist() == [["A", 30, "alive", 0, 60], ["A#2", 5, "dead", 4, 60]]


def test_a_retracted_discharge_makes_no_readmission(read):
    source = read("5,discharge,,,,d", "5,discharge,,,,d,true", "9,admit", "20,discharge,dead")
    assert (list(source.events.stay_ids), last_row(source)["hour"]) == (["A"], 20)
