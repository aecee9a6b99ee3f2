"""The PhysioNet/CinC Challenge 2012: one text file for the first 48 hours of each stay."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.runtime.prefetch import prefetch
from scorer.sources.database.batch import Batch
from scorer.sources.database.collector import NO_VALUE, Collector, codes_of, unrecorded, with_urine_ids
from scorer.sources.database.raw import labels_at, map_names, named, raw_events, take
from scorer.sources.database.stays import StayIndex, add_outcomes
from scorer.sources.source import Source, SourceReject
from scorer.vocabulary.item_map import Items, load_items
from windows.arrays import HOUR, MINUTE, NEVER
from windows.intake import Labels

ADMISSION_MS = 1_325_376_000_000  # the records have no dates, so all begin on 2012-01-01 at 00:00
LENGTH = 48 * HOUR
UNKNOWN = "-1"

_SET = re.compile(r"set-[a-z](\.zip)?", re.IGNORECASE)
_RECORD = re.compile(r"(?:^|/)([0-9]{1,15})\.txt$")
_HEADER = ("time", "parameter", "value")
_CLOCK = re.compile(r"\s*([0-9]{1,4}):([0-5][0-9])(:00)?\s*")
_RECORDS_AT_ONCE = 500
_NOTES_AT_ONCE = 5


def _holds_records(path: Path) -> bool:
    if path.is_dir():
        return any(_RECORD.search(entry.name) for entry in path.iterdir())
    if path.suffix.lower() != ".zip" or not path.is_file():
        return False
    if _SET.fullmatch(path.name):  # even if damaged, so that the damage is named
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return any(map(_RECORD.search, archive.namelist()))
    except zipfile.BadZipFile:
        return False


def _sets(path: Path) -> list[Path]:
    """The sets at a path. One that is there both zipped and unpacked counts once."""
    if not path.exists() and _SET.fullmatch(path.name):
        path = path.with_name(f"{path.name}.zip")
    if _holds_records(path):
        return [path]
    inside = sorted(path.iterdir()) if path.is_dir() else []
    found = {
        entry.stem.lower(): _sets(entry) for entry in inside if _SET.fullmatch(entry.name) and _sets(entry)
    }
    return [one for sets in found.values() for one in sets]


def recognises(path: Path) -> bool:
    return bool(_sets(path))


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise UnusableInput(f"{path} is truncated or damaged ({error}): download it again") from None


def _records(path: Path, archives: ExitStack) -> dict[int, Callable[[], bytes]]:
    """A set's records by number, each as a function that reads it."""
    if path.is_dir():
        return {
            int(match[1]): one.read_bytes for one in path.iterdir() if (match := _RECORD.search(one.name))
        }
    with _unzipping(path):
        archive = archives.enter_context(zipfile.ZipFile(path))
    read = _unzipping(path)(archive.read)
    return {
        int(match[1]): partial(read, name) for name in archive.namelist() if (match := _RECORD.search(name))
    }


def _lines(record: bytes) -> tuple[tuple[str, ...], bytes]:
    """A file's column names and its rows, each ended by one line feed."""
    header, *rows = record.splitlines() or [b""]
    names = header.decode("utf-8-sig", "replace").lower().replace('"', "").split(",")
    return tuple(name.strip() for name in names), b"\n".join([*filter(None, rows), b""])


def _parse(records: dict[int, bytes]) -> tuple[Batch, list[int]]:
    """The rows of these records, and how many each has."""
    bodies = []
    for number, record in records.items():
        header, body = _lines(record)
        if header != _HEADER or not body:
            raise UnusableInput(
                f"record {number}.txt needs the header Time,Parameter,Value and rows below it"
            )
        bodies.append(body)
    counts = [body.count(b"\n") for body in bodies]
    try:
        batch = Batch(b"".join(bodies), _HEADER, dict.fromkeys(_HEADER, "label"))
        cause = "a quote is not closed"
        if len(batch) == sum(counts):
            return batch, counts
    except pa.ArrowInvalid as error:
        cause = str(error).splitlines()[0]
    if len(records) > 1:  # find the one at fault
        for number, record in records.items():
            _parse({number: record})
    raise UnusableInput(f"record {next(iter(records))}.txt is truncated or damaged: {cause}")


def _time(clock: str) -> int:
    match = _CLOCK.fullmatch(clock)
    return ADMISSION_MS + int(match[1]) * HOUR + int(match[2]) * MINUTE if match else NEVER


def _note_unread(collector: Collector, parameters: Labels) -> None:
    for index in np.unique(parameters.indices)[:_NOTES_AT_ONCE].tolist():
        if (note := f"the parameter {parameters.names[index][:60]!r} is not read") not in collector.notes:
            collector.notes.append(note)


def _add_records(collector: Collector, items: Items, batch: Batch, counts: list[int], first: int) -> None:
    parameter = batch.labels("parameter")
    sink, entry = collector.sink("records"), items.find(parameter)
    _note_unread(collector, labels_at(parameter, (entry == 0) & ~named(parameter, "recordid", "")))
    clock, value = batch.labels("time"), batch.labels("value")
    time = map_names(clock, _time, np.int64)
    stay = np.repeat(np.arange(first, first + len(counts), dtype=np.int32), counts)
    for row in np.flatnonzero((entry > 0) & (time == NEVER)).tolist():
        name, detail = collector.stays.names[stay[row]], f"{clock.at(row)[:60]!r} is not hours:minutes"
        sink.rejects.append(SourceReject(f"{name}.txt", "malformed", detail, name))
    given = map_names(value, lambda name: name.strip().removesuffix(".0") != UNKNOWN)
    rows = np.flatnonzero((entry > 0) & given)
    line = np.arange(len(stay)) - np.repeat(np.cumsum(counts) - counts, counts)
    raw = raw_events(stay[rows], time[rows], codes_of(items, entry[rows]), labels_at(value, rows))
    if collector.options.origins:
        lines = [f"line {line[row] + 2} of {collector.stays.names[stay[row]]}.txt" for row in rows.tolist()]
        raw = sink.traced(raw, labels_at(parameter, rows), Labels.of(lines))
    raw, has_value = items.translate(entry[rows], raw)
    sink.leave_out(raw, ~has_value, NO_VALUE)
    # The records do not say where urine came from, so each of a record's rows is a reading of its own.
    urine = items.having(entry[rows], code="urine")
    sink.add(take(raw, has_value & ~urine))
    sink.add(with_urine_ids(take(raw, has_value & urine), line[rows[has_value & urine]]))


def _deaths(sets: list[Path]) -> dict[int, float]:
    """Who died in hospital. The files' other columns (SAPS, SOFA, lengths of stay) are never read."""
    folders = {folder for path in sets for folder in (path, *path.absolute().parents[:2]) if folder.is_dir()}
    names = {f"outcomes-{path.stem[-1]}.txt".lower() if _SET.fullmatch(path.name) else "" for path in sets}
    died: dict[int, float] = {}
    for file in sorted(file for folder in folders for file in folder.glob("[Oo]utcomes*.txt")):
        if "" not in names and file.name.lower() not in names:
            continue
        header, body = _lines(file.read_bytes())
        for column in ("RecordID", "In-hospital_death"):
            if column.lower() not in header:
                raise UnusableInput(f"{file} has no column {column}")
        try:
            batch = Batch(body or b"\n", header, {"recordid": "int", "in-hospital_death": "number"})
        except pa.ArrowInvalid as error:
            raise UnusableInput(f"{file} is truncated or damaged: {str(error).splitlines()[0]}") from None
        died |= zip(batch.ints("recordid").tolist(), batch.numbers("in-hospital_death").tolist(), strict=True)
    return died


def _admitted(ids: list[int], sets: list[Path], items: Items, options: ReadOptions) -> Collector:
    count = len(ids)
    admit = np.full(count, ADMISSION_MS)
    patients = Labels(np.arange(count), [str(number) for number in ids])
    collector = Collector(
        StayIndex(np.array(ids), admit, admit + LENGTH, patients, Labels.same("", count)), options
    )

    deaths = _deaths(sets)
    died = np.array([deaths.get(number, np.nan) for number in ids])
    labelled = np.isin(died, (0, 1))
    missing = [unrecorded(items.codes), unrecorded([*items.codes, "hospital_outcome"])]
    collector.admit("admissions", [missing[known] for known in labelled.tolist()])
    if not labelled.all():
        collector.notes.append(f"{count - labelled.sum()} records have no outcome in an Outcomes-X.txt")
    end, unknown = collector.stays.end, np.full(count, np.nan)
    add_outcomes(collector.sink("stay outcomes").add, end, unknown, end, np.where(labelled, died, unknown))
    return collector


def form(path: Path, options: ReadOptions) -> str:
    return "challenge2012"


def read(path: Path, options: ReadOptions) -> Source:
    items, sets = load_items("challenge2012", options.items)["records"], _sets(path)
    with ExitStack() as archives:
        records = {number: read for one in sets for number, read in _records(one, archives).items()}
        if not (ids := sorted(records)):
            raise UnusableInput(f"{path} holds no records")
        if options.stays is not None:  # with none of them here, one record is read so that they are named
            ids = [number for number in ids if str(number) in options.stays] or ids[:1]
        collector, firsts = _admitted(ids, sets, items, options), range(0, len(ids), _RECORDS_AT_ONCE)

        def parsed(first: int) -> tuple[Batch, list[int]]:
            return _parse({number: records[number]() for number in ids[first : first + _RECORDS_AT_ONCE]})

        for first, (batch, counts) in zip(firsts, prefetch(parsed, firsts), strict=True):
            _add_records(collector, items, batch, counts, first)
            options.progress("records", first + len(counts), len(ids))
    letters = [one.stem[-1].lower() for one in sets if _SET.fullmatch(one.name)]
    return collector.source("Challenge 2012" + (f" set {'+'.join(letters)}" if letters else ""))
