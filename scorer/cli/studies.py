"""`msofa fit`, `evaluate` and `recalibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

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

if TYPE_CHECKING:
    from coefficients.model.model import Model


@reads_sources
def fit(
    sources: SourcesArgument,
    out: Annotated[Path, typer.Option(help="The model file to write (JSON).", show_default=False)],
    kind: Annotated[
        Literal["msofa", "plus", "full"],
        typer.Option(
            help="Regressions on SOFA's 13 variables; curves and trends of them; or all vitals and labs."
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
    rules: RulesOption = "standard",
    *,
    reading: ReadOptions,
) -> None:
    """Fit a risk model, holding out a tenth of the patients for `evaluate`."""
    from coefficients.fitting.fit import KINDS, fit_model
    from coefficients.model.file import model_files, patient_list_path
    from scorer.cli.console import read_aloud, say
    from scorer.io.output import check_writable, write_together
    from scorer.rows.scoring import parse_rules
    from scorer.studies.training import labelled_rows
    from windows.catalogue import RAW_VARIABLES
    from windows.plan import Plan

    check_writable(out, *sources)
    features = tuple(name for name in KINDS[kind].inputs if name not in RAW_VARIABLES)
    plan = Plan(rules=parse_rules(rules), features=features)
    table = labelled_rows(
        (read_aloud(path, replace(reading, codes=plan.codes)) for path in dict.fromkeys(sources)),
        plan,
        outcome=outcome,
        cohort=cohort,
        every=KINDS[kind].every,
        note=lambda text: say(f"note: {text}"),
    )
    model = fit_model(table, kind, rules=plan.rules, cohort=cohort, stride=stride)
    write_together(model_files(model, out))
    for line in _describe(model):
        say(line)
    say(f"{patient_list_path(out)} tells `evaluate` who was trained on. It is patient data; {out} is not.")


def _describe(model: "Model") -> list[str]:
    place = {"icu": "the ICU", "hospital": "hospital"}
    lines = [f"{model.version} predicts death in {place[model.outcome]}. It was fitted on:"]
    lines += [
        f"  {data.name}: {data.stays:,} stays, {data.deaths:,} deaths in {place[data.outcome]}"
        for data in model.data
    ]
    if model.supported_until is not None and model.supported_until < 0:
        return [
            *lines,
            "note: these are too few deaths to rely on, so every row will be marked `extrapolated`",
        ]
    return [*lines, f"Rows after hour {model.supported_until} will be marked `extrapolated`."]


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
    """Write a validation report, with report.json, coefficients.csv and cohort.csv beside it."""
    require_report_extra("evaluate")
    from coefficients.model.file import load_model
    from scorer.studies.evaluating import run_evaluation
    from scorer.studies.request import Request

    judged = load_model(model) if model else None
    request = Request(data, reading, judged, split_names(scores), outcome, cohort, hour, id, split_names(by))
    run_evaluation(request, split, out, Path(model) if model else None)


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
    from scorer.studies.recalibrating import run_recalibration
    from scorer.studies.request import Request
    from windows.scores import NAMES

    if model and not scores and model.lower() in NAMES and not Path(model).exists():
        scores = model
        model = None
    if len(names := split_names(scores)) + bool(model) > 1:
        raise UnusableInput("one thing is recalibrated at a time: give --model, or one name in --scores")
    request = Request(data, reading, None if names else load_model(model), names, outcome, cohort, hour, id)
    run_recalibration(request, out, report, Path(model) if model else None)
