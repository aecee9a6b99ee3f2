import os

import pytest

from tests.support.paths import DATA

DOWNLOADS = {
    "mimic-iv-demo": "the MIMIC-IV demo v2.2 from PhysioNet",
    "mimic-iii-demo": "the MIMIC-III demo v1.4 from PhysioNet",
    "challenge-2012": "sets a and b of the PhysioNet/CinC Challenge 2012",
    "eicu-demo": "the eICU-CRD demo v2.0.1 from PhysioNet",
    "mimic-iv-fhir-demo": "the MIMIC-IV demo on FHIR v2.1.0 from PhysioNet",
    "mimic-iv-meds-demo": "the MIMIC-IV demo in MEDS from PhysioNet",
    "challenge-2019": "set A of the PhysioNet/CinC Challenge 2019",
    "covid-tongji": "the workbook of Yan et al., Nat Mach Intell 2020",
    "hl7v2": "the sample messages of oehf/ipf and microsoft/FHIR-Converter",
    "mimic-code-output": "the tables that MIT-LCP/mimic-code computes from the MIMIC-IV demo",
}


def _require(found, what):
    if not found:
        (pytest.fail if os.environ.get("MSOFA_TEST_EVERYTHING") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session")
def require():
    """`require(shutil.which("promtool"), "Prometheus")` skips for users, and fails in CI."""
    return _require


@pytest.fixture(scope="session")
def data():
    """`data("mimic-iv-demo")` is that open data set's folder."""

    def folder(name):
        _require((DATA / name).is_dir(), f"{DOWNLOADS[name]} in {DATA / name}")
        return DATA / name

    return folder
