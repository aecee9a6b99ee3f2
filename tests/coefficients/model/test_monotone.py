import pytest

from coefficients.model.file import load_model
from coefficients.model.monotone import safer_when_worse
from tests.support.stored_models import OLD_STARTERS, VERSIONS
from windows.catalogue import DRUGS


def test_it_names_the_wrong_signs_of_the_first_starters():
    msofa, plus = (set(safer_when_worse(load_model(path))) for path in OLD_STARTERS.values())
    assert msofa >= {"platelets", "ventilated", "pao2"}
    assert plus >= {"gcs", "creatinine"}
    assert not (msofa | plus) & set(DRUGS)


@pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.stem)
def test_it_names_only_what_the_model_reads(path):
    model = load_model(path)
    assert all(any(column.startswith(name) for column in model.inputs) for name in safer_when_worse(model))
