"""The calls that fit and evaluate a model."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Literal, Unpack

import pandas as pd

from coefficients.model.model import Cohort, Outcome
from scorer.api.call import (
    AnyModel,
    AnySource,
    AnyTable,
    Names,
    ReadKeywords,
    as_data,
    as_model,
    calling,
    read_options,
)
from scorer.api.results import FittedModel, Report
from scorer.io.options import ReadOptions
from scorer.rows.scoring import parse_rules
from scorer.runtime.text import split_names
from scorer.studies.cohort import Selection, side_table
from scorer.studies.fitting import Kind, run_fit
from scorer.studies.report_extra import require_report_extra
from scorer.studies.request import Hooks, StudyRequest
from windows.rules import Rules

StayList = AnyTable | Iterable[str | int]


def _selection(stays: StayList | None, first_stay: bool, options: ReadOptions) -> Selection:
    if (
        isinstance(stays, Iterable)
        and not isinstance(stays, str | PathLike)
        and not hasattr(stays, "columns")
    ):
        name = getattr(stays, "name", None) or "stay_id"  # a column of `subject_id` lists patients
        stays = pd.DataFrame({name: list(stays)}, dtype=object)
    return Selection(side_table(None if stays is None else as_data(stays), options), first_stay)


def fit(
    source: AnySource | Sequence[AnySource],
    *,
    kind: Kind = "msofa",
    cohort: Cohort = "all",
    outcome: Outcome | None = None,
    stride: int = 1,
    unconstrained: bool = False,
    rules: Rules | str = "standard",
    stays: StayList | None = None,
    first_stay: bool = False,
    seed: int = 0,
    cv: int | None = None,
    **reading: Unpack[ReadKeywords],
) -> FittedModel:
    """Fit a risk model, as `msofa fit` does. It finds each stay's outcome, and splits by patient.

    Parameters
    ----------
    source
        As for `score`, or a list of such sources. Or the rows that `score` returned.
    kind
        `"msofa"`, `"plus"` or `"full"`: see docs/models.md.
    cohort
        `"all"` adults, or those who meet `"sepsis3"`.
    outcome
        Death in the `"icu"` or in `"hospital"`. The default is the ICU, if every source records it.
    stride
        The hours from one window's regression to the next.
    unconstrained
        Leave every coefficient free, as in the mSOFA paper.
    stays
        Only these stays: a list of their ids, or a table or file with a stay's or a patient's id.
    first_stay
        Only each patient's first ICU stay.
    seed
        Another number gives another split of the patients.
    cv
        Fit on every patient, and cross-validate in this many folds by patient. Without it, a tenth of the
        patients is held out for `evaluate`.
    rules, **reading
        As for `score`.

    Example
    -------
    Synthetic stays, of which those with a low GCS end in death:

    >>> import pandas as pd
    >>> import scorer
    >>> gcs = pd.DataFrame({"stay_id": range(60), "code": "gcs", "value": [5, 15] * 30})
    >>> gcs["time"] = "2027-01-02 06:00"
    >>> ends = gcs.assign(time="2027-01-03 06:00", code="discharge", value=["dead", "alive"] * 30)
    >>> model = scorer.fit(pd.concat([gcs, ends]), stride=24)
    >>> scorer.score(gcs, model=model).risk[:2].round().tolist()
    [1.0, 0.0]
    """
    if cv:
        require_report_extra("cross-validation")
    with calling() as messages:
        options = read_options(reading)
        result = run_fit(
            [as_data(each) for each in (source if isinstance(source, list | tuple) and source else [source])],
            options,
            Hooks(messages.read, messages.notes.append),
            kind=kind,
            rules=parse_rules(rules),
            cohort=cohort,
            outcome=outcome,
            stride=stride,
            constrained=not unconstrained,
            selection=_selection(stays, first_stay, options),
            seed=seed,
            folds=cv,
        )
        messages.notes += result.warnings()
        return FittedModel(result, messages.reject_frame(), messages.notes)


def evaluate(
    source: AnySource,
    *,
    model: AnyModel = None,
    scores: Names = (),
    cohort: Cohort | None = None,
    outcome: str | None = None,
    split: Literal["test", "all"] | None = None,
    hour: int | None = None,
    by: Names = (),
    join: AnyTable | None = None,
    stays: StayList | None = None,
    first_stay: bool = False,
    cv: int | None = None,
    seed: int = 0,
    id: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Report:
    """Validate a model and published scores, as `msofa evaluate` does. Training patients are left out.

    Parameters
    ----------
    source
        As for `score`. Or the rows that `score` returned, or a table of your own: see docs/validation.md.
    cohort, outcome
        As for `fit`. The defaults are the model's own. For a table, `outcome` may name a column.
    split
        `"test"` takes only the stays that the model was not fitted on, and `"all"` takes all.
    hour
        The hour of the main figures. The default is 24.
    by, join
        Columns that give subgroups, and a table that holds them beside a stay's or a patient's id.
    cv
        Fit the model's kind again in this many folds by patient, and judge those fits on every stay.
    id
        A table's column that identifies a stay, if its name does not say so.
    model, scores, stays, first_stay, seed, **reading
        As for `score` and `fit`.

    Example
    -------
    >>> import pandas as pd
    >>> import scorer
    >>> table = pd.DataFrame({"risk": [0.1, 0.2, 0.6, 0.7] * 20, "died": [0, 1, 0, 1] * 20})
    >>> scorer.evaluate(table).metrics[["stays", "deaths", "auroc"]]
           stays  deaths  auroc
    model     80      40   0.75
    """
    require_report_extra("evaluate")
    from scorer.studies.evaluating import run_evaluation

    with calling() as messages:
        options = read_options(reading)
        request = StudyRequest(
            as_data(source),
            options,
            Hooks(messages.read, messages.notes.append),
            None if model is None else as_model(model),
            split_names(scores),
            outcome,
            cohort,
            hour,
            id,
            split_names(by),
            side_table(None if join is None else as_data(join), options),
            _selection(stays, first_stay, options),
            cv,
            seed,
        )
        result = run_evaluation(request, split)
        messages.notes += result.about.warnings
        return Report(result, messages.reject_frame(), messages.notes)
