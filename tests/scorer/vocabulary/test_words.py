"""Names, answers and units, as hospitals write them."""

import json
import math
import random

import pytest

from scorer.errors import UnusableInput
from scorer.vocabulary.codes import CodeMap, Coding
from scorer.vocabulary.headers import label_meaning
from scorer.vocabulary.item_map import load_items
from scorer.vocabulary.site_file import parse_site_file
from scorer.vocabulary.words import Words, as_events, built_in
from tests.scorer.vocabulary.strings import STRINGS, misread, read
from windows.catalogue import CATALOGUE
from windows.units import conversion

CODES = CodeMap()


def cases(table):
    return [
        (kind, text, meaning)
        for kind, meanings in table.items()
        for meaning, texts in meanings.items()
        for text in texts.split("|")
    ]


PHRASES = {
    "drug": {
        "antibiotic": "Meropenem 1g powder for solution for injection vials"
        "|Piperacillin/beta-lactamase inhibitor"
        "|Teicoplanin 400mg|Co-amoxiclav 1.2g|co-trimoxazole|Ceftriaxone in lidocaine 1% IM|Ceftriaxon 2g"
        "|Vancomycin IV (trough goal 15-20)|NON-FORMULARY cefiderocol|Amoxicillin and enzyme inhibitor",
        "norepinephrine": "noradrenaline|Noradrénaline 8 mg/40 mL|NOR-EPI|Norepinephrine without preservative"
        "|Noradrenalin Perfusor|Norepinephrine 4mg/50ml luer lock syringe",
        "epinephrine": "Adrenaline (epinephrine) 1:1000|Suprarenin",
        "other_vasoactive": "Milrinone|Angiotensin II|GIAPREZA",
        "sedation": "Propofol with lidocaine|Sufentanil|Precedex",
        "": "Lidocaine with epinephrine|Epinephrine racemic 2.25%|Fentanyl patch|Vancomycin trough|Ephedrine"
        "|Tobramycin inhalation powder|Angiotensin II receptor blocker|Gentamicin lock|Cyclobenzaprine"
        "|Epirubicin",
    },
    "ventilation": {
        "invasive": "VC-SIMV AutoFlow off|SIMV, PS off|CPAP/PSV ATC off|PC-AC (no trigger)|BIPAP via ETT"
        "|AutoFlow off, VC-AC|SIMV no PS|Not on NIV, intubated",
        "noninvasive": "Non-invasive|NIV PS|PSV by mask|Extubated to BiPAP|CPAP|nicht-invasiv"
        "|BiPAP 12/5, not intubated",
        "high_flow": "HFNC|High-flow nasal cannula|Refused BiPAP, on HFNC|Off BiPAP on Optiflow"
        "|HFNC, BiPAP standby",
        "none": "Non-rebreather mask|Venturi mask|Face mask|off|Standby (PC-AC)|Ventilator off"
        "|Room air, not intubated"
        "|Pt refused BiPAP - nasal cannula|Trach collar",
        "": "Pt refused BiPAP|AutoFlow off|PS off|Not extubated|BiPAP refused|NIV not tolerated"
        "|Nasal cannula, BiPAP at night|Tracheostomy",
    },
    "gcs_eye": {
        "1": "None|Does not open eyes spontaneously or to pain|No response to pain|No eye opening|E1",
        "2": "To pressure|Opens to pain, not to voice|2-->(E2) to pain",
        "3": "To sound|Eye opening to verbal command",
        "4": "4 - Spontaneous|Spontaneous (4)|4=spontan",
        "": "Not spontaneous|Closed by swelling|NT|to pain or voice",
    },
    "gcs_verbal": {
        "1": "None|Doesn't speak|No verbal response",
        "2": "Sounds|Incomprehensible sounds|Sounds, no words",
        "3": "Words|Inappropriate words",
        "4": "Not orientated|Disorientated|Confused, not intubated|4 - Not oriented|Not oriented to place"
        "|Oriented x2",
        "5": "Orientated|Oriented, not confused|5 - oriented, trach",
        "intubated": "T|1T|No Response-ETT|Unable to speak due to ETT|1 - Intubated",
        "": "Not testable|Aphasic",
    },
    "gcs_motor": {
        "2": "Extension",
        "3": "Abnormal flexion|Flexion to pain|Abnormal flexion to pain",
        "4": "Normal flexion to pain|Withdraws, does not localise",
        "6": "Obeys commands",
        "": "Does not obey commands|Flexion|Not localising",
    },
    "gcs": {"9T": "9T|9 T|9t|E3 VT M5", "3T": "2T|3T", "7": "7/15|GCS 7", "15": "E4V5M6", "": "sedated"},
    "creatinine": {"2.4": "2.4 H|2.4H|2,4 (H)|2.4*|2.4 HH", "": "2.4 umol/L|2.4 - 3|see note|2.4 haemolysed"},
    "platelets": {"45": "45 L|45 LL", "": "45.000 L|clumped"},
    "urine": {"150": "150 mL", "": "1.5 L"},
    "fio2": {"40": "40%|40 %", "": "2 L|4L NC"},
    "sbp": {"82/44": "82/44|82 / 44 mmHg", "82/44/57": "82/44 (57)", "": "3/14|82/44/57/2"},
    "norepinephrine": {
        "0": "Stopped|OFF|D/C'd|Paused",
        "unknown": "Restarted|Bag stopped/new bag started",
        "": "Not stopped",
    },
    "sedation": {"off": "Stopped|Held", "running": "Infusing"},
    "discharge": {
        "dead": "Expired|Expired at home|Funeral home|Died not in hospital|Verstorben",
        "alive": "Home",
        "": "EX|Not deceased|Unknown",
    },
    "route": {
        "local": "TD|Transdermal patch|Both eyes",
        "push": "IV push|IVP",
        "systemic": "IV in NS|NG|Nasogastric",
    },
    "label": {
        "creatinine": "CREATININE, SERUM|Creatinine (umol/L)",
        "map": "R MAP A-LINE",
        "sbp": "BLOOD PRESSURE",
        "gcs": "R GLASGOW COMA SCALE SCORE",
        "norepinephrine": "Noradrenaline",
        "": "Creatinine, urine|Creatinine clearance|Bilirubin, direct|Mean pressure|PA mean|Urine blood"
        "|Urine count"
        "|Platelet volume|Pressure|Propofol|Blood",
    },
}


def test_phrases_and_everyday_values():
    assert [(*case, found) for case in cases(PHRASES) if (found := read(CODES, *case[:2])) != case[2]] == []


def test_the_real_strings_are_read_rightly():
    assert len(STRINGS) > 2000
    # As a mode it is a ventilator's, but it could as well mean that the patient breathes unaided.
    assert [(row["text"], row["read"]) for row in misread()] == [("Spontaneous", "")]


@pytest.mark.parametrize(
    ("code", "texts", "value"),
    [
        ("gcs_motor", ["4", "Flexion to pain"], 4),
        ("gcs_eye", ["1", "Opens spontaneously"], 1),
        ("gcs_eye", ["398", "Spontaneous"], 4),
        ("gcs_verbal", ["LA6560-2", "Verwirrtheit"], 4),
        ("gcs_verbal", ["1", "Intubated"], "intubated"),
    ],
)
def test_a_number_holds_over_its_label(code, texts, value):
    assert CODES.words.value(code, texts) == value


@pytest.mark.parametrize(
    ("code", "units", "factor", "own"),
    [
        (
            "platelets",
            "G/L|Gpt/l|giga/L|10⁹/L|x10E9/L|×10^9/l|10*9.L-1|/nl|Tsd/µl|1000/µL|10³/mm³|10^6/mL",
            1,
            False,
        ),
        ("platelets", "/mm3|cells/µL|/cumm", 0.001, False),
        ("creatinine", "µmol/l|micromol/L|umol.L-1|mikromol/l|micromoles per litre|mcmol/L", 1, True),
        ("creatinine", "mmol/L", 1000, True),
        ("bilirubin", "mg%|mg/100ml|mg.dL-1", 1, False),
        ("sodium", "mval/l|mEq/L", 1, False),
        ("alt", "µkat/L", 60, False),
        ("alt", "UI/L|IE/l|U/l", 1, False),
        ("norepinephrine", "mcgkgmin|µg/kg/min|ug.kg-1.min-1|microgram/kg/minute", 1, False),
    ],
)
def test_the_spellings_of_units(code, units, factor, own):
    assert {unit: conversion(code, unit) for unit in units.split("|")} == dict.fromkeys(
        units.split("|"), (factor, 0, own)
    )


def test_a_database_reads_a_device_as_a_message_does():
    devices = [row["text"] for row in STRINGS if row["kind"] == "ventilation"]
    for source, table, item in (
        ("mimic", "chartevents", 226732),
        ("eicu", "respiratorycharting", "O2 Device"),
    ):
        items = load_items(source)[table]
        (entry,) = (one for one in items.entries if item in one.items)
        assert [entry.meaning(text, items.words) for text in devices] == [
            CODES.words.value("ventilation", [text]) or "ignore" for text in devices
        ]


@pytest.mark.parametrize(
    ("system", "code", "meaning"),
    [
        ("mimic-chartevents-d-items", "220052", ("map", "", False)),
        ("mimic-d-labitems", "50821", ("pao2", "", True)),
        ("mimic-d-items", "225792", ("ventilation", "tube", False)),
    ],
)
def test_mimic_on_fhir_has_the_databases_items(system, code, meaning):
    assert (
        CODES.meaning([Coding(f"http://mimic.mit.edu/fhir/mimic/CodeSystem/{system}", code)])[:3] == meaning
    )


def test_a_sites_words_come_first():
    words = Words(
        {
            "answers": {"gcs_eye": {"4": ["1", "offen"]}, "ventilation": {"invasive": ["BIPAP"]}},
            "routes": {"systemic": ["PR"]},
            "labels": {"creatinine": ["S-Krea"]},
        }
    )
    assert (words.value("gcs_eye", ["1"]), words.value("gcs_eye", ["2", "halb offen"])) == (4, 2)
    assert (words.value("ventilation", ["BiPAP"]), words.value("ventilation", ["no BiPAP"])) == (
        "invasive",
        None,
    )
    assert (words.route("PR"), words.label("s krea").code) == ("systemic", "creatinine")


PIECES = [*" ,-/()^$*.<\\\n\0", *"4٣²½TßİH", "no ", "off", "bipap", "pain", "stopped", "82", "1e999", "/kg"]


def damaged(chance, text):
    at = chance.randint(0, len(text))
    return (
        text[:at] + "".join(chance.choices(PIECES, k=chance.randrange(7))) + text[at + chance.randrange(4) :]
    )


def assert_usable(words, code, text):
    """Each question has an answer, and a value is one that its code can have."""
    for meaning in filter(None, (words.drug(text), label_meaning(words, text))):
        assert meaning.code in (*CATALOGUE, "ignore"), text
    assert words.route(text) in (None, "systemic", "push", "local"), text
    assert words.action(text) in (None, "stopped", "push"), text
    for part, value in as_events(code, words.value(code, [text])):
        if isinstance(value, str):
            assert value in (*CATALOGUE[part].words, "unknown"), text
        else:
            assert value is None or not math.isnan(value), text


def test_any_text_gives_a_value_that_the_code_can_have():
    chance = random.Random(1)
    codes = ["ventilation", "gcs", "gcs_eye", "gcs_verbal", "sbp", "dopamine", "sedation", "fio2"]
    for _ in range(2000):
        text = damaged(chance, chance.choice(["", chance.choice(STRINGS)["text"]]))
        assert_usable(CODES.words, chance.choice(codes), text)


def test_a_sites_damaged_words_are_refused_or_usable():
    chance, ours, refused = random.Random(1), built_in("words.toml"), 0
    sections = {name: lists for name, lists in ours.items() if name != "answers"}
    sections |= {f"answers.{code}": lists for code, lists in ours["answers"].items()}
    for _ in range(300):
        section, lists = chance.choice(list(sections.items()))
        key = chance.choice(list(lists))
        phrase = damaged(chance, chance.choice(lists[key]))
        entry = [chance.choice([key, damaged(chance, key)]), [phrase]]
        text = "[{}]\n{} = {}".format(section, *(json.dumps(one, ensure_ascii=False) for one in entry))
        try:
            words = parse_site_file(text, "site.toml").words()
        except UnusableInput:
            refused += 1
        else:
            assert_usable(words, section.partition(".")[2] or "sedation", phrase)
    assert 50 < refused < 250


@pytest.mark.parametrize("pattern", ["(", "a{99999999999}", "(" * 500 + ")" * 500], ids=len)
@pytest.mark.parametrize(
    "entry",
    [
        "[[mimic.chartevents]]\ncode = 'map'\npattern",
        "[tables.a]\nfile = 'a'\nstay = 's'\nadmit = 't'\nsplit.x",
    ],
)
def test_a_pattern_that_cannot_be_compiled_is_named(entry, pattern):
    with pytest.raises(UnusableInput, match="no regular expression"):
        parse_site_file(f"{entry} = '{pattern}'", "site.toml")
