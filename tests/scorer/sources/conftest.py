import pytest

from tests.scorer.sources.made_up import Eicu, MimicIII, MimicIV


@pytest.fixture(params=[MimicIV, MimicIII])
def mimic(request, tmp_path):
    return request.param(tmp_path / "download")


@pytest.fixture
def mimic4(tmp_path):
    return MimicIV(tmp_path / "download")


@pytest.fixture
def mimic3(tmp_path):
    return MimicIII(tmp_path / "download")


@pytest.fixture
def eicu(tmp_path):
    return Eicu(tmp_path / "download")
