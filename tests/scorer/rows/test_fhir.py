"""What the record is told beside a row's numbers."""

import json

from scorer.rows.fhir import cautions
from scorer.rows.risk_row import read_row
from tests.scorer.ward.building import row


def cautions_of(**fields):
    return cautions(*read_row(json.dumps(row(**fields)).encode()))


def test_a_well_measured_row_needs_no_caution():
    assert cautions_of() == []


def test_a_brain_that_could_not_be_tested_is_not_sent_as_healthy():
    unmeasured, worse = cautions_of(unmeasured=["cns"], gcs=3, not_counted=["gcs"])
    assert unmeasured == "Unmeasured, and 0 in SOFA: cns." and "tube or sedation" in worse


def test_an_unknown_dose_is_named():
    (caution,) = cautions_of(cardiovascular=3, norepinephrine=None)
    assert caution == "The dose is unknown, so SOFA takes the lowest band: norepinephrine."
