"""`msofa explain`, which says why one row has its numbers."""

from typing import Annotated

import typer

from scorer.cli.console import read_and_report
from scorer.cli.options import ModelOption, RulesOption, SourceArgument, reads_sources
from scorer.cli.startup import rare_garbage_collection
from scorer.io.options import ReadOptions, time_zone


@reads_sources
@rare_garbage_collection()
def explain(
    source: SourceArgument,
    stay: Annotated[str, typer.Option(metavar="ID", help="The row's stay_id.")],
    hour: Annotated[int, typer.Option(min=0, help="The row's hour, counted from 0.")],
    model: ModelOption = None,
    rules: RulesOption = "standard",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which lists every reading.")] = False,
    every_reading: Annotated[bool, typer.Option("--all", help="List every reading in the text too.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Say which readings gave one hour's SOFA, which were ignored, and what makes up the risk."""
    import orjson

    from coefficients.model.file import load_model
    from scorer.explanation import explain_source, reading_for
    from scorer.rows.scoring import plan_for

    loaded = load_model(model)
    plan = plan_for(loaded, rules)
    read = read_and_report(source, reading_for(reading, stay, plan))
    explanation = explain_source(read, stay, hour, plan, loaded)
    if as_json:
        typer.echo(orjson.dumps(explanation.to_dict(), option=orjson.OPT_INDENT_2))
    else:
        typer.echo(explanation.to_text(time_zone(read.timezone or reading.timezone), every_reading))
