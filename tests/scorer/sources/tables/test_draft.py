"""Exports of several shapes and languages, read by their drafts as they are."""

import pandas as pd
import pytest

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.support.commands import msofa  # noqa: F401
from tests.support.exports import WARD, drafted, listed, read_by, read_drafted, write

WARD_EVENTS = [
    "V1 13 08:00 admit",
    "V1 13 08:00 age 76",
    "V1 13 08:00 sex female",
    "V1 13 08:30 creatinine 2.6",
    "V1 13 09:00 dbp 41",
    "V1 13 09:00 gcs 8",
    "V1 13 09:00 gcs_verbal intubated",
    "V1 13 09:00 sbp 80",
    "V1 13 09:00 ventilation invasive",
    "V1 13 09:30 norepinephrine 0.125",
    "V1 13 15:00 norepinephrine 0",
    "V1 15 12:00 discharge alive",
    "V1 21 06:00 hospital_outcome dead",
    "V1#2 20 01:00 admit",
    "V1#2 20 01:00 age 76",
    "V1#2 20 01:00 sex female",
    "V1#2 20 03:00 platelets 19.99998",
    "V1#2 21 06:00 discharge dead",
    "V1#2 21 06:00 hospital_outcome dead",
    "V2 16 10:00 admit",
    "V2 16 10:00 age 46",
    "V2 16 10:00 sex male",
    "V2 16 12:00 urine 40",
    "V2 17 10:00 discharge alive",
    "V2 19 15:00 hospital_outcome alive",
]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "export"


def frames(folder):
    found = {path.stem: pd.read_csv(path, dtype=str) for path in write(folder, WARD).iterdir()}
    for frame in found.values():
        for name in (name for name in frame if frame[name].str.contains("/2027 ").any()):
            frame[name] = pd.to_datetime(frame[name], format="%m/%d/%Y %H:%M")
    found["icu_moves"]["DOB"] = ["1950-02-03"] * 4 + ["1980-07-08"]
    return found


def test_the_command_drafts_a_map_that_scores_and_keeps_an_edited_one(msofa, folder, tmp_path):  # noqa: F811
    (tmp_path / "site.toml").write_text("# edited")
    said = msofa("map", write(folder, WARD), "--out", "site.toml").err
    assert "4 West" in said and (tmp_path / "site.toml.1.old").read_text() == "# edited"
    assert '# "Pain score" = ""  # 1 ×' in (tmp_path / "site.toml").read_text()
    assert listed(read_source(folder, ReadOptions(items=tmp_path / "site.toml"))) == WARD_EVENTS
    assert (
        "wrote 108 rows of 3 stays" in msofa("score", folder, "--items", "site.toml", "--out", "rows.csv").err
    )


@pytest.mark.parametrize("form", ["workbook", "parquet", "frames"])
def test_typed_tables_read_as_text_does(folder, tmp_path, form):
    tables, path = frames(folder), tmp_path / "typed"
    path.mkdir()
    if form == "workbook":
        with pd.ExcelWriter(path := path / "export.xlsx") as book:
            for name, frame in tables.items():
                frame.to_excel(book, sheet_name=name, index=False)
    else:
        tables["results"]["MRN"] = tables["results"]["MRN"].astype(int)  # which loses the zeros
        for name, frame in tables.items():
            frame.to_parquet(path / f"{name}.parquet")
    source = read_drafted(path)
    if form == "frames":
        source = read_source(tables, ReadOptions(items=tmp_path / "site.toml"))
    assert listed(source) == WARD_EVENTS
    assert source.own_ids["MRN"] == {"V1": "007", "V1#2": "007", "V2": "012"}


def test_a_german_export_with_split_times_and_rows_that_start_and_stop(folder):
    files = {
        "Aufenthalte.csv": """
            Fallnummer;PatientenID;Station;Aufnahme;Entlassung;Geschlecht;Größe (cm);Entlassart
            81;P1;ITS 1;03.02.2027 10:00;06.02.2027 10:00;w;170;verstorben
            """,
        "Labor.csv": """
            PatientenID;Datum;Uhrzeit;Analyt;Wert;Einheit
            P1;03.02.2027;11:00;Kreatinin;310;µmol/l
            P1;03.02.2027;11:00;Kreatinin im Urin;8,5;mmol/l
            P1;03.02.2027;11:00;Thrombozyten;88,5;/nl
            """,
        "Kurve.csv": """
            Fallnummer;Zeitpunkt;MAD;Temperatur;Beatmet
            81;03.02.2027 12:00;61;38,2;ja
            81;03.02.2027 13:00;;;nein
            """,
        "Perfusoren.csv": """
            Fallnummer;Zeitpunkt;Medikament;Laufrate (ml/h);Konzentration (mg/ml);Gewicht;Aktion
            81;03.02.2027 12:00;Noradrenalin;6;0,1;50;Start
            81;05.02.2027 12:00;Noradrenalin;;;;Stopp
            """,
    }
    source = read_drafted(
        write(folder, files, encoding="cp1252"), encoding="cp1252", timezone="Europe/Berlin"
    )
    assert [line.removeprefix("81 ") for line in listed(source)] == [
        *("03 09:00 admit", "03 09:00 height 170", "03 09:00 sex female"),
        *("03 10:00 creatinine 310", "03 10:00 platelets 88.5"),
        *("03 11:00 map 61", "03 11:00 norepinephrine 0.2", "03 11:00 temperature 38.2"),
        *("03 11:00 ventilation invasive", "03 12:00 ventilation none"),
        *("05 11:00 norepinephrine 0", "06 09:00 discharge", "06 09:00 hospital_outcome dead"),
    ]


def test_a_file_for_each_stay_with_offsets(folder):
    files = {f"stays/s{n}.csv": f"minutes,MAP,creatinine_umol_l\n30,6{n},\n90,,20{n}" for n in (1, 2, 3)}
    files["patients.csv"] = "id,age,icu_death\ns1,61,0\ns2,72,1\ns3,83,0\n"
    assert 'file = "stays/s*.csv"' in drafted(write(folder, files)).text
    source = read_by(folder, drafted(folder).text, origins=True, stays=frozenset({"s2"}))
    assert listed(source) == [
        *("s2 01 00:00 admit", "s2 01 00:00 age 72", "s2 01 00:30 map 62"),
        *("s2 01 01:30 creatinine 202", "s2 01 01:30 discharge dead"),
    ]
    origins = [source.origins[at] for at in source.events.column("origin").tolist()]
    assert ("stays/s2.csv, line 3", "202", "umol/l") in [
        (one.line, one.value, one.unit) for one in origins if one
    ]


def test_codes_with_a_list_of_names_and_a_log_of_moves(folder):
    files = {
        "adt.csv": """
            patient_id,event_time,event,unit
            1,2027-01-01 10:00,Admission,ED
            1,2027-01-01 12:00,Transfer,SICU
            1,2027-01-02 12:00,Discharge,SICU
            """,
        "items.csv": "item_code,item_name,fluid\n10,Creatinine,Blood\n11,Creatinine,Urine\n",
        "labs.csv": "patient_id,time,item_code,value,unit\n1,2027-01-01 13:00,10,1.5,mg/dL\n"
        "1,2027-01-01 13:00,11,20,mg/dL\n",
    }
    assert listed(read_drafted(write(folder, files))) == [
        *("1 01 12:00 admit", "1 01 13:00 creatinine 1.5", "1 02 12:00 discharge")
    ]


def test_offsets_need_their_unit_and_a_bag_gives_the_concentration(folder):
    files = {
        "patient.csv": "patientunitstayid,unittype,unitdischargeoffset,unitdischargestatus\n"
        "1,MICU,600,Expired\n",
        "pumps.csv": "patientunitstayid,offset,drug,rate_ml_h,drug_amount_mg,bag_volume_ml,weight_g\n"
        "1,60,Dopamine,6,250,50,100000\n1,120,Dopamine,0,,,\n",
    }
    source = read_by(write(folder, files), drafted(folder).text.replace('"?"', '"min"'))
    assert listed(source) == [
        *("1 01 00:00 admit", "1 01 01:00 dopamine 5", "1 01 02:00 dopamine 0", "1 01 10:00 discharge dead")
    ]


def test_ids_are_no_values_and_a_ward_has_its_own_times(folder):
    files = {
        "adt.csv": "visit,admitted,discharged,ward,time_in,time_out\n"
        "V,2027-01-01 08:00,2027-01-09 08:00,ICU,2027-01-03 08:00,2027-01-04 08:00\n",
        "labs.csv": "result_id,visit,time,test,result,unit\n17,V,2027-01-03 09:00,Creatinine,0.9,mg/dL\n",
    }
    assert listed(read_drafted(write(folder, files))) == [
        *("V 03 08:00 admit", "V 03 09:00 creatinine 0.9", "V 04 08:00 discharge")
    ]


STAYS = "stay_id,intime,outtime\nA,2027-01-03 08:00,2027-01-05 08:00\n"
LABS = "stay_id,time,panel,test,value,unit\nA,2027-01-03 09:00,CBC,Platelets,90,K/uL\n"


@pytest.mark.parametrize(
    ("rows", "doubt", "creatinines"),
    [
        (["BMP,Creatinine,1.1,"], "rejected until you give its unit", []),
        (["BMP,Creatinine,1.1,mg/dL", "Urine chemistry,Creatinine,22,mg/dL"], "", ["1.1"]),
        (
            [f"Misc,Creatinine,{value},mg/dL" for value in (30, 95, 140)],
            "most of its values cannot be that",
            [],
        ),
    ],
)
def test_a_creatinine_in_doubt_is_not_scored(folder, rows, doubt, creatinines):
    labs = LABS + "".join(f"A,2027-01-03 09:00,{row}\n" for row in rows)
    draft = drafted(write(folder, {"icustays.csv": STAYS, "labs.csv": labs}))
    assert doubt in "\n".join(draft.notes)
    assert [line.split()[-1] for line in listed(read_by(folder, draft.text), "creatinine")] == creatinines


@pytest.mark.parametrize(
    ("files", "doubt", "refusal"),
    [
        (
            {
                "icustays.csv": STAYS.replace("2027-01-0", "01/2027 ")
                .replace("01/2027 3", "03/01/2027")
                .replace("01/2027 5", "05/01/2027")
            },
            "dmy or mdy",
            "ambiguous",
        ),
        ({"labs.csv": "stay_id,offset,test,value\nA,60,Platelets,90\n"}, "give its unit", "counts in ms"),
        (
            {
                "icustays.csv": "",
                "moves.csv": "stay_id,ward,intime\nA,K3,2027-01-03 08:00\nB,K4,2027-01-03 08:00\n",
            },
            "K3, K4",
            "'K3', 'K4'",
        ),
        ({"labs.csv": LABS.replace("09:00", "09:00+02:00")}, "", "set `timezone`"),
    ],
)
def test_what_is_in_doubt_stops_the_reading(folder, files, doubt, refusal):
    files = {name: text for name, text in ({"icustays.csv": STAYS, "labs.csv": LABS} | files).items() if text}
    draft = drafted(write(folder, files))
    assert doubt in "\n".join(draft.notes)
    with pytest.raises(UnusableInput, match=refusal):
        read_by(folder, draft.text)


def test_one_wide_table_needs_no_map(folder):
    table = """
        patient_id,charttime,Age,MAP,Creatinine (mg/dL),bilirubin,norepinephrine_mcg_kg_min,mech_vent,note
        7,2027-01-03 08:00,64,66,2.1,3,0.2,1,x
        7,2027-01-03 10:00,64,71,,,0,0,y
        """
    path = write(folder, {"wide.csv": table}) / "wide.csv"
    for source in (read_source(path), read_source(pd.read_csv(path))):
        assert [line.removeprefix("7 03 ") for line in listed(source)] == [
            *(
                "08:00 admit",
                "08:00 age 64",
                "08:00 creatinine 2.1",
                "08:00 map 66",
                "08:00 norepinephrine 0.2",
            ),
            *("08:00 refused bilirubin", "08:00 ventilation invasive"),
            *("10:00 discharge", "10:00 map 71", "10:00 norepinephrine 0", "10:00 ventilation none"),
        ]
        assert "not read: note" in source.notes[0] and source.rejects[0].reason == "missing_unit"


def test_a_wide_table_may_name_its_drug_in_a_column(folder):
    write(folder, {"t.csv": "stay_id,hour,MAP,vasopressor,dose_mcg_kg_min\nA,1,55,Dopamine,7\n"})
    assert listed(read_source(folder / "t.csv"), "map", "dopamine") == [
        "A 01 01:00 dopamine 7",
        "A 01 01:00 map 55",
    ]


def test_a_stays_number_may_be_a_part_of_its_files_name(folder):
    row = "time,name,value\n2027-01-03 09:00,Dose (mcg/kg/min) Epinephrine,0.{}\n"
    files = {f"stay_{n}.csv": row.format(n) for n in (1, 2, 3)} | {"icu.csv": STAYS.replace("A,", "2,")}
    assert listed(read_drafted(write(folder, files)), "epinephrine") == ["2 03 09:00 epinephrine 0.2"]


def test_rows_that_were_scored_are_no_wide_table(folder):
    write(folder, {"rows.csv": "stay_id,hour,window_end,sofa,map,urine\nA,0,2027-01-03T08:00:00Z,1,66,900\n"})
    with pytest.raises(UnusableInput, match="has no column"):
        read_source(folder / "rows.csv")


def test_the_codes_of_an_archive(msofa, tmp_path):  # noqa: F811
    head = "MSH|^~\\&|LAB|H|||202701030900||{}|P|2.5\rPID|1||77^^^H\rPV1|1|I|{}^1||||||||||||||||V7\r"
    results = [
        ("KR^Creatinine^L", "3.1", "mg/dL"),
        ("KU^Creatinine^L", "9", "mmol/24h"),
        ("ZN^Zinc^L", "9", ""),
    ]
    messages = [
        head.format("ADT^A01|1", "MICU") + "EVN|A01|202701030800\r",
        head.format("ORU^R01|2", "MICU")
        + "OBR|1||1|X|||202701030830\r"
        + "".join(
            f"OBX|{at}|NM|{code}||{value}|{unit}|||||F\r" for at, (code, value, unit) in enumerate(results, 1)
        ),
    ]
    (tmp_path / "feed.hl7").write_text("".join(messages))
    msofa("map", "feed.hl7", "--out", "site.toml")
    assert '# "" = ["ZN"]  # Zinc' in (tmp_path / "site.toml").read_text()
    source = read_source(tmp_path / "feed.hl7", ReadOptions(items=tmp_path / "site.toml"))
    assert listed(source, "creatinine") == ["V7 03 08:30 creatinine 3.1"]
