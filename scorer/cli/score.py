"""`msofa score` and `msofa events`, which read a source and write one table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.console import progress_bars, read_and_report, say, write_stays
from scorer.cli.options import (
    ColumnsOption,
    ModelOption,
    RejectsOption,
    RulesOption,
    ScoresOption,
    SourceArgument,
    reads_sources,
)
from scorer.cli.startup import rare_garbage_collection
from scorer.io.options import ReadOptions

if TYPE_CHECKING:
    from windows.events import Events

_EVENTS_AT_ONCE = 1 << 15


@reads_sources
@rare_garbage_collection()
def score(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of rows to write: .csv, .jsonl or .parquet.")],
    model: ModelOption = None,
    rules: RulesOption = "standard",
    scores: ScoresOption = "",
    columns: ColumnsOption = "",
    rejects: RejectsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write SOFA and risk for every hour of every stay."""
    from coefficients.model.file import load_model
    from scorer.io.output import check_output, format_of
    from scorer.rows.scoring import plan_for, scored_rows

    check_output(out, source, rejects)
    loaded = load_model(model)
    plan = plan_for(loaded, rules, scores, columns)
    read = read_and_report(source, replace(reading, codes=plan.codes), rejects)
    tables = scored_rows(read.parts(), plan, loaded, numbered=format_of(out) == "parquet")
    rows, stays = write_stays(tables, out, "scoring", len(read.stay_ids))
    say(f"wrote {rows:,} rows of {stays:,} stays to {out}")


@reads_sources
@rare_garbage_collection()
def events(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of events to write: .jsonl, .csv or .parquet.")],
    rejects: RejectsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a source as events, in standard units."""
    from scorer.events.messages import encode
    from scorer.events.tabular import to_table
    from scorer.io.output import check_output, format_of, write_lines, write_tables

    check_output(out, source, rejects)
    read = read_and_report(source, reading, rejects)
    count = sum(read.code_counts.values())

    def parts() -> Iterator["Events"]:
        done = 0
        for part in read.parts():
            for start in range(0, len(part), _EVENTS_AT_ONCE):
                show("writing", done + start, count)
                yield part.take(slice(start, start + _EVENTS_AT_ONCE))
            done += len(part)

    with progress_bars() as show:
        if format_of(out) == "jsonl":
            write_lines(map(encode, parts()), out)
        else:
            write_tables(map(to_table, parts()), out)
    say(f"wrote {count:,} events to {out}")
