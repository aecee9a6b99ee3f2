from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scorer.cli.extras import require_report_extra
from scorer.cli.options import ModelOption, ScoresOption, reads_sources
from scorer.cli.study_options import CohortOption, DataArgument, IdOption, OutcomeOption, split_names

if TYPE_CHECKING:
    from scorer.io.options import ReadOptions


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
    reading: "ReadOptions",
) -> None:
    """Write a validation report, with report.json, coefficients.csv and cohort.csv beside it."""
    require_report_extra("evaluate")
    from coefficients.model.file import load_model
    from scorer.studies.evaluating import run_evaluation
    from scorer.studies.request import Request

    judged = load_model(model) if model else None
    request = Request(data, reading, judged, split_names(scores), outcome, cohort, hour, id, split_names(by))
    run_evaluation(request, split, out, Path(model) if model else None)
