"""The census and the site's code map."""

import re
import tomllib
from hashlib import sha256
from importlib.resources import files

import pytest

from scorer.errors import UnusableInput
from scorer.gateway.census import read_census
from scorer.interop.resends import Sending
from scorer.io.options import ReadOptions
from scorer.vocabulary.codes import CodeMap, Coding
from tests.support.hospital_messages import MRN, START, adt, creatinine, monitor, obx, oru, pump, rxa
from windows.arrays import HOUR
from windows.catalogue import CATALOGUE

HEADER = "patient_id,ward,room,bed,admitted,age,sex,weight\n"


def census(folder, text, timezone=None):
    (folder / "census.csv").write_text(text)
    now = int(START.timestamp() * 1000) + 10 * HOUR
    options = ReadOptions(timezone=timezone or "UTC")
    return read_census(folder / "census.csv", CodeMap(None, ["ICU"]), options, bool(timezone), now)


def load(gateway, rows):
    for row in rows:
        gateway.run(gateway.context.dispatcher.submit(Sending(repr(row.messages)), row))


def test_a_census_row_keeps_the_repr_by_which_state_files_of_format_1_know_it(tmp_path):
    (row,) = census(tmp_path, f"{HEADER}7,ICU,1,A,2027-01-01T00:00Z,65,M,80")
    assert sha256(repr(row.messages).encode()).hexdigest()[:16] == "7120ade45e1cce35"


def test_a_census_opens_stays_that_the_feed_goes_on_with(gateway, tmp_path):
    rows = census(
        tmp_path, f"{HEADER}{MRN},ICU,1,A,2026-12-30 01:00,65,M,80\n007,ICU,2.0,,2027-01-01 02:00,,,", "CET"
    )
    gateway.send(creatinine(2, 3))
    load(gateway, rows)
    assert (gateway.values("age"), gateway.values("weight")) == ([(-48, 65)], [(-48, 80)])
    gateway.send(monitor(3, 70, patient="", bed="ICU^2"), monitor(4, 80, patient="007"))
    gateway.send(adt("A03", 4, "CLINIC", visit="OTHER"), adt("A02", 5, "WARD", f6="ICU^1^A"))
    load(gateway, rows)
    assert gateway.stays() == [(-48, 5, "alive"), (1,)]
    assert (gateway.stays("creatinine"), gateway.stays("map")) == ([[3], []], [[], [70, 80]])


def test_a_census_gives_way_to_the_feed(gateway, tmp_path):
    gateway.send(adt("A01", 0))
    load(gateway, census(tmp_path, f"{HEADER}{MRN},ICU,7,A,2027-01-01T01:00Z,30,,"))
    assert (gateway.stays(), gateway.values("age"), gateway.events("transfer")) == ([(0,)], [(0, 65)], [])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,ICU,,,2027-01-01 01:00,,,", "--timezone"),
        ("1,ICU,,,soon,,,", "line 2: admitted"),
        ("1,ICU,,,,,,", "line 2: admitted"),
        ("1,ICU,,,2028-01-01T01:00Z,,,", "line 2: admitted"),
        (",ICU,,,2027-01-01T01:00Z,,,", "patient_id is empty"),
        ("1,WARD,,,2027-01-01T01:00Z,,,", "--icu-locations"),
        ("1,ICU,,,2027-01-01T01:00Z,old,,", "age must be"),
        (
            "1,ICU,,,2027-01-01T01:00Z,,,\n1,ICU,,,2027-01-01T02:00Z,,,",
            "line 3: the same patient as in line 2",
        ),
    ],
)
def test_an_unusable_census(tmp_path, rows, cause):
    with pytest.raises(UnusableInput, match=cause):
        census(tmp_path, HEADER + rows)


def test_a_site_extends_and_overrules_the_map(start, tmp_path):
    (tmp_path / "site.toml").write_text(
        """icu_locations = ["3 West/1-*"]
        death_dispositions = ["TOT"]
        [codes.99LAB]
        creatinine = ["KREA"]
        [codes.any]
        ventilation = [4711]
        [codes.LN]
        ignore = ["8478-0"]
        [drugs]
        norepinephrine = ["Arterenol"]
        antibiotic = ["Tazobac"]
        [answers.ventilation]
        invasive = ["BIPAP"]
        [units]
        "umol.l-1" = "umol/L"
        """,
        "utf-8-sig",
    )
    gateway = start(codes=tmp_path / "site.toml", icu=())
    lab = oru(1, obx("krea^^99LAB", 200, "umol.l-1"), obx("8478-0^^LN", 50), obx("4711^^X", "BIPAP", f2="ST"))
    gateway.send(
        adt("A01", -1, "3 WEST^2^A"), adt("A02", 0, "3 WEST^1^A"), lab, pump(1, "ARTERENOL 5mg", 0.1)
    )
    gateway.send(rxa(1, "^Tazobac", 4, "g"), adt("A03", 3, f36="TOT"))
    assert gateway.stays() == [(0, 3, "dead")]
    assert {
        one["code"]: one.get("value") for one in gateway.events() if one["time"].endswith("01:00:00Z")
    } == {
        "creatinine": 200,
        "ventilation": "invasive",
        "norepinephrine": 0.1,
        "antibiotic": None,
    }
    assert gateway.request("GET", "/unmapped")[1] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[codes.L]\ncreatinin = ['X']", "'creatinin' is not a code"),
        ("[codes.L]\nadmit = ['X']", "'admit' is not a code"),
        ("[codes.L]\n'ventilation maybe' = ['X']", "no value 'maybe'"),
        ("[codes.L]\ncreatinine = 'X'", "codes.L.creatinine"),
        ("[answers.gcs_eye]\nopen = ['X']", "'open' is not a value"),
        ("[code.L]", "code: Extra"),
        ("[codes", "site.toml"),
    ],
)
def test_an_unusable_code_map(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(UnusableInput, match=cause):
        CodeMap(tmp_path / "site.toml")


def test_the_gateway_reads_the_sites_file_that_the_other_services_are_given(msofa, tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text("[codes.L]\ncreatinin = ['X']")
    monkeypatch.setenv("MSOFA_SITE", "site.toml")
    assert "'creatinin' is not a code" in msofa("gateway", "--broker", "localhost:1", status=2).err


def test_every_loinc_code_has_the_right_check_digit():
    codes = re.findall(r'"(\d+)-(\d)"', (files("scorer.vocabulary") / "codes.toml").read_text())
    assert len(codes) > 80
    for number, check in codes:
        doubled = (int(digit) * (2 - at % 2) for at, digit in enumerate(reversed(number)))
        assert -sum(sum(divmod(term, 10)) for term in doubled) % 10 == int(check), number


def test_the_catalogues_measurements_have_codes():
    built_in = tomllib.loads((files("scorer.vocabulary") / "codes.toml").read_text())
    mapped = {key.split()[0] for codes in built_in["codes"].values() for key in codes}
    assert {name for name, one in CATALOGUE.items() if one.kind in ("measurement", "drug")} - mapped == {
        "pupils",
        "aa_gradient",
    }


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Nor-Epinephrine 4mg", "norepinephrine"),
        ("EPINEPHrine", "epinephrine"),
        ("Racepinephrine", None),
        ("Ephedrine", None),
        ("Phenylephrine nasal", "ignore"),
        ("Piperacillin/Tazobactam", "antibiotic"),
        ("Penicillamine", None),
    ],
)
def test_drug_names(name, code):
    meaning = CodeMap().drug([Coding("", "", name)])
    assert (meaning and meaning.code) == code
