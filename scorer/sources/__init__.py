"""Where events come from when they are not live: files, a site's tables, and downloads of ICU databases."""

from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.source import Source

if TYPE_CHECKING:
    from scorer.io.tables import Frame

# Modules with `recognises(path)`, `form(path, options)` and `read(path, options)`, in the order of trial.
_FOLDER_READERS = ("stored", "mimic", "eicu")
READERS = (*_FOLDER_READERS, "challenge2012", "tables", "fhir", "hl7", "events_file")


def _reader(name: str) -> ModuleType:
    """Only the readers that are tried get imported, to start quickly."""
    return import_module(f"{__name__}.{name}")


def find_reader(path: Path, options: ReadOptions | None = None) -> ModuleType | None:
    """The first reader that recognises the path."""
    if options and options.items and (tables := _reader("tables")).is_mapped(path, options):
        return tables
    names = (name for name in READERS if path.is_dir() or name not in _FOLDER_READERS)
    return next((reader for reader in map(_reader, names) if reader.recognises(path)), None)


def _read_one(given: "Path | Frame", options: ReadOptions) -> tuple[Source, str]:
    """A file or a frame of events, or else a table that is mapped or wide."""
    from scorer.io.tables.table import MissingColumn
    from scorer.sources import events_file, tables

    try:
        if isinstance(given, Path):
            return events_file.read(given, options), events_file.form(given, options)
        return events_file.read_rows(given, options), "frame"
    except MissingColumn as error:
        one = given if isinstance(given, Path) else {"the data frame": given}
        if source := tables.read_one_table(one, options):
            return source, "tables"
        raise UnusableInput(f"{error}. For a table of another form, see `msofa map`") from None


def _read(
    given: "PathLike[str] | str | Frame | Mapping[str, Frame]", options: ReadOptions
) -> tuple[Source, str]:
    if isinstance(given, Mapping):
        return _reader("tables").read(given, options), "tables"
    if not isinstance(given, str | PathLike):
        return _read_one(given, options)
    path = Path(given).expanduser()
    if reader := find_reader(path, options):
        if reader.__name__.endswith(".events_file"):
            return _read_one(path, options)
        return reader.read(path, options), reader.form(path, options)
    if not path.exists():  # asked last, as a reader may take `set-a` for `set-a.zip`
        raise UnusableInput(f"{path} does not exist")
    if options.items:
        return _reader("tables").read(path, options), "tables"
    raise UnusableInput(
        f"{path} is not an events file, nor the folder of a MIMIC-III, MIMIC-IV, eICU, CLIF, MEDS, "
        "Challenge or FHIR download, nor one of HL7 messages, nor the --data folder of `msofa run`. "
        "For other tables, draft a map with `msofa map`, and give it as --items"
    )


def read_source(
    source: "PathLike[str] | str | Frame | Mapping[str, Frame]", options: ReadOptions | None = None
) -> Source:
    """Read a path, a table in memory, or an export's tables by name: events, rejects and notes."""
    from scorer.sources.validation import validate_source  # loads numba, which is slow to import

    options = options or ReadOptions()
    read, form = _read(source, options)
    return validate_source(read, options, form)
