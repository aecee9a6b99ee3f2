"""The vocabulary as each kind of source meets it."""

import csv
import json

import pytest

import scorer
from scorer.gateway.own_events import read_events
from tests.support.hospital_messages import adt, obx, oru, rxa

SITE = """
[codes.L]
creatinine = ["CREA"]
[drugs]
norepinephrine = ["Noradr*"]
[labels]
creatinine = ["S-Krea"]
ignore = ["Comment"]
[answers.ventilation]
invasive = ["^BIPAP$"]
[units]
"Mio/ml" = "10^9/L"
[[eicu.infusiondrug]]
code = "dopamine"
pattern = "^dopa"
words = { '{stopped}' = "off" }
"""


@pytest.fixture
def last_row(tmp_path):
    def score(*events, **options):
        with (path := tmp_path / "events.csv").open("w", newline="") as file:
            rows = [(0, "admit", "", ""), *events, (6, "heart_rate", 80, "")]
            csv.writer(file).writerow(["stay_id", "time", "code", "value", "unit"])
            csv.writer(file).writerows(("A", f"2027-01-01T{hour:02}:00Z", *rest) for hour, *rest in rows)
        return scorer.score(path, **options).iloc[-1]

    return score


@pytest.mark.parametrize(
    ("events", "column", "value"),
    [
        ([(1, "platelets", 45, "G/L")], "coagulation", 3),
        ([(1, "creatinine", 0.45, "mmol/L")], "renal", 4),
        ([(1, "creatinine", 0.3, "mmol/L")], "renal", 3),  # by the cut points in µmol/L
        ([(1, "Creatinine, serum", "2.4 H", "mg/dL")], "renal", 2),
        ([(1, "gcs", "9T", "")], "gcs", 9),
        ([(1, "gcs_eye", "4 - Spontaneous", ""), (1, "gcs_verbal", "Not orientated", "")], "gcs", 14),
        ([(1, "noradrenaline", 0.2, "mcg/kg/min")], "cardiovascular", 4),
        ([(1, "Blood pressure", "82/44 (57)", "")], "map", 57),
        ([(1, "Blood pressure", "82/44", "mmHg")], "cardiovascular", 1),
        (
            [(1, "ventilation", "PRVC/AC", ""), (2, "fio2", "80%", ""), (2, "pao2", 70, "mmHg")],
            "respiration",
            4,
        ),
        ([(6, "discharge", "Expired", "")], "outcome", "dead"),
    ],
)
def test_everyday_values_in_an_events_file(last_row, events, column, value):
    assert last_row(*events)[column] == value


def test_one_file_serves_an_events_file_and_the_gateway(last_row, start, tmp_path):
    (site := tmp_path / "site.toml").write_text(SITE)
    events = [(1, "S-Krea", 5.1, "mg/dL"), (1, "platelets", 15, "Mio/ml"), (1, "Comment", "x", "")]
    row = last_row(*events, items=site)
    assert (row["renal"], row["coagulation"]) == (4, 4)
    gateway = start(codes=site, icu=["ICU"])
    gateway.send(
        adt("A01", 0), oru(1, obx("CREA^^L", "5.1 H", "mg/dL")), rxa(1, "^Noradr.", 0.1, "ug/kg/min")
    )
    assert (gateway.values("creatinine"), gateway.values("norepinephrine")) == ([(1, 5.1)], [(1, 0.1)])


@pytest.mark.parametrize(
    ("code", "sent", "expected"),
    [
        ("20124-4", "Non-rebreather mask", {"ventilation": "none"}),
        ("20124-4", "VC-SIMV AutoFlow off", {"ventilation": "invasive"}),
        ("20124-4", "HFNC", {"ventilation": "none", "high_flow": "on"}),
        ("9267-6", "^None", {"gcs_eye": 1}),
        ("9270-0", "^Sounds", {"gcs_verbal": 2}),
        ("9270-0", "1^Doesn't speak^L", {"gcs_verbal": 1}),
        ("9268-4", "4^Normal flexion to pain^L", {"gcs_motor": 4}),
        ("85354-9", "82/44", {"sbp": 82, "dbp": 44}),
        ("76214-6", "50", {"map": 50}),
        ("3141-9", "80", {"weight": 80}),
        ("19996-8", "60", {"fio2": 60}),
        ("778-1", "15", {"platelets": 15}),
    ],
)
def test_codes_and_answers_in_hl7(gateway, code, sent, expected):
    gateway.send(adt("A01", 0), oru(1, obx(f"{code}^^LN", sent, f2="CWE")))
    assert {name: gateway.values(name) for name in expected} == {
        name: [(1, one)] for name, one in expected.items()
    }


def test_another_device_ends_high_flow(gateway):
    devices = {1: "Optiflow", 3: "Nasal cannula"}
    gateway.send(adt("A01", 0), *(oru(at, obx("20124-4^^LN", name, f2="ST")) for at, name in devices.items()))
    assert gateway.values("high_flow") == [(1, "on"), (3, "off")]


def test_a_powder_for_injection_is_an_antibiotic_unless_its_route_is_local(gateway):
    drug = "^Meropenem 1g powder for solution for injection vials"
    gateway.send(adt("A01", 0), rxa(1, drug, 1, "g"), rxa(2, drug, 1, "g", "^Nebulised", "RX2"))
    assert [one["time"][11:13] for one in gateway.events("antibiotic")] == ["01"]


def test_the_gateway_passes_everyday_events_on_in_plain_words():
    sent = [("BP", "82/44"), ("ventilation", "Mr Quixote is on BiPAP"), ("noradrenaline", "Stopped")]
    events = [
        {"stay_id": "A", "time": "2027-01-01T00:00Z", "code": code, "value": value} for code, value in sent
    ]
    outgoing, _, rejects = read_events(json.dumps(events).encode(), None)
    passed = [json.loads(message) for _, message, *_ in outgoing]
    assert rejects == []
    assert [(one["code"], one["value"]) for one in passed] == [
        ("sbp", 82),
        ("dbp", 44),
        ("ventilation", "noninvasive"),
        ("norepinephrine", 0),
    ]
