"""Seeded synthetic stays that give every score something to work on, at the edges of its windows."""

import random

from tests.windows.building import event
from windows.catalogue import CATALOGUE
from windows.plan import Plan
from windows.rules import Rules
from windows.scores import NAMES
from windows.scores.site_table import SitePoints

# Made up for the tests: these are not the paper's points.
MADE_UP_TABLE = """
infected_lung_area = "0 |1| 1 |3| 2"
albumin = "2 |3.5| 0"
bmi = "1.5 |18.5| 0 |28| 1"
income = { poor = 2, middle = 1, rich = 0 }
smoking = { never = 0, former = 1, current = 2 }
steroid_delay = "0 |>24| 2.5"
regular_medication = { no = 1.5, yes = 0 }
"""
EVERY_SCORE = [
    Plan(scores=NAMES, site_tables=(SitePoints("a2best2", MADE_UP_TABLE),)),
    Plan(Rules.parse("mimic-code"), scores=NAMES),
]
EDGES = [-6.01, -6, -5.5, -1, 0, 0.25, 0.99, 1, 1.25, 2, 23.5, 24, 24.25, 24.99, 25, 47, 48, 49]
OWN_STORY = {"age", "ventilation", "pao2", "ph", "paco2", "urine", "a2best2_total", "hospital_outcome"}
CODES = sorted(
    code
    for code in EVERY_SCORE[0].codes - OWN_STORY
    if CATALOGUE[code].kind != "marker" or code == "first_contact"
)


def reading(hours, code, value=None, stay="A", **more):
    """An event in the catalogue's unit."""
    return event(hours, code, value, CATALOGUE[code].unit, stay, **more)


def _any_value(rng, code):
    variable = CATALOGUE[code]
    if not variable.range:
        return rng.choice([*variable.words] or [None])
    low, high = variable.range
    value = low + (high - low) * rng.uniform(0.001, 1) ** (1 if low else 4)
    return round(value) if variable.whole else max(round(value, 2), 0.01)


def score_events(seed, stays, hours):
    """What scores need besides `awkward_ward`: a child, and adults ventilated early and late."""
    rng, events = random.Random(seed), []
    for number in range(stays):
        stay, tube = f"s{number}", rng.choice([-1, 0.5, 3]) if number % 3 < 2 else rng.uniform(20, hours / 2)

        def add(time, code, value=None, stay=stay, **more):
            events.append(
                reading(time, code, _any_value(rng, code) if value is None else value, stay, **more)
            )

        add(-1, "age", rng.choice([0.02, 0.5, 7, 15.9]) if number % 3 == 0 else rng.uniform(18, 95))
        add(0, "admission_diagnosis", "asthma")
        add(tube, "ventilation", "invasive")
        add(tube + rng.choice([30, 47.5, 60, 60, 60]), "ventilation", "none")
        if rng.random() < 0.5:
            add(rng.uniform(0, hours), "a2best2_total")
        for code in CODES:
            for _ in range(rng.choice([0, 2, 3, 3, 3, 3, 3, 3, 3, 3])):
                time = rng.choice([*EDGES, tube + rng.choice(EDGES), *(rng.uniform(0, hours),) * 9])
                lapses = CATALOGUE[code].kind in ("setting", "drug") and rng.random() < 0.9
                add(time, code, until=time + rng.choice([0.5, 1, 3, 30]) if lapses else None)
        for code in (
            "infected_lung_area",
            "albumin",
            "height",
            "weight",
            "income",
            "smoking",
            "steroid_delay",
        ):
            add(2, code)
        for _ in range(10):
            time = rng.choice([rng.choice(EDGES), tube + rng.choice(EDGES), rng.uniform(0, hours)])
            add(time, "fio2", rng.choice([30, 60, 100]))
            add(time, "pao2", rng.choice([45, 70, 110, 250]))
            add(time, "ph")
            add(time, "paco2", rng.choice([22, 38, 60]))
        dry_from = rng.randrange(hours)
        for hour in range(dry_from, dry_from + 30, rng.choice([1, 2])):
            add(hour + 0.1, "urine", rng.choice([0, 0, 10]))
    return events
