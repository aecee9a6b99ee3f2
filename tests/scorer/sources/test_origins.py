"""Reading only some stays, with each event's origin and what was left out."""

import json

import numpy as np
import pyarrow.compute as pc
import pytest

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import read_source
from tests.scorer.events.sample import HEADER
from tests.scorer.sources.made_up import at, table_of
from windows.catalogue import NUMBER
from windows.plan import Plan


def traced(path, *stays):
    return read_source(path, ReadOptions(stays=frozenset(stays), origins=True, codes=Plan().codes))


def origins(source, code):
    """The table, line, item, value and unit behind each event of a code."""
    events = source.events
    return [tuple(source.origins[number][:5]) for number in events.origin[events.code == NUMBER[code]]]


def left_out(source):
    return {(one.origin.code, one.origin.value): one.why for one in source.left_out()}


def test_mimic_gives_each_reading_as_charted(mimic):
    mimic.chart(1, 223761, 98.6, valueuom="°F")
    mimic.chart(2, 226732, "Endotracheal tube")
    mimic.chart(3, 220052, 900)
    mimic.chart(99, 220052, 61)
    mimic.gas(4, 90)
    mimic.gas(5, 35, "VEN.")
    mimic.output(6, 226559, 120)
    mimic.infusion(7, 9, 0.1)
    mimic.infusion(7, 9, 0.9, statusdescription="Rewritten")
    source = traced(mimic.write(), "100")
    assert origins(source, "temperature") == [("chartevents", "", "223761", "98.6", "°F")]
    assert origins(source, "ventilation") == [("chartevents", "", "226732", "Endotracheal tube", "")]
    assert origins(source, "pao2") == [("labevents", "", "50821", "90", "mm Hg")]
    assert origins(source, "urine") == [("outputevents", "", "226559", "120", "ml")]
    assert origins(source, "norepinephrine") == [(mimic.INPUTS, "", "221906", "0.1", "mcg/kg/min")] * 2
    reasons = left_out(source)
    assert "outside 20 to 250" in reasons["map", "900"]
    assert "after the stay" in reasons["map", "61"]
    assert "arterial" in reasons["pao2", "35"]
    assert "rewritten" in reasons["norepinephrine", "0.9"]
    assert ("pao2", "90") not in reasons
    assert source.own_ids == {"subject_id": {"100": 1}, "hadm_id": {"100": 10}}


def test_a_chosen_stay_keeps_what_other_stays_say_of_it(mimic4):
    mimic4.add("icustays", stay_id=101, first_careunit="SICU", intime=at(80), outtime=at(90))
    mimic4.lab(70, 50912, 3.0, "mg/dL")
    mimic4.chart(2, 220052, 50)
    rows, source = table_of(mimic4.read().events), traced(mimic4.folder, "101")
    assert source.stay_ids == ["101"]
    assert source.left_out() == []
    assert table_of(source.events).equals(rows.filter(pc.field("stay_id") == "101"))


@pytest.mark.parametrize("name", ["eicu-demo", "mimic-iii-demo", "challenge-2012/set-a.zip"])
def test_chosen_stays_of_real_data_have_their_rows_and_origins(data, name):
    folder, _, inside = name.partition("/")
    whole = read_source(data(folder) / inside, ReadOptions(codes=Plan().codes))
    chosen = whole.stay_ids[5:3000:40][:12]
    source = traced(data(folder) / inside, *chosen)
    expected = table_of(whole.events.take(np.isin(whole.stay_ids, chosen)[whole.events.stay]))
    assert table_of(source.events).equals(expected)
    events = source.events.take(source.events.code == NUMBER["map"])
    found = [source.origins[number] for number in events.origin]
    assert len(found) > 100
    assert [(one.stay_id, one.time, round(float(one.value), 3)) for one in found] == [
        (events.stay_ids[stay], time, round(value, 3))
        for stay, time, value in zip(events.stay, events.time, events.value.tolist(), strict=True)
    ]


@pytest.mark.parametrize(("name", "first"), [("e.csv", 2), ("e.jsonl", 1)])
def test_an_events_file_gives_lines_and_a_readmission_can_be_chosen(tmp_path, name, first):
    rows = [
        "B,2027-01-02 05:00,creatinine,1,mg/dL",
        "A,2027-01-02 05:00,admit,,",
        "A,2027-01-02 06:00,discharge,alive,",
        "A,2027-01-09 05:00,admit,,",
        "A,2027-01-09 05:30,creatinine,177,umol/L",
        "A,2027-01-09 05:40,bilirubin,lots,mg/dL",
    ]
    objects = (dict(zip(HEADER.strip().split(","), row.split(","), strict=True)) for row in rows)
    lines = [HEADER.strip(), *rows] if name == "e.csv" else map(json.dumps, objects)
    (path := tmp_path / name).write_text("\n".join(lines) + "\n")
    source = traced(path, "A#2", "Z")
    assert source.stay_ids == ["A#2"]
    assert origins(source, "creatinine") == [(name, f"line {first + 4}", "creatinine", "177", "umol/L")]
    assert "not 'lots'" in left_out(source)["bilirubin", "lots"]
    assert "another stay" in left_out(source)["discharge", "alive"]
    assert f"{name} lacks 1 of the chosen stays, such as Z" in source.notes
    with pytest.raises(UnusableInput, match="has no stay Z"):
        traced(path, "Z")
