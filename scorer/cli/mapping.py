"""`msofa map`, which drafts a site's file from its export or its archive of messages."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.console import progress_bars, say, say_note
from scorer.cli.options import reads_sources
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.runtime.text import split_names

if TYPE_CHECKING:
    from scorer.sources.tables.draft import Draft


def _draft(path: Path, options: ReadOptions) -> "Draft":
    from scorer.sources import events_file, find_reader, tables
    from scorer.sources.draft_codes import draft_codes
    from scorer.sources.tables.draft import Draft, draft_tables
    from scorer.sources.tables.files import Export
    from scorer.vocabulary.site_file import read_site_file

    if not path.exists():
        raise UnusableInput(f"{path} does not exist")
    site, reader, export = read_site_file(options.items), find_reader(path), Export(path)
    if reader and hasattr(reader, "survey"):
        icus = list(split_names([*options.icu_locations.split(","), *site.icu_locations]))
        listed, wards = reader.survey(path, replace(options, icu_locations=",".join(icus) or "*"))
        return draft_codes(export.name, listed, wards, icus, site.words())
    if shipped := tables.shipped_for(export):
        note = f"{export.name} is {tables.SHIPPED[shipped][0]}, and this is its built-in map"
        return Draft(tables.shipped_text(shipped), [note])
    if reader not in (None, events_file):
        raise UnusableInput(f"{export.name} is read without a map: give it to `msofa score` as it is")
    return draft_tables(export, site, options)


@reads_sources
def draft_map(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE", help="A folder or a file of tables, HL7 messages or FHIR resources."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The site's file to write, such as site.toml.")],
    *,
    reading: ReadOptions,
) -> None:
    """Draft the map by which other commands read a hospital's own tables or codes."""
    from scorer.io.output import atomic, check_writable

    check_writable(out, source, reading.items)
    with progress_bars() as show:
        text, notes = _draft(source.expanduser(), replace(reading, progress=show))
    if out.is_file() and (former := out.read_bytes()) != text.encode():  # it may hold hours of edits
        kept = next(path for n in count(1) if not (path := out.with_name(f"{out.name}.{n}.old")).exists())
        kept.write_bytes(former)
        notes.append(f"the former {out.name} is kept as {kept.name}")
    with atomic(out) as file:
        file.write(text.encode())
    for note in notes:
        say_note(note)
    say(f"wrote {out}: check it, and give it as --items")
