from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import RejectsOption, SourceArgument, reads_sources
from scorer.cli.startup import lean_start

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scorer.io.options import ReadOptions
    from windows.events import Events

_EVENTS_AT_ONCE = 1 << 15


@reads_sources
@lean_start()
def events(
    source: SourceArgument,
    out: Annotated[Path, typer.Option(help="The file of events to write: .jsonl, .csv or .parquet.")],
    rejects: RejectsOption = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Write a source as events, in standard units."""
    from scorer.cli.console import progress_bars, read_aloud, say
    from scorer.events.messages import encode
    from scorer.events.tabular import to_table
    from scorer.io.output import check_output, format_of, write_lines, write_tables

    check_output(out, source, rejects)
    taken = read_aloud(source, reading, rejects).events

    def parts() -> "Iterator[Events]":
        for start in range(0, len(taken), _EVENTS_AT_ONCE):
            show("writing", start, len(taken))
            yield taken.take(slice(start, start + _EVENTS_AT_ONCE))

    with progress_bars() as show:
        if format_of(out) == "jsonl":
            write_lines(map(encode, parts()), out)
        else:
            write_tables(map(to_table, parts()), out)
    say(f"wrote {len(taken):,} events to {out}")
