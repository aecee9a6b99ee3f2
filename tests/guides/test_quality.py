import shutil

import pandas as pd
import pytest

import scorer
from coefficients.model.file import load_model
from tests.deploy.stack import free_port
from tests.guides.running import following
from tests.support.synthetic_patients import adult_events


def write_export(path):
    """Synthetic stays, as a German spreadsheet would save them."""
    events = adult_events(1000)
    events["time"] = pd.to_datetime(events.time).dt.tz_convert("Europe/Berlin").dt.strftime("%d.%m.%Y %H:%M")
    events["value"] = events.value.astype(str).str.replace(".", ",")
    events.to_csv(path, sep=";", index=False)


def observed_over_expected(events, model):
    rows = scorer.score(events, model=str(model))
    scored = rows.dropna(subset="risk")
    return scored.stay_id.isin(rows.stay_id[rows.hospital_outcome == "dead"]).sum() / scored.risk.sum()


@pytest.mark.filterwarnings("ignore:.*never yields")
def test_from_an_export_to_a_recalibrated_model_in_service(require, tmp_path):
    require(shutil.which("curl"), "curl")
    write_export(tmp_path / "export.csv")
    with following("guide-quality.md", tmp_path, replacing={"8000": free_port()}) as steps:
        *_, recalibrating, serving = steps
    ours = load_model(tmp_path / "ours.json")
    assert ours.parent == load_model().version
    assert ours.version in recalibrating.output
    assert f'version="{ours.version}"' in serving.output
    later = adult_events(1000, seed=1)
    assert observed_over_expected(later, "msofa") > 1.5
    assert 0.8 < observed_over_expected(later, tmp_path / "ours.json") < 1.25
