"""Files as bytes and as lines, whether gzipped or not."""

import codecs
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, compress, count
from pathlib import Path
from typing import BinaryIO, Literal, cast

import orjson
from isal import igzip, isal_zlib

from scorer.errors import UnusableInput
from scorer.io.json import dump_each
from scorer.io.options import ReadOptions

_GZIP = b"\x1f\x8b"


@contextmanager
def opened(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Open a file. Yields its uncompressed content, and the raw file, whose position shows the progress."""
    try:
        with path.open("rb") as file:
            content = igzip.open(file) if file.peek(2)[:2] == _GZIP else file  # type: ignore[no-untyped-call]
            yield cast(BinaryIO, content), file
    except EOFError:
        raise UnusableInput(f"{path.name} is truncated: its gzip data ends early") from None
    except (gzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise UnusableInput(f"{path.name} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise UnusableInput(f"cannot read {path}: {error.strerror or error}") from None


def form_of(path: Path, options: ReadOptions) -> Literal["parquet", "workbook", "json", "delimited"]:
    """Detect a file's format from its first bytes. Its name counts only where they leave doubt."""
    with opened(path) as (content, _):
        start = content.read(4096)
    if not start:
        raise UnusableInput(f"{path.name} is empty")
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if start.startswith(b"PAR1") or ending == ".parquet":
        return "parquet"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    braced = start.decode(options.encoding, "ignore").lstrip("\ufeff \t\r\n").startswith("{")
    return "json" if braced or ending in (".jsonl", ".ndjson", ".json") else "delimited"


def text_blocks(
    path: Path, options: ReadOptions, size: int, errors: str = "strict", newline: str | None = None
) -> Iterator[str]:
    """The text, some whole lines at a time. `errors` and `newline` are those of `open`."""
    total = path.stat().st_size
    with opened(path) as (content, file):
        text = io.TextIOWrapper(content, options.encoding, errors, newline)
        try:
            for number, block in enumerate(iter(lambda: text.read(size) + text.readline(), "")):
                options.progress(f"reading {path.name}", file.tell(), total)
                block = block.replace("\ufeff", "")  # joined files have a byte-order mark at each joint
                if number == 0 and "\0" in block[:4]:  # UTF-16 can decode as UTF-8 without an error
                    raise UnicodeError
                yield block
        except UnicodeError:
            raise UnusableInput(
                f"{path.name} is not {codecs.lookup(options.encoding).name} text: save it as UTF-8, "
                "or name its encoding with --encoding (such as cp1252 or utf-16)"
            ) from None


def _is_cut_short(line: str) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return line.lstrip().startswith("{") and not line.rstrip().endswith("}")
    return False


def json_records(path: Path, options: ReadOptions) -> Iterator[tuple[str, list[int], list[bytes]]]:
    """Batches of JSON texts with what they are (`line`, or `item` of one array) and their numbers."""
    # A byte that cannot be decoded spoils only its own line.
    blocks = text_blocks(path, options, 1 << 19, "surrogateescape")
    first = next(blocks, "")
    if first.lstrip().startswith("["):
        first += "".join(blocks)
        try:
            items = dump_each(orjson.loads(first))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            if path.name.lower().removesuffix(".gz").endswith(".json"):
                raise UnusableInput(f"{path.name} is not JSON: {error}") from None
        else:
            yield "item", list(range(1, len(items) + 1)), items
            return
    done = 0
    for block in chain([first], blocks):
        lines = block.encode(errors="surrogateescape").split(b"\n")
        if _is_cut_short(lines[-1].decode(errors="replace")):
            raise UnusableInput(
                f"{path.name} is truncated: it ends in the middle of line {done + len(lines)}"
            )
        numbers = compress(count(done + 1), map(bytes.strip, lines))
        yield "line", list(numbers), list(filter(bytes.strip, lines))
        done += len(lines) - 1
