"""An eICU Collaborative Research Database download, demo or full."""

from pathlib import Path

from scorer.sources.records.folder import find_tables, read_header
from scorer.sources.source import ReadOptions, Source


def recognises(path: Path) -> bool:
    """By any of its main tables, so that a missing one can be named."""
    tables = find_tables(path)
    found = [tables[name] for name in ("patient", "lab", "vitalaperiodic", "intakeoutput") if name in tables]
    return any("patientunitstayid" in read_header(file) for file in found)


def read(path: Path, options: ReadOptions) -> Source:
    from scorer.sources.records import eicu

    return eicu.read(path, options)
