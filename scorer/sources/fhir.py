"""FHIR R4 as NDJSON: a bulk export's folder, or one file. The gateway's mapping, without its pseudonyms."""

from pathlib import Path

from scorer.errors import UnusableInput
from scorer.sources.source import ReadOptions, Source
from scorer.tables.opening import opened

_ENDINGS = (".ndjson", ".jsonl")


def _holds_resources(path: Path) -> bool:
    try:
        with opened(path) as (content, _):
            first_line = content.read(1 << 20).lstrip().partition(b"\n")[0]
    except UnusableInput:  # a damaged file of a folder is reported when it is read
        return path.name.lower().removesuffix(".gz").endswith(".ndjson")
    return b'"resourceType"' in first_line and b'"stay_id"' not in first_line


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    found = [*path.iterdir(), *(path / "fhir").glob("*")]  # where PhysioNet's download has them
    return sorted(
        one for one in found if one.name.lower().removesuffix(".gz").endswith(_ENDINGS) and one.name[0] != "."
    )


def recognises(path: Path) -> bool:
    return any(map(_holds_resources, _files(path)))


def read(path: Path, options: ReadOptions) -> Source:
    from scorer.gateway.fhir.export import read_export

    return read_export(path.resolve().name, _files(path), options)
