"""Where events come from when they are not live: files, and downloads of ICU databases."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.source import Source

# Modules with `recognises(path)`, `form(path, options)` and `read(path, options)`, in the order of trial.
_FOLDER_READERS = ("stored", "mimic", "eicu")
READERS = (*_FOLDER_READERS, "challenge2012", "fhir", "hl7", "events_file")


def find_reader(path: Path) -> ModuleType | None:
    """The first reader that recognises the path. Only the readers tried are imported, to start quickly."""
    names = (name for name in READERS if path.is_dir() or name not in _FOLDER_READERS)
    readers = (import_module(f"{__name__}.{name}") for name in names)
    return next((reader for reader in readers if reader.recognises(path)), None)


def read_source(path: Path | str, options: ReadOptions | None = None) -> Source:
    """Read a file or a download: its events, what was rejected, and notes for the user."""
    from scorer.sources.validation import validate_source  # loads numba, which is slow to import

    path, options = Path(path).expanduser(), options or ReadOptions()
    if reader := find_reader(path):
        form = reader.form(path, options)
        return validate_source(reader.read(path, options), options, form)
    if not path.exists():  # asked last, as a reader may take `set-a` for `set-a.zip`
        raise UnusableInput(f"{path} does not exist")
    raise UnusableInput(
        f"{path} is not an events file, nor the folder of a MIMIC-III, MIMIC-IV, eICU, Challenge 2012 or "
        "FHIR download, nor one of HL7 messages"
    )
