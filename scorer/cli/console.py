"""What commands show on stderr while they read a source: progress, notes and a summary of rejects."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scorer.io.options import ReadOptions
from scorer.io.output import check_output, write_tables
from scorer.sources import read_source
from scorer.sources.source import Source, SourceReject
from scorer.sources.unused_options import unused_option_notes
from scorer.sources.validation import MostlyRejected, reject_summary


def say(line: str) -> None:
    """Lines quote what is in users' files, which must not steer the terminal."""
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


def say_idle(when: str, **options: object) -> None:
    """Names the options, among those with a true value, that can have no effect `when`."""
    for note in unused_option_notes(when, **options):
        say(f"note: {note}")


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Gives `show(label, done, total)`, which draws a bar for each label if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda label, done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True) as bars:

        def show(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(escape(label))
            bars.update(tasks[label], completed=done, total=total)

        yield show


def _write_rejects(rejects: Sequence[SourceReject], path: Path | None) -> None:
    import pyarrow as pa

    if path is not None:
        columns = {
            name: pa.array([reject[at] for reject in rejects], pa.string())
            for at, name in enumerate(SourceReject._fields)
        }
        write_tables([pa.table(columns)], path)


def read_aloud(path: Path, options: ReadOptions, rejects_file: Path | None = None) -> Source:
    """`read_source`, with progress bars, then its notes and its rejects by cause."""
    if rejects_file is not None:
        check_output(rejects_file, path)
    try:
        with progress_bars() as show:
            source = read_source(path, replace(options, progress=show))
    except MostlyRejected as error:
        _write_rejects(error.rejects, rejects_file)  # they are what the user needs to mend the file
        raise
    _write_rejects(source.rejects, rejects_file)
    for note in source.notes:
        say(f"note: {note}")
    for line in reject_summary(source):
        say(line)
    return source
