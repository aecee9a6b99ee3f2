import pandas as pd
import pytest

from tests.guides.running import following_in_process
from tests.support.commands import few_refits  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # notes on the source


@pytest.fixture
def folder(data, tmp_path):
    (tmp_path / "mimic-iv").symlink_to(data("mimic-iv-demo"))
    return tmp_path


def test_from_mimic_to_the_papers_figures(folder):
    made = following_in_process("guide-research.md", folder)
    assert set(made.report.cohort.stay_id) == set(made.septic.stay_id)
    assert set(made.report.subgroups.query("by == 'insurance'").group) == set(made.septic.insurance)
    assert made.rows.fluid_ended_ml.sum() > 0.99 * made.fluid.sum() > 0
    assert set(pd.read_csv(folder / "report/cohort.csv").part) == {f"fold {n}" for n in range(1, 6)}
    assert "Highest SOFA" in (folder / "table-1.csv").read_text()
    for name in ("figure-1.svg", "figure-2.svg"):
        assert "<svg" in (folder / name).read_text()

    icu = pd.read_csv(folder / "mimic-iv/icu/icustays.csv.gz", dtype={"stay_id": str})
    both = made.stays.merge(icu, on=["stay_id", "subject_id", "hadm_id"])
    assert len(both) == 140 and (both.admission_time == pd.to_datetime(both.intime, utc=True)).all()
    at_24 = made.rows[(made.rows.hour == 24) & ~made.rows.discharged].set_index("stay_id").risk
    assert made.stays.set_index("stay_id").risk_24h.dropna().to_dict() == at_24.to_dict()


def test_the_examples_of_the_python_page(folder):
    made = following_in_process("python.md", folder)
    assert (set(made.ours.risk_of), made.report.metrics.index.tolist()) == (
        {"icu"},
        ["model", "sofa", "saps2"],
    )
    assert made.ours.risk.mean() == pytest.approx(made.known.died.mean(), abs=0.03)
