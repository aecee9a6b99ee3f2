import random

import pytest

from tests.support.implied import assert_implies_its_subscores
from tests.windows.awkward import awkward_ward
from tests.windows.building import at, event, file_rows
from tests.windows.plain import plain_rows
from windows import engine
from windows.plan import Plan
from windows.rules import Rules

LABELS = ("discharged", "discharge_time", "outcome", "hospital_outcome")
RICH = Plan(
    features=("map_mean", "gcs_last_48h", "pf_ratio_min_48h", "urine_sum_6h", "heart_rate_slope", "weight")
)


@pytest.mark.parametrize("seed", range(12))
def test_rows_equal_a_plain_restatement_of_the_rules(seed):
    rules = Rules.parse("standard" if seed % 3 else "mimic-code")
    events = awkward_ward(seed, stays=6, hours=110, bursts=150, all_admitted=False)
    rows, expected = file_rows(events, Plan(rules)), plain_rows(events, rules)
    assert rows.keys() == expected.keys()
    for key, plain in expected.items():
        for name, value in plain.items():
            found = rows[key][name]
            assert found == value or found == pytest.approx(value, abs=2e-6), (key, name)
        assert_implies_its_subscores(rows[key])


@pytest.mark.parametrize("seed", range(8))
def test_order_and_repeats_change_nothing(seed):
    rng, events = random.Random(seed), awkward_ward(seed, all_admitted=False)
    resent = events + rng.choices(events, k=len(events) // 2)
    rng.shuffle(resent)
    assert file_rows(resent, RICH) == file_rows(events, RICH)


@pytest.mark.parametrize("seed", range(8))
def test_no_row_depends_on_a_later_event(seed):
    events, cut = awkward_ward(seed), random.Random(seed).randint(1, 34)
    known = [each for each in events if each["time"] <= at(cut)]
    known += [event(cut, "tick", stay=stay) for stay in {each["stay"] for each in events}]
    whole, early = file_rows(events, RICH), file_rows(known, RICH)
    assert len(early) >= 4 * cut
    for key, row in early.items():
        assert row | dict.fromkeys(LABELS) == whole[key] | dict.fromkeys(LABELS)


def test_chunking_changes_nothing(monkeypatch):
    events = awkward_ward(1, stays=12)
    whole = file_rows(events, RICH)
    monkeypatch.setattr(engine, "CHUNK_EVENTS", 1000)
    assert file_rows(events, RICH) == whole
