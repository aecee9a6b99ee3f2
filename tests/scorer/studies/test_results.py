"""The studies as Python calls: they return results and notes, and print and write nothing."""

from coefficients.develop.training import Settings
from coefficients.model.file import load_model
from scorer.io.options import ReadOptions
from scorer.studies.develop_options import DevelopOptions
from scorer.studies.developing import run_development
from scorer.studies.evaluating import run_evaluation
from scorer.studies.fitting import run_fit
from scorer.studies.recalibrating import run_recalibration
from scorer.studies.request import Hooks, StudyRequest
from windows.rules import Rules


def test_studies_return_their_results_and_notes_silently(ward, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    notes, reading = [], ReadOptions()
    hooks = Hooks(on_note=notes.append)

    model = run_fit(
        [ward],
        reading,
        hooks,
        kind="msofa",
        rules=Rules(),
        cohort="all",
        outcome=None,
        stride=24,
        constrained=True,
    ).model
    about = run_evaluation(StudyRequest(ward, reading, hooks, model)).about
    assert (about.model, about.split) == (model.version, "test")
    assert "on which the model was fitted are left out" in notes[-1]
    assert notes[-1] in about.notes

    starter = load_model()
    assert (
        run_recalibration(StudyRequest(ward, reading, model=starter)).fitted.model.version != starter.version
    )

    developed = run_development(
        DevelopOptions(ward, reading, predictors=("age", "map_min")), "tree", Settings(splits=2)
    )
    assert set(developed.predictions()["part"]) == {"train", "test"}
    assert (*capfd.readouterr(), list(tmp_path.iterdir())) == ("", "", [])
