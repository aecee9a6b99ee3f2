"""Habits of real charting, each in a small synthetic export that is read by its draft."""

import pandas as pd
import pytest

from scorer.errors import UnusableInput
from scorer.io import tables
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.support.exports import drafted, listed, read_by, read_drafted, write

STAYS = {"stays.csv": "stay_id,icu_in,icu_out\nA,2027-01-13 08:00,2027-01-16 08:00\n"}
AT = "A,2027-01-13"


@pytest.fixture
def export(tmp_path):
    return lambda **files: write(tmp_path / "export", STAYS | {f"{name}.csv": files[name] for name in files})


def test_a_mar_gives_its_dose_and_a_new_product_takes_over(export):
    weak, strong = "Norepinephrine 4 mg/250 mL", "Norepinephrine 16 mg/250 mL"
    mar = f"""
        stay_id,TAKEN_TIME,MEDICATION_NAME,MAR_ACTION,SIG,DOSE_UNIT,INFUSION_RATE,INF_RATE_UNIT
        {AT} 09:00,{weak},New Bag,0.2,mcg/kg/min,60,mL/hr
        {AT} 10:00,{weak},Handoff,,,,
        {AT} 12:00,{strong},New Bag,0.08,mcg/kg/min,6,mL/hr
        {AT} 18:00,{strong},Stopped,0,mcg/kg/min,0,mL/hr
        """
    folder = export(mar=mar)
    assert "dose is unknown" not in drafted(folder).text
    assert listed(read_drafted(folder), "norepinephrine") == [
        "A 13 09:00 norepinephrine 0.2",
        "A 13 12:00 norepinephrine 0.08",
        "A 13 18:00 norepinephrine 0",
    ]


def test_a_second_line_does_not_end_one_that_is_stopped_later(export):
    mar = f"""
        stay_id,time,drug,action,dose,unit
        {AT} 09:00,Norepinephrine,Started,0.2,mcg/kg/min
        {AT} 10:00,Levophed,Started,0.05,mcg/kg/min
        {AT} 11:00,Levophed,Stopped,,
        {AT} 15:00,Norepinephrine,Stopped,,
        """
    doses = listed(read_drafted(export(mar=mar)), "norepinephrine")
    assert doses[-2:] == ["A 13 11:00 norepinephrine 0.2", "A 13 15:00 norepinephrine 0"]


def test_results_with_flags_comparators_corrections_and_tubes(export):
    labs = f"""
        stay_id,time,test,operator,value,flag,status,material
        {AT} 09:00,Creatinine (umol/L),=,130,H,Corrected,Serum
        {AT} 09:00,Creatinine (umol/L),=,300,H,Preliminary,Serum
        {AT} 10:00,Creatinine (umol/L),=,50,L,Preliminary,Vollblut
        {AT} 09:00,Platelets,<,20,L,Final,EDTA
        """
    assert listed(read_drafted(export(labs=labs)), "creatinine", "platelets") == [
        "A 13 09:00 creatinine 130",
        "A 13 09:00 platelets 19.99998",
        "A 13 10:00 creatinine 50",
    ]


@pytest.mark.parametrize("batch_rows", [1, 1000])
@pytest.mark.parametrize("order", [1, -1])
def test_a_correction_replaces_its_result_wherever_it_stands(export, monkeypatch, batch_rows, order):
    rows = [f"{AT} 09:00,Platelets,15,Final", f"{AT} 10:00,Platelets,140,Final"]
    rows += [f"{AT} 09:00,MAP,60,Final", f"{AT} 09:00,Platelets,150,Corrected"]
    folder = export(labs="\n".join(["stay_id,time,test,value,status", *rows[::order]]))
    site = drafted(folder).text
    monkeypatch.setattr(tables, "BATCH_ROWS", batch_rows)
    source = read_by(folder, site)
    assert listed(source, "platelets", "map") == [
        "A 13 09:00 map 60",
        "A 13 09:00 platelets 150",
        "A 13 10:00 platelets 140",
    ]
    assert "labs.csv: rows left out: 1 where a corrected row replaces it" in source.notes


def test_an_unknown_drug_at_a_rate_is_named_on_its_stay(export):
    mar = f"""
        stay_id,time,drug,dose,unit
        {AT} 09:00,Norepinephrine,0.2,mcg/kg/min
        {AT} 10:00,Pressorol,4,mL/h
        {AT} 11:00,Pressorol,0,mL/h
        {AT} 12:00,Pressorol,5,mg
        {AT} 13:00,Insulin,2,mL/h
        """
    assert listed(read_drafted(export(mar=mar)), "refused") == ["A 13 10:00 refused other_vasoactive"]


def test_urine_counts_when_it_is_collected_and_a_swab_is_no_culture(export):
    fluids = f"stay_id,start,end,item,amount,unit\n{AT} 08:00,2027-01-13 20:00,Urine,100,mL\n"
    cultures = f"stay_id,collected,specimen,organism\n{AT} 09:00,Blood,MRSA\n{AT} 19:00,MRSA screen,\n"
    source = read_drafted(export(fluids=fluids, cultures=cultures))
    assert listed(source, "urine", "culture") == ["A 13 09:00 culture", "A 13 20:00 urine 100"]


def test_a_wide_table_is_not_taken_for_a_long_one(export):
    chart = f"""
        stay_id,time,ABPm,Urine ml,Resp Support,Dialysis (Y/N)
        {AT} 09:00,60,30,NIV,Y
        """
    assert listed(read_drafted(export(chart=chart)), "map", "urine", "ventilation", "rrt")[:4] == [
        "A 13 09:00 map 60",
        "A 13 09:00 rrt on",
        "A 13 09:00 urine 30",
        "A 13 09:00 ventilation noninvasive",
    ]


def test_bipap_among_german_modes_is_invasive(export):
    chart = f"stay_id,Zeit,Beatmungsmodus\n{AT} 09:00,BIPAP\n"
    assert listed(read_drafted(export(chart=chart)), "ventilation")[0] == "A 13 09:00 ventilation invasive"


def test_joined_headers_two_outcomes_and_a_blank_ward(export):
    stays = """
        stay_id,Ward,ICUAdmissionDateTime,ICUDischargeDateTime,UnitOutcome,HospitalOutcome
        A,ITU,2027-01-13 08:00,2027-01-14 08:00,Alive,Dead
        """
    chart = f"stay_id,time,MAP\n{AT} 09:00,60\n"
    assert listed(read_drafted(export(stays=stays, chart=chart)), "admit", "discharge") == [
        "A 13 08:00 admit",
        "A 14 08:00 discharge alive",
    ]
    moves = f"""
        stay_id,in_time,out_time,department
        {AT} 08:00,2027-01-14 08:00,MICU
        A,2027-01-14 08:00,2027-01-14 18:00,
        A,2027-01-14 18:00,2027-01-15 18:00,4 West
        """
    assert listed(read_drafted(export(stays=moves)), "discharge") == ["A 14 08:00 discharge"]


def test_pounds_and_inches_with_no_unit_are_not_taken_for_metric(export):
    chart = f"stay_id,time,label,value\n{AT} 09:00,Weight,176\n{AT} 09:00,Height,70\n{AT} 09:00,MAP,60\n"
    chart += f"{AT} 10:00,MAP,61\n{AT} 11:00,MAP,62\n"
    assert listed(read_drafted(export(chart=chart)), "weight", "height") == []
    with pytest.raises(UnusableInput, match="weight is not measured in"):
        read_drafted(export(people="stay_id,weight\nA,176\n"))


@pytest.mark.parametrize("origins", [False, True])
def test_a_reject_names_its_file_and_line(export, origins):
    head = "stay_id,time,label,value\n"
    folder = export(
        chart_1=f"{head}{AT} 09:00,MAP,60\n{AT} 10:00,MAP,61\n{AT} 10:30,MAP,62\n",
        chart_2=f"{head}{AT} 11:00,MAP,60\n{AT} 11:00,MAP,900\n{AT} 11:00,pO2,60\n",
    )
    rejects = read_drafted(folder, origins=origins).rejects
    assert [one.where.removeprefix("chart, ") for one in rejects] == [
        "chart_2.csv, line 3",
        "chart_2.csv, line 4",
    ]


def test_clif_frames_by_their_tables_names_with_a_bound_and_a_held_drug():
    def table(**columns):
        return pd.DataFrame([{"hospitalization_id": "H", **columns}])

    start, at, end = pd.to_datetime(["2027-01-13 08:00", "2027-01-13 09:00", "2027-01-15 08:00"], utc=True)
    result = {"lab_value": "<20", "lab_value_numeric": 20.0, "reference_unit": "10^3/uL"}
    dose = {"med_category": "epinephrine", "med_dose": 0.2, "med_dose_unit": "mcg/kg/min"}
    frames = {
        "adt": table(in_dttm=start, out_dttm=end, location_category="icu"),
        "hospitalization": table(patient_id="P", discharge_dttm=end, discharge_category="Home"),
        "vitals": table(recorded_dttm=at, vital_category="map", vital_value=80),
        "labs": table(lab_collect_dttm=at, lab_result_dttm=at, lab_category="platelet_count", **result),
        "medication_admin_continuous": table(
            admin_dttm=at, mar_action_category="other", mar_action_name="Held", **dose
        ),
    }
    source = read_source(frames, ReadOptions())
    assert listed(source, "platelets", "epinephrine") == ["H 13 09:00 platelets 19.99998"]
    assert not any("continuous" in note for note in source.notes)


def test_support_with_no_end_does_not_last_into_a_readmission(export):
    stays = f"mrn,icu_in,icu_out\n{AT} 08:00,2027-01-14 08:00\nA,2027-01-15 20:00,2027-01-18 08:00\n"
    source = read_drafted(export(stays=stays, vent=f"mrn,start,stop\n{AT} 09:00,\n"))
    assert listed(source, "ventilation") == ["A 13 09:00 ventilation invasive"]
