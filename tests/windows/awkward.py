"""Seeded synthetic stays that crowd the rules' edges: ties, cut points, gaps, corrections and retractions."""

import random

from tests.windows.building import event

VALUES = {
    "pao2": [40, 56, 60, 63, 84, 99.5, 120, 200, 400],
    "fio2": [21, 28, 30, 40, 60, 100],
    "platelets": [19.9, 20, 49, 50, 99, 100, 149.5, 150, 300],
    "urine": [0, 0, 5, 12.5, 20, 50, 200, 500],
    "map": [45, 60, 69, 69.9, 70, 71, 85, 110],
    "sbp": [50, 70, 120],
    "dbp": [40, 60, 80],
    "oxygen_flow": [0, 2, 15, 40],
    "refused": ["pao2", "platelets", "map", "urine", "gcs_eye", "gcs_verbal", "gcs_motor"],
    "heart_rate": [60, 80, 130],
    "gcs": [3, 5, 6, 9, 10, 12, 13, 14, 15, 15, 15],
    "gcs_eye": [1, 2, 3, 4, 4, 4],
    "gcs_verbal": [1, 3, 5, 5, 5, "intubated", "intubated", "intubated"],
    "gcs_motor": [1, 4, 5, 6, 6, 6],
    "weight": [8, 50, 80, 88, 100],
    "age": [15.9, 16, 40, 40, 40, 40, 40],
    "ventilation": ["none", "noninvasive", "invasive"],
    **dict.fromkeys(("sedation", "vasopressin", "phenylephrine"), ("on", "running", "off", "off")),
    **dict.fromkeys(("rrt", "ecmo"), ("on", "off", "off")),
    **dict.fromkeys(("irrigation", "antibiotic", "culture", "screening_culture"), (None,)),
}
POTENT = {
    "ug/kg/min": [0, 0, 0.0001, 0.05, 0.1, 0.100028, 0.3, 11, "unknown"],
    "ug/min": [0, 8, 600],
    "mL/h": [4],
}
WEAK = {"ug/kg/min": [0, 0, 5, 5.04, 15, 16], "ug/min": [400]}
WITH_UNITS = {
    "bilirubin": {"mg/dL": [0.5, 1.19, 1.2, 2, 6, 12], "umol/L": [19, 20, 33, 102, 204, 205]},
    "creatinine": {"mg/dL": [0.7, 1.2, 1.99, 2, 3.5, 5], "umol/L": [109, 110, 171, 300, 440, 441]},
    "norepinephrine": POTENT,
    "epinephrine": POTENT,
    "dopamine": WEAK,
    "dobutamine": WEAK,
}
SETTINGS = {*VALUES.keys() & {"ventilation", "sedation", "vasopressin", "phenylephrine", "rrt", "ecmo"}}
SETTINGS |= WITH_UNITS.keys() - {"bilirubin", "creatinine"}
RARE = {"irrigation", "age", "phenylephrine", "rrt", "ecmo", "epinephrine", "dobutamine"}
MINUTES = [0, 0, 0, 1 / 60, 0.5, 1, 1, 4, 5, 5, 6, 55, 59, 60, 60, 61, 240, 360, 1440]
LASTS = [minutes for minutes in MINUTES if not 0 < minutes < 1] + [3000, 20000]  # a shorter rate is a bolus


def _reading(rng, hours, code, stay):
    unit = rng.choice(list(WITH_UNITS[code])) if code in WITH_UNITS else None
    value = rng.choice(WITH_UNITS[code][unit] if unit else VALUES[code])
    lapses = code in SETTINGS and rng.random() < 0.5
    return event(hours, code, value, unit, stay, until=hours + rng.choice(LASTS) / 60 if lapses else None)


def awkward_stay(rng, stay, hours, bursts, admit=True):
    start = rng.choice([0, 0, 0.25, 0.99])
    codes = [code for code in [*VALUES, *WITH_UNITS] if rng.random() < (0.15 if code in RARE else 0.7)]
    events = [event(start, "admit", stay=stay, ward="East", bed="1", id="in")] * admit
    for _ in range(bursts):
        time, code = rng.randrange(-12 if admit else 0, 2 * hours) / 2, rng.choice(codes)
        for _ in range(rng.choice([1, 1, 2, 4])):
            events.append(_reading(rng, time, code, stay))
            if rng.random() < 0.3:
                events[-1] |= {"id": rng.choice("xyz"), "version": 2 * len(events)}
                if rng.random() < 0.5:
                    again = {
                        **_reading(rng, time, code, stay),
                        "id": events[-1]["id"],
                        "version": 2 * len(events) + 1,
                    }
                    events.append({**again, "retract": rng.random() < 0.5})
            if code == "map" and rng.random() < 0.2:
                events.append(event(time, code, stay=stay, id="*", retract=True))
            time += rng.choice(MINUTES) / 60
            code = (
                rng.choice(["gcs_eye", "gcs_verbal", "gcs_motor", "gcs"]) if code.startswith("gcs") else code
            )
            code = (
                rng.choice(["pao2", "fio2", "oxygen_flow", "ventilation"])
                if code in ("pao2", "fio2", "oxygen_flow")
                else code
            )
            code = rng.choice(["sbp", "dbp", "dbp", "map"]) if code in ("sbp", "dbp") else code
    events.append(event(rng.uniform(0, hours), "transfer", stay=stay, bed="2"))
    if rng.random() < 0.7:
        events.append(
            event(hours - rng.choice([0, 0.4]), "discharge", rng.choice(["alive", "dead", None]), stay=stay)
        )
    if rng.random() < 0.5:
        events.append(event(hours + 100, "hospital_outcome", rng.choice(["alive", "dead"]), stay=stay))
    return events


def awkward_ward(seed, stays=4, hours=70, bursts=60, all_admitted=True):
    rng = random.Random(seed)
    return [
        each
        for stay in range(stays)
        for each in awkward_stay(
            rng,
            f"s{stay}",
            rng.randint(hours // 2, hours),
            rng.randint(bursts // 6, bursts),
            all_admitted or rng.random() < 0.7,
        )
    ]
