"""`msofa fit`, `evaluate` and `recalibrate`."""

from pathlib import Path
from typing import Annotated, Literal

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
    split_names,
)
from scorer.cli.startup import require_report_extra
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions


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
    *,
    reading: ReadOptions,
) -> None:
    """Fit a risk model, holding out a tenth of the patients for `evaluate`."""
    from coefficients.model.file import model_files, patient_list_path
    from coefficients.model.monotone import safer_when_worse
    from scorer.io.output import check_writable, write_together
    from scorer.rows.scoring import parse_rules
    from scorer.studies.fitting import run_fit

    check_writable(out, *sources)
    model = run_fit(
        sources,
        reading,
        study_hooks(),
        kind=kind,
        rules=parse_rules(rules),
        cohort=cohort,
        outcome=outcome,
        stride=stride,
        constrained=not unconstrained,
    )
    write_together(model_files(model, out))
    place = {"icu": "the ICU", "hospital": "hospital"}
    say(f"{model.version} predicts death in {place[model.outcome]}. It was fitted on:")
    for data in model.data:
        say(f"  {data.name}: {data.stays:,} stays, {data.deaths:,} deaths in {place[data.outcome]}")
    if model.supported_until is not None and model.supported_until < 0:
        say_note("these are too few deaths to rely on, so every row will be marked `extrapolated`")
    else:
        say(f"Rows after hour {model.supported_until} will be marked `extrapolated`.")
    if variables := safer_when_worse(model):
        say_note(
            f"this model is not monotone: a worse {', '.join(variables)} can lower its risk. "
            "By default, `msofa fit` gives a model that never does"
        )
    say(f"{patient_list_path(out)} tells `evaluate` who was trained on. It is patient data; {out} is not.")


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
        str, typer.Option(help="A table's columns that give further subgroups, separated by commas.")
    ] = "",
    id: IdOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a validation report, with its numbers, coefficients, cohort and figures in files beside it."""
    require_report_extra("evaluate")
    from coefficients.model.file import load_model
    from scorer.studies.evaluating import report_paths, run_evaluation
    from scorer.studies.report_files import check_creatable, figures_folder
    from scorer.studies.request import StudyRequest

    loaded = load_model(model) if model else None
    for path in report_paths(out):
        check_creatable(path, data, Path(model) if model else None)
    request = StudyRequest(
        data, reading, study_hooks(), loaded, split_names(scores), outcome, cohort, hour, id, split_names(by)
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
    check_creatable(out, data, model_file, *reports)
    for path in reports:
        check_creatable(path, data, model_file)
    result = run_recalibration(
        StudyRequest(data, reading, study_hooks(), loaded, names, outcome, cohort, hour, id)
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
