from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import (
    ModelOption,
    RejectsOption,
    RulesOption,
    ScoresOption,
    SourceArgument,
    reads_sources,
)
from scorer.cli.startup import lean_start

if TYPE_CHECKING:
    from collections.abc import Iterator

    import pyarrow as pa

    from scorer.io.options import ReadOptions


@reads_sources
@lean_start()
def score(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of rows to write: .csv, .jsonl or .parquet.")],
    model: ModelOption = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    rejects: RejectsOption = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Write SOFA and risk for every hour of every stay."""
    from dataclasses import replace

    from coefficients.model.file import load_model
    from scorer.cli.console import progress_bars, read_aloud, say
    from scorer.io.output import check_output, format_of, write_tables
    from scorer.rows.scoring import plan_for, scored_rows

    check_output(out, source, rejects)
    fitted = load_model(model)
    plan = plan_for(fitted, rules, scores)
    events = read_aloud(source, replace(reading, codes=plan.codes), rejects).events
    rows = stays = 0

    def counted() -> "Iterator[pa.Table]":
        nonlocal rows, stays
        for table in scored_rows(events, plan, fitted, numbered_lists=format_of(out) == "parquet"):
            rows, stays = rows + len(table), stays + len(table["stay_id"].unique())
            show("scoring", stays, len(events.stay_ids))
            yield table

    with progress_bars() as show:
        write_tables(counted(), out)
    say(f"wrote {rows:,} rows of {stays:,} stays to {out}")
