import math
import random

import pytest

from tests.windows.building import checked, event
from windows.catalogue import BY_NUMBER, CATALOGUE, UNKNOWN_DOSE


@pytest.mark.parametrize(
    ("code", "value", "unit", "expected"),
    [
        ("PaO2", 10, "kPa", 75.0061683),
        ("pao2", ">500", "mm Hg", 500.0005),
        ("bilirubin", "<0.2", "MG/DL", 0.1999998),
        ("fio2", 0.21, "", 21),
        ("fio2", 1, "%", 100),
        ("fio2", 0.4, "{fraction}", 40),
        *(
            ("platelets", 90, unit, 90)
            for unit in ("K/uL", "10*3/uL", "x10^9/L", "10*9/L", "10³/µL", "K/mcL", "x10(3)/mcL", "")
        ),
        ("platelets", 90_000, "/mm3", 90),
        ("urine", 0.07, "L", 70),
        ("weight", 100, "[lb_av]", 45.359237),
        ("temperature", 98.6, "[degF]", 37),
        ("gcs", 9, "{score}", 9),
        *(("dopamine", 5, unit, 5) for unit in ("mcg/kg/min", "µg/kg/min", "ug/(kg.min)", "ug.kg-1.min-1")),
        *(
            ("dopamine", 5, unit, 5)
            for unit in (
                "micrograms/kg/min",
                "mcg/kg/mins",
                "µg·kg⁻¹·min⁻¹",
                "microgram per kilogram per minute",
            )
        ),
        *(("weight", 80, unit, 80) for unit in ("kgs", "Kilograms")),
        ("weight", 100, "pounds", 45.359237),
        ("weight", 900, "gms", 0.9),
        *(("urine", 70, unit, 70) for unit in ("mls", "millilitres")),
        *(("creatinine", 2, unit, 2) for unit in ("mg%", "mg/100 mL", "milligrams/deciliter")),
        ("age", 60, "yrs", 60),
        ("dopamine", 300, "ug/kg/h", 5),
        ("epinephrine", 50, "ng/kg/min", 0.05),
        ("norepinephrine", 0, "", 0),
        *(
            ("norepinephrine", *rate, UNKNOWN_DOSE)
            for rate in ((5, "mL/h"), (0.1, ""), (11, None), ("Unknown", ""))
        ),
        ("vasopressin", 0.04, "U/min", 2),
        ("ventilation", "Non-invasive", "", 1),
    ],
)
def test_values_are_converted(code, value, unit, expected):
    events, rejects, _ = checked([event(1, code, value, unit)])
    assert (rejects, events.value.tolist()) == ([], [expected])


@pytest.mark.parametrize(
    ("bad", "reason", "cause"),
    [
        (event(1, "mood", 3), "unknown_code", "mood"),
        (event(1, "creatinine", 90, ""), "missing_unit", "umol/L"),
        (event(1, "creatinine", 90, "mmHg"), "bad_unit", "mmHg"),
        (event(1, "creatinine", 90), "implausible", "to 40"),
        (event(1, "creatinine", 3537, "umol/L"), "implausible", "3537"),
        (event(1, "platelets", 0), "implausible", "above 0"),
        (event(1, "fio2", 4), "implausible", "21 to 100"),
        (event(1, "gcs", 9.5), "implausible", "whole"),
        (event(1, "gcs_verbal", 0), "implausible", "1 to 5"),
        (event(1, "map", math.inf), "implausible", "inf"),
        (event(1, "map", "high"), "bad_value", "'high'"),
        # Each of these would take minutes or hours if reading it were quadratic.
        (event(1, "map", "1" * 900_000 + "x"), "bad_value", "'111"),
        (event(1, "map", 70, "{" * 900_000), "bad_unit", "'{{{"),
        (event(1, "map"), "bad_value", "no value"),
        (event(1, "dopamine"), "bad_value", "no value"),
        (event(1, "ventilation", 2), "bad_value", "invasive"),
        (event(1, "discharge", "home"), "bad_value", "alive or dead"),
        (event(1, "dopamine", 5, until=0.5), "malformed", "until"),
        (event(1, "map", 70, retract=True), "malformed", "id"),
        (event(1, "map", 70, stay="x" * 257), "malformed", "256"),
    ],
)
def test_a_bad_event_is_rejected_alone_with_its_cause(bad, reason, cause):
    events, (reject,), positions = checked([event(0, "map", 80), bad, event(2, "map", 81)])
    assert (events.value.tolist(), positions.tolist()) == ([80, 81], [0, 2])
    assert (reject.position, reject.reason) == (1, reason)
    assert cause in reject.detail


@pytest.mark.parametrize(
    "variable", [each for each in CATALOGUE.values() if each.range], ids=lambda each: each.name
)
def test_both_ends_of_every_range(variable):
    low, high = variable.range
    values = [low - 0.01, low + 0.01 * variable.positive, high, high + 0.015]
    events, _, positions = checked([event(1, variable.name, value, variable.unit) for value in values])
    if variable.kind == "drug":
        assert events.value.tolist() == [UNKNOWN_DOSE, 0, high, UNKNOWN_DOSE]
    else:
        assert positions.tolist() == [1, 2]


def test_code_numbers_are_distinct():
    numbers = [variable.number for variable in CATALOGUE.values()]
    assert len(set(numbers)) == len(numbers) and min(numbers) > 0 and max(numbers) < 200


def test_any_value_in_any_unit_is_plausible_or_rejected():
    rng = random.Random(0)
    units = [unit for variable in CATALOGUE.values() for unit in (variable.unit, *variable.units)]
    pieces = [*units, *"/.^*-1()[]{}% \0µ³°", "kg", "min", "h", "mcg", "10", "e", "\U0001f600"]
    values = [None, 0, -0.0, 0.5, 1, 7, 80, -3, 1e-320, 1e308, math.inf, "on", "<2", "1e999", "٣", "unknown"]
    sent = [
        event(
            1,
            rng.choice(list(CATALOGUE)),
            rng.choice(values),
            "".join(rng.choices(pieces, k=rng.randrange(4))),
        )
        for _ in range(20_000)
    ]
    events, rejects, _ = checked(sent)
    assert len(events) + len(rejects) == len(sent) and min(len(events), len(rejects)) > 2000
    for code, value, flags in zip(events.code, events.value, events.flags, strict=True):
        variable = BY_NUMBER[code]
        if variable.range and not flags and value not in (*variable.words.values(), UNKNOWN_DOSE):
            assert variable.range[0] <= value <= variable.range[1], variable.name
