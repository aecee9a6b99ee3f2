"""What commands show on stderr: progress, notes, warnings and a summary of rejects."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from scorer.io.options import ReadOptions
from scorer.runtime.text import printable

if TYPE_CHECKING:
    import pyarrow as pa

    from scorer.sources.source import Source
    from scorer.studies.request import Hooks

_SECONDS_BETWEEN_LINES = 10
_COMPILING = "compiling the inner loops, which takes some seconds on the first run after an install"


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def say_note(note: str) -> None:
    say(f"note: {note}")


def say_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def say_unused(when: str, **options: object) -> None:
    """Names each option whose value is true as having no effect `when`, such as "with --frozen"."""
    from scorer.sources.unused_options import unused_option_notes

    for note in unused_option_notes(when, **options):
        say_note(note)


@contextmanager
def progress_bars(*, or_lines: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Gives `show(label, done, total)`, which draws a bar for each label if stderr is a terminal.

    Without a terminal it shows nothing, or with `or_lines` at most one line for a label in 10 seconds.
    """
    said_at: dict[str, float] = {}

    def write(label: str, done: int, total: int) -> None:
        if (
            or_lines
            and done < total
            and time.monotonic() - said_at.get(label, -math.inf) > _SECONDS_BETWEEN_LINES
        ):
            said_at[label] = time.monotonic()
            say(f"{label}: {done:,} of {total:,}" if done else f"{label}...")

    if not sys.stderr.isatty():
        yield write
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    bars = Progress(console=Console(stderr=True), transient=True)

    def show(label: str, done: int, total: int) -> None:
        if label not in tasks:
            bars.start()  # not sooner, so that earlier steps can have the terminal
            tasks[label] = bars.add_task(escape(label))
        bars.update(tasks[label], completed=done, total=total)

    try:
        yield show
    finally:
        bars.stop()


def read_and_report(path: Path, options: ReadOptions, rejects_file: Path | None = None) -> "Source":
    """Reads a source with progress bars, then shows its notes and counts its rejects by reason."""
    from scorer.io.output import check_output, write_tables
    from scorer.sources import read_source
    from scorer.sources.source import SourceReject, rejects_table
    from scorer.sources.validation import MostlyRejected, reject_summary
    from windows.compiled import on_compiling

    def write_rejects(rejects: Sequence[SourceReject]) -> None:
        if rejects_file:
            write_tables([rejects_table(rejects)], rejects_file)

    if rejects_file:
        check_output(rejects_file, path)
    try:
        with on_compiling(lambda: say_note(_COMPILING)), progress_bars() as show:
            source = read_source(path, replace(options, progress=show))
    except MostlyRejected as error:
        write_rejects(error.rejects)  # the user needs them to mend the file
        raise
    write_rejects(source.rejects)
    for note in source.notes:
        say_note(note)
    for line in reject_summary(source):
        say(line)
    return source


def write_stays(tables: Iterable["pa.Table"], out: Path, label: str, total: int) -> tuple[int, int]:
    """Writes tables that each hold whole stays, with a progress bar. Returns how many rows and stays."""
    from scorer.io.output import write_tables

    rows = stays = 0

    def counted() -> Iterator["pa.Table"]:
        nonlocal rows, stays
        for table in tables:
            rows, stays = rows + len(table), stays + len(table["stay_id"].unique())
            show(label, stays, total)
            yield table

    with progress_bars() as show:
        write_tables(counted(), out)
    return rows, stays


def study_hooks() -> "Hooks":
    from scorer.studies.request import Hooks

    return Hooks(read_and_report, say_note)
