"""What users of MIMIC have tripped over, each on a few made-up rows."""

import pytest

from tests.scorer.sources.made_up import at, rows_of
from windows.arrays import HOUR, NEVER
from windows.catalogue import NUMBER

NONE, NONINVASIVE, INVASIVE = 0, 1, 2
DEVICE, MODE, HAMILTON_MODE = 226732, 223849, 229314


def test_only_arterial_gases_count(mimic):
    for hour, kind in enumerate(["ART.", "ART", "VEN.", "CENTRAL VENOUS.", "MIX."]):
        mimic.gas(hour, 80 + hour, kind)
    assert mimic.events("pao2") == [(0, 80), (1, 81)]


def test_a_venous_gas_drawn_with_an_arterial_one_stays_apart(mimic4):
    mimic4.gas(1, 90)
    mimic4.gas(1, 35, "VEN.")
    mimic4.gas(2, 95, kind=None)
    assert mimic4.events("pao2") == [(1, 90)]


def test_an_untyped_gas_of_mimic3_is_arterial_from_70_mmhg(mimic3):
    for hour, pao2 in [(1, 69), (2, 70)]:
        mimic3.gas(hour, pao2, kind=None)
        mimic3.lab(hour, 50820, 7.3)
        mimic3.lab(hour, 50813, 4)
    assert mimic3.events("pao2") == [(2, 70)]
    assert mimic3.events("ph") == [(2, 7.3)]
    assert mimic3.events("lactate") == [(1, 4), (2, 4)]
    assert "gases with no specimen type: 2; taken as arterial: 1" in mimic3.read().notes


def test_fio2_is_charted_or_from_the_lab_and_a_flow_is_rejected(mimic):
    for hour, (item, value) in enumerate([(223835, 100), (223835, 1.0), (190, 0.4), (3420, 50), (223835, 4)]):
        mimic.chart(hour, item, value, valueuom="torr")
    mimic.lab(6, 50816, 60, "%")
    assert mimic.events("fio2") == [(0, 100), (1, 100), (2, 40), (3, 50), (6, 60)]
    (reject,) = mimic.read().rejects
    assert (reject.where, reject.reason) == ("chartevents at 2150-03-01T12:00:00", "implausible")


def test_labs_are_matched_by_patient_and_time_and_not_taken_from_the_chart(mimic):
    mimic.add("icustays", **{mimic.columns["icustays"][-4]: 101}, intime=at(80), outtime=at(90))
    mimic.lab(-3, 50912, 2.1, "mg/dL", hadm_id="")
    mimic.lab(70, 50912, 3.0, "mg/dL")
    mimic.lab(5, 50912, 9.0, "mg/dL", subject_id=2)
    mimic.lab(-500, 50912, 9.0, "mg/dL")
    mimic.chart(-2, 220615, 2.1)
    assert mimic.events("creatinine") == [(-3, 2.1), (70, 3.0)]
    assert mimic.events("creatinine", stay=1) == [(-10, 3.0)]


def test_results_beyond_the_assay_are_just_beyond_their_bound(mimic4):
    mimic4.lab(1, 51265, "<5", "K/uL")
    mimic4.lab(2, 51265, "LESS THAN 6", "K/uL")
    mimic4.lab(3, 51265, "", "K/uL", comments='<7*.  Verified, by\n"smear".')
    mimic4.lab(4, 51265, "___", "K/uL", comments="Unable to report; 8 clumps.")
    mimic4.lab(5, 51265, "", "K/uL", comments=">1,000.")
    assert mimic4.events("platelets") == [(1, 4.999995), (2, 5.999994), (3, 6.999993)]
    assert mimic4.read().rejects == []


def test_a_lab_in_another_unit_is_never_read_in_the_usual_one(mimic):
    mimic.lab(1, 50912, 176.8, "umol/L")
    mimic.lab(2, 50912, 9, "mg/24h")
    assert mimic.rows().creatinine[2] == pytest.approx(2)
    assert [reject.reason for reject in mimic.read().rejects] == ["bad_unit"]


@pytest.mark.parametrize(
    ("charted", "support"),
    [
        ([(DEVICE, "Endotracheal tube")], INVASIVE),
        ([(MODE, "CPAP/PSV")], INVASIVE),
        ([(DEVICE, "Tracheostomy tube"), (HAMILTON_MODE, "APV (cmv)")], INVASIVE),
        ([(DEVICE, "Bipap mask "), (MODE, "CPAP/PSV")], NONINVASIVE),
        ([(DEVICE, "CPAP mask ")], NONINVASIVE),
        ([(HAMILTON_MODE, "NIV-ST")], NONINVASIVE),
        ([(MODE, "Standby")], NONE),
        ([(DEVICE, "Nasal cannula")], NONE),
        ([(DEVICE, "Trach mask ")], NONE),
        ([(DEVICE, "None")], NONE),
        ([(720, "Assist Control")], INVASIVE),
        ([(506, 5)], INVASIVE),
        ([(467, "Bipap Mask"), (506, 5)], NONINVASIVE),
        ([(640, "Extubated"), (720, "CPAP+PS")], NONE),
        ([(640, "Extubated"), (467, "Bipap Mask")], NONINVASIVE),
    ],
)
def test_what_is_charted_at_one_time_gives_one_support(mimic3, charted, support):
    for item, value in charted:
        mimic3.chart(2, item, value)
    assert mimic3.events("ventilation") == [(2, support)]


@pytest.mark.parametrize("device", ["Tracheostomy tube", "Other", "A device of next year"])
def test_a_device_that_says_nothing_does_not_end_ventilation(mimic4, device):
    mimic4.chart(1, MODE, "CMV/ASSIST")
    mimic4.chart(2, DEVICE, device)
    assert mimic4.events("ventilation") == [(1, INVASIVE)]


def test_charted_ventilation_lapses_after_14_hours(mimic):
    mimic.chart(2, DEVICE, "Endotracheal tube")
    ventilated = mimic.rows().ventilated
    assert ventilated[ventilated].index.tolist() == list(range(2, 2 + 14 + 24))


@pytest.mark.parametrize("item", [227194, 225468, 225477])
def test_an_extubation_ends_ventilation(mimic, item):
    mimic.chart(2, MODE, "CMV/ASSIST")
    mimic.procedure(3, 3.02, item)
    assert mimic.events("ventilation") == [(2, INVASIVE), (3, NONE)]


def test_a_ventilation_procedure_holds_through_gaps_in_charting_and_ends_it(mimic):
    mimic.procedure(1, 40, 225792)
    mimic.procedure(50, 60, 225794, statusdescription="Rewritten")
    mimic.chart(2, MODE, "CMV/ASSIST")
    mimic.chart(40, DEVICE, "Endotracheal tube")
    mimic.gas(30, 50)
    mimic.chart(30, 223835, 100)
    assert mimic.events("ventilation") == [(1, INVASIVE), (2, INVASIVE), (40, NONE)]
    assert mimic.rows().respiration[30] == 4


def test_the_end_of_a_mask_does_not_end_the_intubation_that_followed(mimic):
    mimic.procedure(1, 5, 225794)
    mimic.procedure(4, 9, 225792)
    assert mimic.events("ventilation") == [(1, NONINVASIVE), (4, INVASIVE), (9, NONE)]


def test_verbal_texts_that_mean_intubated(mimic):
    mimic.chart(1, 223900, "No Response-ETT", 1)
    mimic.chart(2, 723, "1.0 ET/Trach", 1)
    mimic.chart(3, 223900, "No Response", 1)
    mimic.chart(4, 220739, "None", 1)
    assert mimic.events("gcs_verbal") == [(1, 0), (2, 0), (3, 1)]
    assert mimic.events("gcs_eye") == [(4, 1)]


def test_rewritten_rows_zero_rates_and_pushes_are_no_infusion(mimic):
    mimic.infusion(1, 5, 0.5, statusdescription="Rewritten")
    mimic.infusion(6, 9, 0)
    mimic.infusion(10, 10 + 1 / 60, "", "", amount=0.1)
    mimic.infusion(12, 11, 0.3)
    assert mimic.events("norepinephrine") == []


@pytest.mark.parametrize(
    ("rate", "unit", "weight", "dose"),
    [(0.2, "mg/kg/min", 1, 0.2), (0.0002, "mg/kg/min", 70, 0.2), (10, "mcg/min", 50, 0.2)],
)
def test_the_rates_unit_is_read(mimic, rate, unit, weight, dose):
    mimic.infusion(1, 5, rate, unit, patientweight=weight)
    assert mimic.rows().norepinephrine[3] == pytest.approx(dose)


def test_overlapping_rows_run_until_the_last_ends(mimic):
    mimic.chart(1, 220052, 80)
    mimic.infusion(1, 10, 0.05)
    mimic.infusion(2, 4, 0.3)
    rows = mimic.rows()
    assert rows.norepinephrine[[1, 2, 27, 28, 33, 34]].tolist() == [0.05, 0.3, 0.3, 0.05, 0.05, 0]


def test_a_carevue_rate_holds_until_the_next_and_an_amount_changes_nothing(mimic3):
    mimic3.rate(9, 0.3)
    mimic3.rate(1, 0.1)
    mimic3.rate(2, "", "", amount=5)
    mimic3.rate(11, 0.3)
    assert mimic3.events("norepinephrine") == [(1, 0.1), (9, 0.3), (11, 0)]


@pytest.mark.parametrize(
    ("rate", "stopped"), [(0, ""), ("", "Stopped"), ("", "D/C'd"), (0.1, "Stopped"), (0.1, "D/C'd")]
)
def test_what_stops_a_carevue_infusion(mimic3, rate, stopped):
    mimic3.rate(1, 0.1)
    mimic3.rate(3, rate, stopped=stopped)
    mimic3.rate(30, 0.2)
    mimic3.rate(31, 0)
    assert mimic3.events("norepinephrine") == [(1, 0.1), (3, 0), (30, 0.2), (31, 0)]


@pytest.mark.parametrize(("next_row", "dose"), [(4, 0.2), (30, 0)])
def test_a_rate_beside_a_stop_holds_only_if_charting_goes_on(mimic3, next_row, dose):
    mimic3.rate(1, 0.1)
    mimic3.rate(3, "", stopped="Stopped")
    mimic3.rate(3, 0.2)
    mimic3.rate(next_row, 0)
    assert mimic3.events("norepinephrine")[1] == (3, dose)


def test_a_rate_per_patient_never_assumes_a_weight(mimic3):
    mimic3.chart(1, 52, 80)
    mimic3.rate(1, 10, "mcgmin", 30047)
    mimic3.rate(9, 0, "mcgmin", 30047)
    mimic3.chart(5, 763, 50)
    rows = mimic3.rows()
    assert rows.norepinephrine.isna()[4]
    assert (rows.cardiovascular[4], rows.norepinephrine[5], rows.cardiovascular[5]) == (3, 0.2, 4)


def test_equal_volumes_from_two_outlets_are_two_readings(mimic):
    for item in (226559, 226560, 226560):
        mimic.output(24, item, 300)
    assert mimic.rows().urine[24] == 600


def test_irrigation_hides_the_urine(mimic):
    mimic.output(24, 226559, 0)
    mimic.output(20, 227488, 3000)
    mimic.output(30, 227488, 0)
    assert mimic.events("irrigation") == [(20, None)]
    assert mimic.rows().urine.isna()[24]


def test_rows_in_error_are_void_and_rows_without_a_stay_find_it(mimic3):
    mimic3.chart(1, 52, 40, error=1)
    mimic3.chart(2, 52, 60, error=0)
    mimic3.chart(3, 52, 65, icustay_id="")
    mimic3.output(3, 40055, 10, iserror=1)
    assert mimic3.events("map") == [(2, 60), (3, 65)]
    assert mimic3.events("urine") == []


def test_age_sex_and_unit(mimic):
    assert [mimic.events(code) for code in ("age", "sex", "icu_type")] == [[(0, 60)], [(0, 0)], [(0, 3)]]
    assert mimic.rows().loc[0, ["ward", "patient_id"]].tolist() == ["MICU", "1"]


def test_a_hidden_age_is_91(mimic3):
    mimic3.tables["patients"][0]["dob"] = "1850-03-01 00:00:00"
    assert mimic3.events("age") == [(0, 91)]


def test_orders_and_cultures_with_only_a_date(mimic3):
    mimic3.add("prescriptions", startdate="2150-03-02", drug_type="MAIN", drug="Vancomycin", route="IV")
    mimic3.add("microbiologyevents", chartdate="2150-03-02 00:00:00", spec_type_desc="BLOOD CULTURE")
    assert mimic3.events("antibiotic") == mimic3.events("culture") == [(16, None)]


@pytest.mark.parametrize(
    ("drug", "route", "kind", "counts"),
    [
        ("CefePIME", "IV", "MAIN", True),
        ("MetRONIDAZOLE (FLagyl)", "PO/NG", "MAIN", True),
        ("Piperacillin-Tazobactam", "IV", "BASE", False),
        ("Ciprofloxacin", "BOTH EYES", "MAIN", False),
        ("Erythromycin 0.5% Ophth Oint", "PO", "MAIN", False),
        ("Gentamicin", "TP", "MAIN", False),
        ("Tobramycin", "IH", "MAIN", False),
        ("Bleomycin", "IV", "MAIN", False),
    ],
)
def test_systemic_antibiotics_count_also_from_before_admission(mimic4, drug, route, kind, counts):
    mimic4.add("prescriptions", starttime=at(-6), drug_type=kind, drug=drug, route=route)
    assert mimic4.events("antibiotic") == [(-6, None)] * counts


@pytest.mark.parametrize(
    ("specimen", "test", "code"),
    [
        ("BLOOD CULTURE", "Blood Culture, Routine", "culture"),
        ("SWAB", "WOUND CULTURE", "culture"),
        ("MRSA SCREEN", "MRSA SCREEN", "screening_culture"),
        ("Staph aureus swab", "Staph aureus Preop PCR", "screening_culture"),
        ("SWAB", "R/O VANCOMYCIN RESISTANT ENTEROCOCCUS", "screening_culture"),
        ("CRE Screen", "Carbapenemase Resistant Enterobacteriaceae Screen", "screening_culture"),
        ("SEROLOGY/BLOOD", "RAPID PLASMA REAGIN TEST", "screening_culture"),
    ],
)
def test_screening_swabs_are_no_cultures(mimic4, specimen, test, code):
    for _ in range(2):
        mimic4.add("microbiologyevents", charttime=at(2), spec_type_desc=specimen, test_name=test)
    assert mimic4.events(code) == [(2, None)]
    assert len(mimic4.events("culture") + mimic4.events("screening_culture")) == 1


def test_sedation_is_off_until_a_sedative_opioid_or_paralytic_runs(mimic):
    assert mimic.events("sedation") == [(0, 0)]
    mimic.infusion(2, 6, 30, item=222168)
    mimic.infusion(4, 8, 50, "mcg/hour", item=221744)
    mimic.infusion(20, 20.25, "", "", item=222062)
    assert mimic.events("sedation") == [(0, 0), (2, 1), (8, 0), (20, 1), (20.25, 0)]


def test_sedation_from_before_admission_goes_on(mimic):
    mimic.infusion(-1, 6, 30, item=222168)
    assert mimic.events("sedation") == [(-1, 1), (6, 0)]


def test_support_that_sofa_ignores(mimic):
    mimic.infusion(1, 2, 2.4, "units/hour", item=222315)
    mimic.infusion(3, 4, 1, item=221749)
    mimic.procedure(5, 9, 225802)
    mimic.chart(8, 224144, 120)
    mimic.chart(20, 229270, 4.2)
    found = [mimic.events(code) for code in ("vasopressin", "phenylephrine", "rrt", "ecmo")]
    assert found == [[(start, 1), (end, 0)] for start, end in [(1, 2), (3, 4), (5, 12), (20, 24)]]


def test_a_stay_ends_at_death(mimic):
    mimic.tables["admissions"][0].update(deathtime=at(66.5), dischtime=at(66.5), hospital_expire_flag=1)
    mimic.chart(70, 220052, 25)
    last = mimic.rows().iloc[-1]
    assert (last.name, last.outcome, last.hospital_outcome) == (67, "dead", "dead")
    assert mimic.events("map") == []


def test_a_death_on_the_ward_is_no_icu_death(mimic):
    mimic.tables["admissions"][0].update(deathtime=at(100), hospital_expire_flag=1)
    assert mimic.events("discharge") == [(72, 0)]
    assert mimic.events("hospital_outcome") == [(100, 1)]


@pytest.mark.parametrize("codes", [None, frozenset({"map"})])
def test_a_stay_without_outtime_ends_with_its_charting(mimic, codes):
    mimic.tables["icustays"][0]["outtime"] = ""
    mimic.chart(9.25, 220045, 80)
    mimic.chart(9.5, 220045, 80)
    mimic.lab(50, 50912, 1, "mg/dL")
    assert mimic.events("discharge", codes=codes) == [(9.5, 0)]
    assert mimic.events("creatinine") == []
    assert len(mimic.rows()) == 11


def test_times_have_no_zone_or_daylight_saving(mimic):
    mimic.tables["icustays"][0].update(intime="2150-03-07 23:30:00", outtime="2150-03-08 04:00:00")
    rows = rows_of(mimic.read(timezone="America/New_York").events)
    assert [str(end)[:16] for end in rows.window_end] == [f"2150-03-08 0{hour}:00" for hour in range(5)]


def test_entry_times_are_read_when_asked(mimic4):
    mimic4.lab(1, 50912, 1, "mg/dL", storetime=at(3))
    mimic4.chart(2, 220052, 70, storetime=at(1.5))
    mimic4.chart(3, 220045, 70)
    assert mimic4.read().events.entered is None
    events = mimic4.read(entry_times=True).events
    late = {
        code: None if entered == NEVER else (entered - time) / HOUR
        for code, time, entered in zip(events.code, events.time, events.entered, strict=True)
    }
    assert [late[NUMBER[code]] for code in ("creatinine", "map", "heart_rate", "admit")] == [
        2,
        -0.5,
        None,
        None,
    ]


def test_a_high_flow_cannula_is_no_ventilation_but_support_for_sofa2(mimic4):
    devices = ["High flow neb", "High flow nasal cannula", "Nasal cannula", "None", "High flow nasal cannula"]
    for hour, device in enumerate(devices):
        mimic4.chart(hour, DEVICE, device)
    mimic4.chart(4, DEVICE, "Bipap mask ")
    assert mimic4.events("high_flow") == [(1, 1), (2, 0)]
    assert [support for _, support in mimic4.events("ventilation")] == [NONE] * 4 + [NONINVASIVE]


def test_the_specimen_id_of_release_1_is_told_from_the_later_haematocrit(mimic4):
    for hour, items in enumerate([{52028: "ART."}, {52028: "VEN."}, {52028: 31, 52033: "ART."}]):
        for item, value in (items | {50821: 90}).items():
            mimic4.lab(hour, item, value, specimen_id=hour + 1)
    assert mimic4.events("pao2") == [(0, 90), (2, 90)]


def test_the_further_ids_of_sofas_labs_count(mimic4):
    labs = [(52024, "creatinine"), (52546, "creatinine"), (53089, "bilirubin"), (51704, "platelets")]
    for hour, (item, code) in enumerate(labs):
        mimic4.lab(hour, item, 5)
        assert (hour, 5) in mimic4.events(code)
