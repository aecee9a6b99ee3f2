import random
import zipfile

import pandas as pd
import pytest

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.scorer.sources.made_up import rows_of
from windows.catalogue import NUMBER
from windows.plan import Plan

RECORD = """Time,Parameter,Value
00:00,RecordID,1
00:00,Age,54
00:00,Gender,-1
00:00,Weight,-1
00:30,FiO2,0.5
00:30,MechVent,1
00:40,PaO2,60
01:00,,7
24:00,Urine,100
24:00,Urine,100
48:00,NIMAP,55
"""
OUTCOMES = "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n1,6,1,5,-1,0\n2,20,9,3,2,1\n"


@pytest.fixture
def folder(tmp_path):
    """Record 1 in set a, unpacked and zipped, and record 2 in a zipped set b."""
    (tmp_path / "set-a").mkdir()
    (tmp_path / "set-a" / "1.txt").write_text(RECORD)
    for letter, number in [("a", 1), ("b", 2)]:
        (tmp_path / f"Outcomes-{letter}.txt").write_text(OUTCOMES)
        with zipfile.ZipFile(tmp_path / f"set-{letter}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"set-{letter}/{number}.txt", RECORD.replace("\n", "\r\n").rstrip())
    return tmp_path


def test_a_record_is_a_stay_of_hours_0_to_48(folder):
    source = read_source(folder / "set-b.zip")
    rows = rows_of(source.events)
    assert rows.hour.tolist() == list(range(49))
    assert (rows.pf_ratio[1], rows.respiration[1], rows.urine[24], rows["map"][48]) == (120, 3, 200, 55)
    assert rows.outcome.isna().all()
    assert (rows.discharged[48], rows.hospital_outcome[48]) == (True, "dead")
    assert {"dopamine", "antibiotic", "sedation"} <= set(rows.unrecorded[0])
    assert not {"gcs", "gcs_eye", "ventilation", "hospital_outcome"} & set(rows.unrecorded[0])
    assert source.rejects == []
    assert NUMBER["weight"] not in source.events.code


@pytest.mark.parametrize(
    ("name", "stays"), [(".", ["1", "2"]), ("set-a", ["1"]), ("set-a.zip", ["1"]), ("set-b", ["2"])]
)
def test_the_folder_or_one_set_can_be_named(folder, name, stays):
    events = read_source(folder / name).events
    assert events.stay_ids == stays
    assert (events.code == NUMBER["hospital_outcome"]).sum() == len(stays)
    assert (events.code == NUMBER["pao2"]).sum() == len(stays)


def test_an_unknown_parameter_is_named(folder):
    assert read_source(folder / "set-a").notes[0].startswith("Challenge 2012 set a never yields")
    (folder / "set-a" / "1.txt").write_text(RECORD + "48:00,Pulse,80\n")
    assert read_source(folder / "set-a").notes[0] == "the parameter 'Pulse' is not read"


def test_a_set_without_outcomes_says_so(folder):
    (folder / "Outcomes-b.txt").unlink()
    source = read_source(folder / "set-b.zip")
    assert "Outcomes" in source.notes[0]
    assert "hospital_outcome" in rows_of(source.events).unrecorded[0]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("set-b.zip", "PK", r"set-b\.zip is truncated"),
        ("set-a/1.txt", RECORD + "48:00,H", r"record 1\.txt is truncated"),
        ("set-a/1.txt", "", r"record 1\.txt needs the header"),
        ("Outcomes-a.txt", "RecordID,SOFA\n1,1\n", "no column In-hospital_death"),
    ],
)
def test_damage_is_named(folder, file, content, message):
    (folder / "set-a.zip").unlink()
    (folder / file).write_text(content)
    with pytest.raises(UnusableInput, match=message):
        read_source(folder)


def test_damaged_bytes_give_a_result_or_one_line(folder):
    rng, refused = random.Random(2), 0
    for _ in range(150):
        file = folder / rng.choice(["set-a/1.txt", "set-b.zip", "Outcomes-a.txt"])
        whole = file.read_bytes()
        spot = rng.randrange(len(whole))
        file.write_bytes(whole[:spot] + bytes([rng.choice(b'",\n\x00\xff-9:')]) + whole[spot + 1 :])
        try:
            assert len(read_source(folder).events)
        except UnusableInput as error:
            refused += 1
            assert "\n" not in str(error)
        file.write_bytes(whole)
    assert 10 < refused < 140


def test_the_published_sets(data):
    events = read_source(data("challenge-2012"), ReadOptions(codes=Plan().codes)).events
    deaths = events.value[events.code == NUMBER["hospital_outcome"]]
    assert (len(events.stay_ids), len(deaths), deaths.sum()) == (8000, 8000, 1122)
    whole = read_source(data("challenge-2012") / "set-a.zip").events
    first = [rows_of(each.take(each.stay < 200)) for each in (events, whole)]
    pd.testing.assert_frame_equal(*first, check_categorical=False)
