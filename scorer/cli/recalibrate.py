from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.extras import require_report_extra
from scorer.cli.options import ModelOption, reads_sources
from scorer.cli.study_options import CohortOption, DataArgument, IdOption, OutcomeOption, split_names
from scorer.errors import UnusableInput

if TYPE_CHECKING:
    from scorer.io.options import ReadOptions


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
    reading: "ReadOptions",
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
