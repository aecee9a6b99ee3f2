"""FHIR R4 in files: a bulk export's NDJSON, or Bundles. The gateway's mapping, without its pseudonyms."""

from collections import Counter
from pathlib import Path
from typing import Any

from scorer.errors import UnusableInput
from scorer.io.file_format import opened
from scorer.io.options import ReadOptions
from scorer.sources.source import Source

_ENDINGS = (".ndjson", ".jsonl", ".json")


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _holds_resources(path: Path) -> bool:
    try:
        with opened(path) as (content, _):
            start = content.read(1 << 18)
    except UnusableInput:  # a damaged file must be reported when it is read, and not passed over
        return _ending(path) == ".ndjson"
    return b'"resourceType"' in start and b'"stay_id"' not in start


def resource_files(path: Path) -> list[Path]:
    found = [path]
    if path.is_dir():
        inside = [*path.iterdir(), *(path / "fhir").glob("*")]  # where PhysioNet's download has them
        found = [one for one in inside if _ending(one) in _ENDINGS]
    return sorted(one for one in found if one.is_file() and _holds_resources(one))


def recognises(path: Path) -> bool:
    return bool(resource_files(path))


def form(path: Path, options: ReadOptions) -> str:
    return "fhir"


def survey(path: Path, options: ReadOptions) -> tuple[list[dict[str, Any]], Counter[str]]:
    """The list of unknowns, and the wards seen."""
    from scorer.sources.fhir.export import survey_export

    return survey_export(resource_files(path), options)


def read(path: Path, options: ReadOptions) -> Source:
    from scorer.sources.fhir.export import read_export  # its pydantic models are slow to build

    return read_export(path.resolve().name, resource_files(path), options)
