import pytest

from tests.support import synthetic_patients
from tests.support.commands import few_refits, figures, msofa, undrawn  # noqa: F401


@pytest.fixture(scope="session")
def ward(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "ward.csv"
    synthetic_patients.adult_events(500).to_csv(path, index=False)
    return path
