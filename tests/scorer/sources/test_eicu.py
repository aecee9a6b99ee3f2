"""eICU on made-up rows in the published schema."""

import pytest

from scorer.errors import UnusableInput
from windows.catalogue import UNKNOWN_DOSE

OUTPUT = "flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|"


def nurse(eicu, hours, label, name, value):
    cells = {"nursingchartcelltypevallabel": label, "nursingchartcelltypevalname": name}
    eicu.add("nurseCharting", nursingchartoffset=hours * 60, nursingchartvalue=value, **cells)


def infusion(eicu, hours, name, rate, **more):
    eicu.add("infusionDrug", infusionoffset=hours * 60, drugname=name, drugrate=rate, **more)


def test_the_patient(eicu):
    eicu.tables["patient"][0].update(
        age="> 89", admissionweight=70, hospitaldischargestatus="Expired", hospitaldischargeoffset=6000
    )
    found = [eicu.events(code) for code in ("age", "sex", "weight", "discharge", "hospital_outcome")]
    assert found == [[(0, 91)], [(0, 1)], [(0, 70)], [(48, 0)], [(100, 1)]]
    assert eicu.rows().loc[0, ["ward", "patient_id"]].tolist() == ["MICU", "002-1"]


def test_nurse_charting(eicu):
    nurse(eicu, 1, "Glasgow coma score", "GCS Total", "12")
    nurse(eicu, 2, "Glasgow coma score", "GCS Total", "Unable to score due to medication")
    nurse(eicu, 3, "Best Verbal Response", "Value", "Trached or intubated")
    nurse(eicu, 4, "Best Verbal Response", "Value", "None")
    nurse(eicu, 4, "Best Motor Response", "Value", "5-->(M5) localizes pain")
    nurse(eicu, 5, "Non-Invasive BP", "Non-Invasive BP Mean", "64")
    nurse(eicu, 6, "MAP (mmHg)", "Value", "66")
    nurse(eicu, 6, "Pain Score/Goal", "Value", "30")
    nurse(eicu, 7, "O2 Admin Device", "O2 Admin Device", "ventilator")
    nurse(eicu, 8, "O2 Admin Device", "O2 Admin Device", "BiPAP/CPAP")
    nurse(eicu, 9, "O2 Admin Device", "O2 Admin Device", "venturi mask")
    assert eicu.events("gcs") == [(1, 12)]
    assert (eicu.events("gcs_verbal"), eicu.events("gcs_motor")) == ([(3, 0), (4, 1)], [(4, 5)])
    assert eicu.events("map") == [(5, 64), (6, 66)]
    assert eicu.events("ventilation") == [(7, 2), (8, 1), (9, 0)]
    assert eicu.read().rejects == []


def test_the_monitors_columns(eicu):
    eicu.add("vitalPeriodic", observationoffset=30, systemicmean=62, heartrate=110, sao2=93, pamean=25)
    eicu.add("vitalPeriodic", observationoffset=60, heartrate=112)
    found = [eicu.events(code) for code in ("map", "heart_rate", "spo2")]
    assert found == [[(0.5, 62)], [(0.5, 110), (1, 112)], [(0.5, 93)]]


def test_the_last_revision_of_a_lab_holds(eicu):
    for result, revised in [(1.1, 200), (11, 90)]:
        eicu.add(
            "lab", labresultoffset=60, labname="creatinine", labresult=result, labresultrevisedoffset=revised
        )
    eicu.add(
        "lab",
        labresultoffset=60,
        labname="platelets x 1000",
        labresulttext="<10",
        labmeasurenamesystem="K/mcL",
    )
    assert eicu.rows().loc[1, ["creatinine", "platelets"]].tolist() == [1.1, 9.99999]


@pytest.mark.parametrize(
    ("name", "rate", "dose"),
    [
        ("Norepinephrine (mcg/kg/min)", "0.2", 0.2),
        ("Levophed (mcg/min)", "10", 10),
        ("Norepinephrine (ml/hr)", "10", UNKNOWN_DOSE),
        ("Norepinephrine ()", "10", UNKNOWN_DOSE),
    ],
)
def test_a_rates_unit_is_in_the_drugs_name_and_the_last_rate_holds_an_hour(eicu, name, rate, dose):
    infusion(eicu, 1, name, rate)
    infusion(eicu, 3, name, rate)
    infusion(eicu, 5, "Volume (ml) Norepinephrine", "30")
    assert eicu.events("norepinephrine") == [(1, dose), (3, dose), (4, 0)]
    assert eicu.events("epinephrine") == []


def test_a_pump_that_is_off_and_its_weight(eicu):
    infusion(eicu, 1, "Dopamine (mcg/min)", "500", patientweight="50")
    infusion(eicu, 3, "Dopamine (mcg/min)", "OFF")
    assert eicu.events("dopamine") == [(1, 500), (3, 0)]
    assert eicu.rows().dopamine[2] == 10


def test_urine_is_volumes_from_each_outlet(eicu):
    for label in ("Urine", "Nephrostomy", "Urine Count", "Mixed Urine/Stool Volume", "Stool"):
        eicu.add(
            "intakeOutput", intakeoutputoffset=1440, cellpath=OUTPUT + label, cellvaluenumeric="200.0000"
        )
    assert eicu.rows().urine[24] == 400


def test_respiratory_charting(eicu):
    for hour, label, value in [
        (1, "FiO2", "60%"),
        (1, "PEEP", "5"),
        (2, "PEEP", "5"),
        (2, "O2 Device", "Bi-PAP"),
    ]:
        eicu.add(
            "respiratoryCharting", respchartoffset=hour * 60, respchartvaluelabel=label, respchartvalue=value
        )
    assert (eicu.events("fio2"), eicu.events("ventilation")) == ([(1, 60)], [(1, 2), (2, 1)])


def test_antibiotics_by_name_or_code(eicu):
    eicu.add("medication", drugstartoffset=60, drugname="ZOSYN", routeadmin="IVPB")
    eicu.add("medication", drugstartoffset=120, drughiclseqno=4042, routeadmin="IV")
    eicu.add("medication", drugstartoffset=180, drugname="ZOSYN", routeadmin="IV", drugordercancelled="Yes")
    eicu.add("medication", drugstartoffset=240, drugname="erythromycin", routeadmin="Both Eyes")
    assert eicu.events("antibiotic") == [(1, None), (2, None)]


def test_what_a_hospital_never_fills_in_is_unrecorded(eicu):
    eicu.add("patient", patientunitstayid=101)
    eicu.add("patient", patientunitstayid=102, hospitalid=2)
    infusion(eicu, 1, "Insulin (units/hr)", "2")
    eicu.add("microLab", culturetakenoffset=5, culturesite="Blood, Venipuncture")
    assert [{"dopamine", "culture"} & codes for codes in eicu.unrecorded()] == [
        set(),
        set(),
        {"dopamine", "culture"},
    ]
    assert [eicu.events("sedation", stay) for stay in (1, 2)] == [[(0, 0)], []]


def test_missing_tables_are_named(eicu):
    assert "vitalaperiodic" in eicu.read().notes[0]
    eicu.file("patient").unlink()
    del eicu.tables["patient"]
    with pytest.raises(UnusableInput, match="lacks eICU-CRD's table patient"):
        eicu.read()


def test_a_sites_item_may_have_a_colon_in_its_name(eicu, tmp_path_factory):
    items = tmp_path_factory.mktemp("site") / "items.toml"
    items.write_text(
        "[[eicu.respiratorycharting]]\ncode = 'fio2'\nitems = ['Vent: FiO2']\n"
        "[[eicu.nursecharting]]\ncode = 'map'\nitems = ['BP: left arm: Mean']\n"
    )
    eicu.add("respiratoryCharting", respchartoffset=60, respchartvaluelabel="Vent: FiO2", respchartvalue=40)
    nurse(eicu, 2, "BP: left arm", "Mean", "64")
    assert (eicu.events("fio2", items=items), eicu.events("map", items=items)) == ([(1, 40)], [(2, 64)])


def test_the_support_that_only_sofa2_scores(eicu):
    nurse(eicu, 1, "O2 Admin Device", "O2 Admin Device", "HFNC")
    infusion(eicu, 2, "Milrinone (mcg/kg/min)", "0.375")
    assert (eicu.events("high_flow"), eicu.events("ventilation")) == ([(1, 1)], [(1, 0)])
    assert eicu.events("other_vasoactive") == [(2, 1), (3, 0)]
