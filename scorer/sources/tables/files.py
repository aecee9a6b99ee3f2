"""The files of an export, in a folder, a zip file or memory, as batches of rows."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

import numpy as np

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import Frame, Table, read_table, read_tables
from windows.arrays import Ints

_TEXT_ENDINGS = (".csv", ".psv", ".tsv", ".txt")
_SMALL_FILE, _JOINED_BYTES = 1 << 20, 1 << 23
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*"}

Given = Path | Mapping[str, Frame]


class FileBatch(NamedTuple):
    """Rows of one file, or of several small ones that were joined."""

    table: Table
    files: Sequence[str]
    starts: Ints  # for each file, the lines that stand before it

    def file_of(self, rows: Ints) -> Ints:
        return np.maximum(np.searchsorted(self.starts, self.table.line_numbers[rows]) - 1, 0)

    def where(self, row: int) -> tuple[str, str]:
        """A row's file, and its line there."""
        if len(self.files) == 1:
            return self.files[0], self.table.where(row)
        file = int(self.file_of(np.array([row]))[0])
        return self.files[file], f"line {self.table.line_numbers[row] - self.starts[file]}"


def stem(file: str) -> str:
    """A file's name without its folder and its ending.

    >>> stem("setA/p01.psv.gz")
    'p01'
    """
    return PurePosixPath(re.sub(r"(?i)\.gz$", "", file)).stem


@cache
def wildcard(pattern: str) -> re.Pattern[str]:
    """`*` is any part of a name, and `**/` any folders. Letter case is ignored."""
    parts = re.split(r"(\*\*/|\*)", pattern.replace("\\", "/").removeprefix("./"))
    return re.compile("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts), re.IGNORECASE)


def _is_shown(file: str) -> bool:
    """Not what an operating system or an open workbook leaves beside the files."""
    return not any(part.startswith((".", "~$", "__MACOSX")) for part in file.split("/"))


class Export:
    """The files at a path, by their names within it. A zip file counts as a folder."""

    def __init__(self, given: Given) -> None:
        self.frames = {} if isinstance(given, Path) else dict(given)
        self.name = given.resolve().name if isinstance(given, Path) else "the data frames"
        self.damaged: list[str] = []
        self._paths: dict[str, Path] = {}
        self._zipped: dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]] = {}
        if isinstance(given, Path) and given.is_dir():
            for path in sorted(given.rglob("*")):
                if _is_shown(name := path.relative_to(given).as_posix()) and path.is_file():
                    self._add(name, path, f"{name}/")
        elif isinstance(given, Path) and given.is_file():
            self._add(given.name, given, "")
        self.files = [*self._paths, *self._zipped, *self.frames]

    def _add(self, name: str, path: Path, folder: str) -> None:
        if path.suffix.lower() != ".zip":
            self._paths[name] = path
            return
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, OSError):
            self.damaged.append(name)
            return
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if not member.is_dir() and _is_shown(member.filename):
                self._zipped[folder + member.filename] = archive, member

    def matching(self, patterns: Sequence[str], table: str = "") -> list[str]:
        """A data frame goes by the name of its table in the map, or of its file."""
        if table in self.frames:
            return [table]
        if self.frames:
            patterns = [*patterns, *map(stem, patterns)]
        compiled = list(map(wildcard, patterns))
        return [file for file in self.files if any(pattern.fullmatch(file) for pattern in compiled)]

    @contextmanager
    def _opened(self, file: str) -> Iterator[IO[bytes]]:
        try:
            archive, member = self._zipped.get(file, (None, ""))
            with archive.open(member) if archive else self._paths[file].open("rb") as content:
                yield content
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise UnusableInput(f"{file} is damaged, or cannot be read: {error}") from None

    @contextmanager
    def source(self, file: str) -> Iterator[Path | Frame]:
        if file not in self._zipped:
            yield self._paths[file] if file in self._paths else self.frames[file]
            return
        with TemporaryDirectory() as folder:
            path = Path(folder, PurePosixPath(file).name)
            with self._opened(file) as content, path.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            yield path

    def first_line(self, file: str) -> bytes:
        """Of a plain text file. Empty for any other."""
        if file in self.frames or not file.lower().endswith(_TEXT_ENDINGS):
            return b""
        with self._opened(file) as content:
            return content.readline(1 << 16)

    def column_names(self, file: str) -> set[str]:
        """At a glance, by which to know a format: empty if they cannot be read."""
        with suppress(UnusableInput, OSError, ValueError):
            if file in self.frames:
                return set(read_table(self.frames[file]).names)
            if line := self.first_line(file):
                return set(re.findall(r"\w+", line.decode(errors="replace")))
            from pyarrow.parquet import read_schema

            with self.source(file) as source:
                return set(read_schema(source).names)
        return set()

    def _small_text(self, file: str, required: Sequence[str]) -> bytes:
        """The content of a small file that can be joined to others: a header, and then whole lines."""
        if file in self.frames or not file.lower().endswith(_TEXT_ENDINGS):
            return b""
        with self._opened(file) as content:
            text = content.read(_SMALL_FILE).replace(b"\r\n", b"\n")
            if content.read(1):
                return b""
        header, last = text.partition(b"\n")[0], text.rpartition(b"\n")[2]
        delimiter = max(b",;\t|", key=header.count)
        is_whole = not last or last.count(delimiter) == header.count(delimiter)
        has_header = header.count(delimiter) and all(name.encode() in header for name in required[:1])
        return text.removesuffix(b"\n") + b"\n" if is_whole and has_header and b"\r" not in text else b""

    def batches(
        self, files: Sequence[str], options: ReadOptions, required: Sequence[str]
    ) -> Iterator[FileBatch]:
        """Small files with one header are joined, as a table for each would be many times slower."""
        held: dict[str, bytes] = {}
        header, size = b"", 0
        for file in files:
            text = self._small_text(file, required) if len(files) > 1 else b""
            if held and (size > _JOINED_BYTES or not text.startswith(header)):
                yield from self._joined(held, options, required)
                held, size = {}, 0
            if text:
                held[file], header, size = text, text[: text.index(b"\n") + 1], size + len(text)
            else:
                yield from self._alone(file, options, required)
        yield from self._joined(held, options, required)

    def _alone(self, file: str, options: ReadOptions, required: Sequence[str]) -> Iterator[FileBatch]:
        with self.source(file) as source:
            for table in read_tables(source, options, required, keep_damaged=True):
                table.name = file
                yield FileBatch(table, [file], np.zeros(1, np.int64))

    def _joined(
        self, held: dict[str, bytes], options: ReadOptions, required: Sequence[str]
    ) -> list[FileBatch]:
        if len(held) > 1:
            # After an error the files are read one by one, so that the message names the right one.
            with suppress(UnusableInput), TemporaryDirectory() as folder:
                path = Path(folder, "joined.csv")
                path.write_bytes(b"".join(held.values()))
                table = read_table(path, options, required)
                table.name = f"{next(iter(held))} and the files after it"
                lines = np.array([text.count(b"\n") for text in held.values()])
                return [FileBatch(table, list(held), np.cumsum(lines) - lines)]
        return [batch for file in held for batch in self._alone(file, options, required)]
