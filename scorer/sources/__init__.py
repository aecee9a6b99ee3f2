"""Where events come from when they are not live: files, and downloads of ICU databases."""

from importlib import import_module
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.sources.source import ReadOptions, Source

# Modules with `recognises(path)` and `read(path, options)`. The first that recognises a path reads it.
READERS = ("mimic4", "mimic3", "eicu", "challenge2012", "fhir", "events_file")


def read_source(path: Path | str, options: ReadOptions | None = None) -> Source:
    """A source's events, within the engine's limits, with what was rejected and what the user should know."""
    from scorer.sources.vetting import vetted  # it loads the engine, which users of `source` may not need

    path, options = Path(path).expanduser(), options or ReadOptions()
    for name in READERS:
        reader = import_module(f"{__name__}.{name}")
        if reader.recognises(path):
            form = reader.form(path, options) if hasattr(reader, "form") else name
            return vetted(reader.read(path, options), options, form)
    if not path.exists():  # asked last, as a reader may take `set-a` for `set-a.zip`
        raise UnusableInput(f"{path} does not exist")
    raise UnusableInput(
        f"{path} is not an events file, nor the folder of a MIMIC-III, MIMIC-IV, eICU, Challenge 2012 or "
        "FHIR download"
    )
