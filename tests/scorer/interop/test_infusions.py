"""Each way in which HL7 and FHIR end an infusion, and each dose that is no rate."""

import pytest

from scorer.interop.infusions import merge_infusions
from scorer.interop.messages import Reading
from tests.support.hospital_messages import (
    adt,
    concept,
    encounter,
    infusion,
    iso,
    message,
    obx,
    oru,
    pid,
    pump,
    resource,
    rxa,
    segment,
    stamp,
)

DRUG = "40800^NOREPINEPHRINE 8 MG/250 ML INFUSION^ERX"


@pytest.fixture
def running(gateway):
    gateway.send(adt("A01", 0), rxa(1, DRUG, 0.2, "mcg/kg/min"))
    return gateway


def test_a_pump_that_falls_silent_is_no_recovery(gateway):
    gateway.send(adt("A01", 0), pump(1, "Norepinephrine", 0.3), oru(52, obx("8478-0", 80, "mm[Hg]")))
    row = gateway.rows().iloc[-1]
    assert (row.norepinephrine, bool(row.lapsed), row.norepinephrine_held) == (0, True, 0.3)


@pytest.mark.parametrize(
    ("amount", "unit", "fields"),
    [
        ("", "", {"f9": "Stopped"}),
        ("", "mcg/kg/min", {"f9": "^Paused"}),
        ("0.2", "mcg/kg/min", {"f9": "8^Stopped^L"}),
        ("", "", {"f20": "NA", "f18": "^Held"}),
        ("0", "mL", {"f20": "NA", "f9": "Infusion stopped"}),
        ("", "", {"f20": "Stopped"}),
        ("OFF", "", {}),
    ],
)
def test_an_administration_that_is_marked_stopped(running, amount, unit, fields):
    running.send(rxa(5, DRUG, amount, unit, **fields))
    assert running.values("norepinephrine") == [(1, 0.2), (5, 0)]


@pytest.mark.parametrize("note", ["Hold if MAP is over 65", "Not stopped", "May bolus from bag", "Restarted"])
def test_a_note_beside_a_rate_changes_nothing(running, note):
    running.send(rxa(5, DRUG, 0.3, "mcg/kg/min", f9=note))
    assert running.values("norepinephrine") == [(1, 0.2), (5, 0.3)]


def ending(hours, number="RX1", *more, kind="ORM^O01", **fields):
    control = segment("ORC", **{"f1": "DC", "f2": number, "f9": stamp(hours)} | fields)
    return message(kind, 9, pid(), control, *more)


@pytest.mark.parametrize(
    "end",
    [
        ending(5),
        ending(5, "RX1", f"RXO|{DRUG}"),
        ending(5, "", f"RXO|{DRUG}"),
        ending(5, "RX1", f"RXE||{DRUG}", kind="RDE^O11", f1="OD", f3="PHARMACY7"),
        ending(5, kind="OMP^O09", f1="HD"),
        ending(5, f1="SC", f5="CM"),
        ending(8, f15=stamp(5)),
        ending(5, "RX1", segment("TQ1", f7=stamp(0.5)), f15=stamp(0.5)),
    ],
    ids=range(8),
)
def test_an_order_that_ends_stops_its_infusion(running, end):
    running.restart()
    running.send(end)
    assert running.values("norepinephrine") == [(1, 0.2), (5, 0)]


def test_the_end_of_one_order_leaves_the_next_running_in_any_order_of_arrival(running):
    running.send(
        ending(5, "RX1", f"RXO|{DRUG}"), ending(7, "RX2", f"RXO|{DRUG}"), ending(6, "PUSH", f"RXO|{DRUG}")
    )
    running.send(rxa(4, DRUG, 0.4, "mcg/kg/min", order="RX2"), ending(4.5, "RX2", f1="XO"))
    assert running.values("norepinephrine") == [(1, 0.2), (4, 0.4), (7, 0)]


def test_a_push_or_a_patch_is_no_rate(running):
    running.send(
        rxa(2, DRUG, 0.1, "mg", route="IV|||IVP", f4=stamp(2.1)),
        rxa(3, DRUG, 999, "mL/h", f9="Bolus from Bag"),
        rxa(2, "^Fentanyl", 25, "mcg/h", route="TD"),
        rxa(3, "^fentaNYL 25 mcg/hr patch", 1, "patch", route="", f4=stamp(75)),
        oru(2, obx("3992^^RXNORM", 1, "mg")),
    )
    assert [running.values(code) for code in ("norepinephrine", "sedation", "epinephrine")] == [
        [(1, 0.2)],
        [],
        [],
    ]


def test_a_mixture_is_known_by_its_components(running):
    order = "ORC|RE|RX2", "RXR|IV", "RXC|B|^Dextrose 5%", "RXC|A|^Dobutamine"
    given = segment("RXA", f3=stamp(2), f5="77^Dextrose 5%", f6=5, f7="mcg/kg/min")
    running.send(message("RAS^O17", 2, pid(), *order, given))
    assert running.values("dobutamine") == [(2, 5)]


def pump_event(hours, flow, source="primary", delivery="delivering", dose=None):
    """As in IHE's profile, where a term without a number has the code 0."""
    state = "infusing" if flow else "not-infusing"
    items = [
        ("184519^MDC_PUMP_INFUSING_STATUS", "1.1.1.1", f"^pump-status-{state}", ""),
        ("0^MDC_FLOW_FLUID_PUMP_CURRENT", "1.1.1.2", flow, "265266^^MDC"),
        ("0^MDC_DEV_PUMP_ACTIVE_SOURCES", "1.1.1.3", f"^pump-source-info-{source}", ""),
        ("184514^MDC_DRUG_NAME_LABEL", "1.1.2.1", "Norepinephrine", ""),
        ("157760^MDC_CONC_DRUG", "1.1.2.2", 0.04, "264306^^MDC"),
        ("0^MDC_DEV_PUMP_CURRENT_DELIVERY_STATUS", "1.1.2.3", f"^pump-delivery-status-{delivery}", ""),
        *([("157924^MDC_RATE_DOSE", "1.1.2.4", dose, "265619^^MDC")] if dose else []),
    ]
    observations = [
        obx(f"{name}^MDC", value, unit, "R", f4=path, f18="P1") for name, path, value, unit in items
    ]
    return oru(hours, *observations, kind="ORU^R42")


@pytest.mark.parametrize("source", ["clinician", "loading", "pca"])
def test_a_pumps_bolus_is_no_rate_and_a_transition_is_no_stop(gateway, source):
    gateway.send(adt("A01", 0), pump_event(1, 6, dose=0.05), pump_event(1.2, 0, delivery="transitioning"))
    gateway.send(pump_event(1.21, 300, source), pump_event(1.22, 300, source, dose=2.5))
    gateway.send(pump_event(1.23, 6, dose=0.05), pump_event(4, 0, source, "not-delivering"))
    assert gateway.values("norepinephrine") == [(1, 0.05), (4, 0)]


def quantity(value, unit):
    return {"value": value, "code": unit}


def at_an_instant(hours, dosage, **fields):
    given = infusion(hours, hours, 0, f"m{hours}", effectiveDateTime=iso(hours), dosage=dosage, **fields)
    del given["effectivePeriod"]
    return given


RATE = {"rateQuantity": quantity(0.2, "ug/kg/min")}
OVER = [
    {"url": "https://x.example/StructureDefinition/infuse-over-time", "valueQuantity": quantity(120, "min")}
]


@pytest.mark.parametrize(
    ("given", "end"),
    [
        (at_an_instant(1, RATE | {"dose": quantity(2, "mg")}, extension=OVER), 3),
        (at_an_instant(1, {"rateQuantity": quantity(10, "ug/min"), "dose": quantity(1.8, "mg")}), 4),
        (at_an_instant(1, {"rateQuantity": quantity(10, "mL/h"), "dose": quantity(50, "mL")}), 6),
        (at_an_instant(1, RATE), 2),
        (infusion(1, 1, 0.2), 2),
    ],
    ids=range(5),
)
def test_a_completed_administration_ends(gateway, given, end):
    gateway.send(encounter(0, None, ("ICU",)), given)
    assert [one["until"] for one in gateway.events("norepinephrine")] == [iso(end)]


@pytest.mark.parametrize(
    "stop",
    [
        at_an_instant(5, {"dose": quantity(0, "mg")}),
        at_an_instant(5, {"text": "Stopped"}),
        at_an_instant(5, {}, status="on-hold"),
        at_an_instant(5, {}, statusReason=[{"text": "Paused"}]),
        infusion(5, 5, 0.2, "m2", status="stopped"),
    ],
    ids=range(5),
)
def test_an_administration_that_stops_an_open_one(gateway, stop):
    gateway.send(encounter(0, None, ("ICU",)), infusion(1, None, 0.2), stop)
    assert gateway.values("norepinephrine") == [(1, 0.2), (5, 0)]


def test_a_push_or_a_patch_in_fhir(gateway):
    push = {"dose": quantity(1, "mg"), "method": {"text": "IV Push"}}
    patch = {"rateQuantity": quantity(25, "ug/h"), "route": concept("45890007", "x", "Transdermal route")}
    gateway.send(encounter(0, None, ("ICU",)), infusion(1, 1.2, 0, dosage=push))
    gateway.send(infusion(1, 73, 0, "m2", medicationCodeableConcept={"text": "Fentanyl"}, dosage=patch))
    assert gateway.events("norepinephrine", "sedation") == []


@pytest.mark.parametrize(
    ("dose", "expected"),
    [(quantity(0.3, "ug/kg/min"), (0.3, "ug/kg/min")), (quantity(1200, "ug"), (10, "ug/min"))],
)
def test_a_dose_holds_over_a_flow_and_a_mixture_is_known_by_its_ingredients(gateway, dose, expected):
    parts = [{"itemCodeableConcept": {"text": "Glucose 5%"}}, {"itemReference": {"display": "Noradrenaline"}}]
    given = infusion(1, 3, 0, dosage={"dose": dose, "rateQuantity": quantity(22.5, "mL/h")})
    del given["medicationCodeableConcept"]
    gateway.send(encounter(0, None, ("ICU",)), {"resourceType": "Medication", "id": "m", "ingredient": parts})
    gateway.send(given | {"medicationReference": {"reference": "Medication/m"}})
    assert [(one["value"], one["unit"]) for one in gateway.events("norepinephrine")] == [expected]


def test_a_stopped_request_ends_its_own_administrations(gateway):
    def request(name, hours):
        return resource("MedicationRequest", name, "stopped", meta={"lastUpdated": iso(hours)})

    given = infusion(1, None, 0.2, request={"reference": "MedicationRequest/drip"})
    gateway.send(encounter(0, None, ("ICU",)), given, request("other", 3), request("drip", 5))
    assert gateway.values("norepinephrine") == [(1, 0.2), (5, 0)]


def test_a_sedative_that_nobody_stops_is_not_renewed_by_another(gateway):
    steps = [(1, "Propofol", 20), (20, "Fentanyl", 50), (30, "Fentanyl", 0)]
    gateway.send(adt("A01", 0), *(rxa(hour, f"^{drug}", rate, "mg/h") for hour, drug, rate in steps))
    assert gateway.values("sedation")[-1] == (30, "off")


def test_a_reading_that_was_replaced_does_not_outlast_the_one_after_it():
    mode = Reading("ventilation", 0, "invasive", "")._replace(until=1400, lapses=True)
    ended = mode._replace(time=100, until=300, lapses=False)
    assert [reading.until for reading in merge_infusions([mode, ended])] == [300, 300]
