"""`msofa stays`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from scorer.cli.console import read_and_report, say, write_stays
from scorer.cli.options import (
    ModelOption,
    RejectsOption,
    RulesOption,
    ScoresOption,
    SourceArgument,
    reads_sources,
)
from scorer.cli.startup import rare_garbage_collection
from scorer.io.options import ReadOptions


@reads_sources
@rare_garbage_collection()
def stays(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of stays to write: .csv, .jsonl or .parquet.")],
    model: ModelOption = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    rejects: RejectsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write one row for each stay: first-day SOFA, Sepsis-3, organ support, risk and outcome."""
    from coefficients.model.file import load_model
    from scorer.io.output import check_output
    from scorer.rows.scoring import plan_for
    from scorer.studies.stay_table import codes_for_stays, stay_tables

    check_output(out, source, rejects)
    loaded = load_model(model)
    plan = plan_for(loaded, rules, scores)
    read = read_and_report(source, replace(reading, codes=codes_for_stays(plan)), rejects)
    _, written = write_stays(stay_tables(read, plan, loaded), out, "summarising", len(read.stay_ids))
    say(f"wrote {written:,} stays to {out}")
