"""`msofa fit`, `evaluate` and `recalibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scorer.cli.console import say, say_note, say_warnings, study_hooks
from scorer.cli.options import (
    CohortOption,
    DataArgument,
    IdOption,
    ModelOption,
    OutcomeOption,
    RulesOption,
    ScoresOption,
    SourcesArgument,
    reads_sources,
)
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.runtime.text import split_names
from scorer.studies.report_extra import require_report_extra

if TYPE_CHECKING:
    from scorer.studies.cohort import Selection

StaysOption = Annotated[
    Path | None,
    typer.Option(
        "--stays", help="Only these stays: a table with a stay's or a patient's id, or one id a line."
    ),
]
FirstStayOption = Annotated[bool, typer.Option("--first-stay", help="Only each patient's first ICU stay.")]
SeedOption = Annotated[
    int, typer.Option("--seed", help="Another number gives another split of the patients.")
]


def _selection(stays: Path | None, first_stay: bool, reading: ReadOptions) -> "Selection":
    from scorer.studies.cohort import Selection, side_table

    return Selection(side_table(stays, reading), first_stay)


@reads_sources
def fit(
    sources: SourcesArgument,
    out: Annotated[Path, typer.Option(help="The model file to write (JSON).", show_default=False)],
    kind: Annotated[
        Literal["msofa", "plus", "full"],
        typer.Option(
            help="Regressions on SOFA's 13 variables; those in more detail, and age; or all vitals and labs."
        ),
    ] = "msofa",
    cohort: Annotated[
        Literal["all", "sepsis3"], typer.Option(help="All adults, or those who meet Sepsis-3.")
    ] = "all",
    outcome: Annotated[
        Literal["icu", "hospital"] | None,
        typer.Option(help="The death to predict. Default: icu, if every source records it."),
    ] = None,
    stride: Annotated[
        int, typer.Option(min=1, max=24, help="Hours from one window's regression to the next.")
    ] = 1,
    unconstrained: Annotated[
        bool, typer.Option("--unconstrained", help="Leave every coefficient free, as in the mSOFA paper.")
    ] = False,
    rules: RulesOption = "standard",
    stays: StaysOption = None,
    first_stay: FirstStayOption = False,
    seed: SeedOption = 0,
    cv: Annotated[
        int | None,
        typer.Option(metavar="K", help="Fit on every patient, and cross-validate in K folds by patient."),
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a risk model, holding out a tenth of the patients for `evaluate`."""
    if cv:
        require_report_extra("fit --cv")
    from coefficients.model.file import model_files, patient_list_path
    from scorer.io.output import check_writable, write_together
    from scorer.rows.scoring import parse_rules
    from scorer.studies.fitting import run_fit

    check_writable(out, *sources, stays)
    result = run_fit(
        sources,
        reading,
        study_hooks(),
        kind=kind,
        rules=parse_rules(rules),
        cohort=cohort,
        outcome=outcome,
        stride=stride,
        constrained=not unconstrained,
        selection=_selection(stays, first_stay, reading),
        seed=seed,
        folds=cv,
    )
    write_together(model_files(result.model, out))
    for line in result.description():
        say(line)
    for warning in result.warnings():
        say_note(warning)
    say(f"{patient_list_path(out)} tells `evaluate` who was trained on. It is patient data; {out} is not.")
    if result.cross_validation:
        print(result.verdict())


@reads_sources
def evaluate(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="The report to write (HTML).", show_default=False)],
    model: ModelOption = None,
    scores: ScoresOption = "",
    cohort: CohortOption = None,
    outcome: OutcomeOption = None,
    split: Annotated[
        Literal["test", "all"] | None,
        typer.Option(
            help="Only the stays that the model was not fitted on, or all. Default: test, where that differs."
        ),
    ] = None,
    hour: Annotated[
        int | None,
        typer.Option(min=0, help="The hour of the main figures. Default: 24, or a developed model's own."),
    ] = None,
    by: Annotated[
        str, typer.Option(help="Columns of the table or of --join that give subgroups, separated by commas.")
    ] = "",
    join: Annotated[
        Path | None, typer.Option(help="A table with the --by columns, and a stay's or a patient's id.")
    ] = None,
    stays: StaysOption = None,
    first_stay: FirstStayOption = False,
    cv: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="Fit the model's kind again in K folds by patient, and judge those fits."
        ),
    ] = None,
    seed: SeedOption = 0,
    id: IdOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a validation report, with its numbers, coefficients, cohort and figures in files beside it."""
    require_report_extra("evaluate")
    from coefficients.model.file import load_model
    from scorer.studies.cohort import side_table
    from scorer.studies.evaluating import report_paths, run_evaluation
    from scorer.studies.report_files import check_creatable, figures_folder
    from scorer.studies.request import StudyRequest

    loaded = load_model(model) if model else None
    for path in report_paths(out):
        check_creatable(path, data, Path(model) if model else None, stays, join)
    request = StudyRequest(
        data,
        reading,
        study_hooks(),
        loaded,
        split_names(scores),
        outcome,
        cohort,
        hour,
        id,
        split_names(by),
        side_table(join, reading),
        _selection(stays, first_stay, reading),
        cv,
        seed,
    )
    result = run_evaluation(request, split)
    result.write(out)
    say_warnings(result.about.warnings)
    print(result.verdict)
    beside = ", ".join(path.name for path in report_paths(out)[1:])
    say(
        f"Wrote {out} on {result.figures.stays:,} stays ({result.about.split}), "
        f"with {beside} and {figures_folder(out).name}/."
    )


@reads_sources
def recalibrate(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="The model file to write (JSON).", show_default=False)],
    model: ModelOption = None,
    scores: Annotated[
        str, typer.Option(help="A published score to recalibrate in place of a model, such as pim2.")
    ] = "",
    cohort: CohortOption = None,
    outcome: OutcomeOption = None,
    hour: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Fit one line, at this hour. Default: one for each hour; 24 for a score; "
            "a developed model's own.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(help="Also write the figures before and after, as this HTML file and as JSON."),
    ] = None,
    stays: StaysOption = None,
    first_stay: FirstStayOption = False,
    id: IdOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a model's or a published score's level and slope to a site's own outcomes."""
    require_report_extra("recalibrate")
    from coefficients.model.file import load_model
    from coefficients.reports.recalibration import summary
    from coefficients.reports.wording import OUTCOME_WORDS
    from scorer.studies.recalibrating import report_paths, run_recalibration
    from scorer.studies.report_files import check_creatable
    from scorer.studies.request import StudyRequest
    from windows.scores import NAMES

    if model and not scores and model.lower() in NAMES and not Path(model).exists():
        scores = model
        model = None
    if len(names := split_names(scores)) + bool(model) > 1:
        raise UnusableInput("one thing is recalibrated at a time: give --model, or one name in --scores")
    loaded, model_file = None if names else load_model(model), Path(model) if model else None
    reports = report_paths(report) if report else []
    if out in reports[1:]:
        raise UnusableInput(f"--report {report} writes its figures to {out}: give it another name than --out")
    check_creatable(out, data, model_file, stays, *reports)
    for path in reports:
        check_creatable(path, data, model_file)
    selection = _selection(stays, first_stay, reading)
    result = run_recalibration(
        StudyRequest(
            data, reading, study_hooks(), loaded, names, outcome, cohort, hour, id, selection=selection
        )
    )
    result.write(out, report)
    print(summary(result.fitted), *result.verdict.gaps, sep="\n")
    say_warnings(result.warnings)
    new = result.fitted.model
    say(f"Wrote {new.version} to {out}. It predicts {OUTCOME_WORDS[new.outcome]}.")
    if result.fitted.lines.hours:
        first, last = new.supported_hours
        hours = f"hour {first:g}" if first == last else f"hours {first:g} to {last:g}"
        exception = f", except at {hours}" if first <= last else ""
        say(f"Rows will be marked `extrapolated`{exception}.")
