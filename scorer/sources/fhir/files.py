"""The resources in an export's files, each as the entry of a Bundle."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from scorer.errors import UnusableInput
from scorer.interop.fhir import resources
from scorer.interop.fhir.mapping import entries_of
from scorer.interop.messages import Unreadable
from scorer.io.file_format import json_records, opened
from scorer.io.options import ReadOptions
from scorer.io.times import LATEST


def _spans_lines(path: Path) -> bool:
    """Whether the file is one resource over many lines. In NDJSON, the next line opens another."""
    with opened(path) as (content, _):
        lines = content.read(4096).removeprefix(BOM_UTF8).strip().splitlines()
    opens, *others = (line.strip() for line in lines or [b""])
    following = next(filter(None, others), b"{")
    return opens.startswith(b"{") and not opens.endswith(b"}") and not following.startswith(b"{")


def texts_in(path: Path, options: ReadOptions) -> Iterator[tuple[str, bytes]]:
    """Each resource as JSON, with where it stands."""
    if not _spans_lines(path):
        for place, numbers, texts in json_records(path, options):
            for number, text in zip(numbers, texts, strict=True):
                yield f"{path.name} {place} {number}", text
        return
    with opened(path) as (content, _):
        whole = content.read().removeprefix(BOM_UTF8)
    try:
        orjson.loads(whole)
    except orjson.JSONDecodeError as error:  # of one reject, nobody would guess that it is the whole file
        raise UnusableInput(f"{path.name} is not JSON: {error}") from None
    yield path.name, whole


def entries_in(text: bytes) -> Any:
    try:
        resource = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Unreadable(str(error)) from None
    if resources.type_of(resource) == "Bundle":
        return entries_of(resources.validate(resource), LATEST - 1)
    return [{"resource": resource}]
