"""Finding a download's tables, whatever their letter case and compression."""

import csv
import gzip
import zlib
from pathlib import Path

from scorer.errors import UnusableInput

LONGEST_HEADER = 1 << 16
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error)
_MODULES = ("core", "hosp", "icu")  # the subfolders of MIMIC-IV


def find_tables(folder: Path) -> dict[str, Path]:
    """Files by lower-case table name. A `.csv.gz` holds over a `.csv`, as only it can prove itself whole."""
    if not folder.is_dir():
        return {}
    places = [folder, *(entry for entry in folder.iterdir() if entry.name in _MODULES and entry.is_dir())]
    files = sorted(file for place in places for file in place.iterdir() if file.is_file())
    return {
        file.name.lower().removesuffix(suffix): file
        for suffix in (".csv", ".csv.gz")
        for file in files
        if file.name.lower().endswith(suffix)
    }


def compressed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def damaged(file: Path, cause: object) -> UnusableInput:
    return UnusableInput(f"{file} is truncated or damaged: {str(cause).splitlines()[0][:200]}")


def read_header(file: Path) -> list[str]:
    """A table's column names, in lower case."""
    try:
        with gzip.open(file) if compressed(file) else file.open("rb") as stream:
            line = stream.readline(LONGEST_HEADER)
        if not line:
            raise damaged(file, "it is empty")
        return [name.strip().lower() for name in next(csv.reader([line.decode("utf-8-sig", "replace")]))]
    except (*DAMAGE, csv.Error) as error:
        raise damaged(file, error) from None


def mimic_release(folder: Path) -> int | None:
    """3 or 4 for a folder with any of MIMIC's main tables, so that a missing one can be named."""
    tables = find_tables(folder)
    for name in ("icustays", "chartevents", "outputevents", "labevents"):
        if name in tables:
            return 3 if {"icustay_id", "row_id"}.intersection(read_header(tables[name])) else 4
    return None
