"""Agreement with what MIT-LCP/mimic-code computes from the MIMIC-IV demo."""

import re

import numpy as np
import pytest

from tests.scorer.sources.reconciliation import UNEXPLAINED, Reconciliation
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "mimic-code.md"
AT_LEAST = {
    "respiration": 0.98,
    "coagulation": 0.99,
    "liver": 0.99,
    "cardiovascular": 0.98,
    "cns": 0.99,
    "renal": 0.92,
}


@pytest.fixture(scope="module")
def found(data):
    return Reconciliation(data("mimic-iv-demo"), data("mimic-code-output"))


def test_the_preset_agrees_on_nearly_every_hour(found):
    assert len(found.hours) == 12_201
    assert {organ: share for organ, share in found.agreement().items() if share < AT_LEAST[organ]} == {}


def test_every_difference_has_a_cause_and_the_page_counts_them(found):
    causes = found.causes()
    assert [key for key in causes if UNEXPLAINED in key] == []
    listed = re.findall(r"^\| (\w+) \| ([^|]+) \| (\d+) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    assert {(organ, cause): int(count) for organ, cause, count in listed} == dict(causes)


def test_every_first_day_difference_has_a_cause_and_the_page_counts_them(found):
    page = (ROOT / "docs" / "stays.md").read_text("utf-8")
    listed = re.findall(r"^\| (\w+) \| ([^|]+) \| (\d+) \|", page, re.MULTILINE)
    assert {(organ, cause): int(count) for organ, cause, count in listed} == dict(found.first_day_causes())
    for rules in ("standard", "mimic-code"):
        equal = (~found.first_day(found.frame(), rules)).sum()
        assert f"| `{rules}` | {' | '.join(map(str, equal))} |" in page


def test_their_urine_follows_from_our_readings(found):
    np.testing.assert_allclose(found.their_urine(found.frame()), found.theirs.uo_24hr, rtol=1e-6)


def test_sepsis3_differs_only_through_labs_without_an_admission(found):
    assert len(found.septic() ^ found.their_septic()) <= 0.05 * len(found.events.stay_ids)
    assert found.septic(found.labs_of_the_admission_only(found.frame())) == found.their_septic()


def test_screening_swabs_and_serology_would_add_false_stays(found):
    standard, with_any = found.septic(rules="standard"), found.septic(rules="cultures=any")
    assert (len(standard), len(with_any - standard)) == (61, 18)
