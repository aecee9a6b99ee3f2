"""Where events come from when they are not live: files, and downloads of ICU databases."""

from pathlib import Path

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import challenge2012, eicu, events_file, fhir, mimic
from scorer.sources.source import Source
from scorer.sources.vetting import vetted

# Modules with `recognises(path)`, `form(path, options)` and `read(path, options)`.
# The first that recognises a path reads it.
READERS = (mimic, eicu, challenge2012, fhir, events_file)


def read_source(path: Path | str, options: ReadOptions | None = None) -> Source:
    """A source's events, within the engine's limits, with what was rejected and what the user should know."""
    path, options = Path(path).expanduser(), options or ReadOptions()
    for reader in READERS:
        if reader.recognises(path):
            form = reader.form(path, options)
            return vetted(reader.read(path, options), options, form)
    if not path.exists():  # asked last, as a reader may take `set-a` for `set-a.zip`
        raise UnusableInput(f"{path} does not exist")
    raise UnusableInput(
        f"{path} is not an events file, nor the folder of a MIMIC-III, MIMIC-IV, eICU, Challenge 2012 or "
        "FHIR download"
    )
