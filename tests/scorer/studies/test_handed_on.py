from pathlib import Path

import pytest

from coefficients.reports.wording import UNKNOWN_TRAINING

pytestmark = pytest.mark.usefixtures("undrawn")


def test_without_its_patient_list_neither_a_model_nor_its_offspring_passes_for_unseen(msofa, figures, ward):
    msofa("fit", ward, "--out", "model.json")
    Path("model.json.patients").unlink()
    msofa("evaluate", ward, "--model", "model.json", "--out", "report.html")
    assert (figures()["stays_trained_on"], figures()["warnings"]) == (None, [UNKNOWN_TRAINING])
    assert UNKNOWN_TRAINING in msofa("recalibrate", ward, "--model", "model.json", "--out", "site.json").err
    msofa("evaluate", ward, "--model", "site.json", "--out", "report.html")
    assert (figures()["split"], figures()["stays_trained_on"]) == ("test", None)
    assert figures()["warnings"] == [UNKNOWN_TRAINING]
