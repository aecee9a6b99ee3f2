"""Seeded damage. A parser may refuse, but never crash, and never let one event change another.

MSOFA_FUZZ=50 runs fifty times as many cases.
"""

import gzip
import json
import os
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from scorer.errors import UnusableInput
from scorer.events import messages as messages_module
from scorer.events.messages import decode, encode
from scorer.events.tabular import to_table
from scorer.io.output import write_tables
from scorer.io.tables.column import CellNumbers, Column
from scorer.io.times import from_local
from tests.scorer.events.sample import CLEAN, accepted, as_csv, as_dicts, clean_rows, read
from tests.scorer.events.test_saved_files import german, json_lines, with_times, workbook
from windows.arrays import NEVER

SCALE = int(os.environ.get("MSOFA_FUZZ", "1"))
PIECES = [bytes([byte]) for byte in b'0123456789",;:.-+/ \t\n\r\0{}[]TZe\\\xff'] + [
    b"null",
    b"NaN",
    "٣µ".encode(),
]
ODD = [
    *(None, True, 0, -1, 2**64, 1.5, 1e308, float("nan"), [], {}, [[1]], ["map"]),
    *("", " ", "\0", "\ud800", "x" * 300, "٢٧/١/٢ ٣:٠٠"),
    *("admit", "map", "1e999", "١٢", "²", "1,200", "-", ".", "<", "1.e5", "=1", "2027-01-02", "1/2/3 4:56"),
    *("0000-01-01T00:00:00Z", "9999-12-31T24:00:00", "2027-10-31T02:30:00", "31.12.9999 0:00 pm"),
]  # fmt: skip


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.choice([0, 1, 1, 1, 8])] = rng.choice([b"", *PIECES])
    return bytes(content[: rng.randrange(len(content) + 1)] if rng.random() < 0.05 else content)


@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
def test_a_message_means_the_same_alone_as_in_any_batch(monkeypatch, timezone):
    monkeypatch.setattr(messages_module, "_AT_ONCE", 3)
    rng, lines = random.Random(1), json_lines().splitlines()
    lines += [line.replace(b"Z", b"") for line in lines[:7]]
    fields = [*clean_rows()[0], "Unit", "VALUE"]
    taken = 0
    for _ in range(12 * SCALE):
        batch = [
            damaged(rng, line)
            if rng.random() < 0.5
            else json.dumps(json.loads(line) | {rng.choice(fields): rng.choice(ODD)}).encode()
            for line in rng.choices(lines, k=50)
        ]
        events, rejects, positions = decode(batch, timezone)
        alone = [decode([message], timezone) for message in batch]
        assert encode(events) == [message for one in alone for message in encode(one.events)]
        assert [(at, reason) for at, reason, *_ in rejects] == [
            (at, one.rejects[0].reason) for at, one in enumerate(alone) if one.rejects
        ]
        assert len(rejects) + len(positions) == len(batch)
        assert json.dumps(rejects, ensure_ascii=False).encode()
        taken += len(events)
    assert taken > 40


def test_the_parser_of_flat_messages_agrees_with_the_general_one(monkeypatch):
    monkeypatch.setattr(messages_module, "_AT_ONCE", 1)
    rng, lines = random.Random(4), json_lines().splitlines()
    batch = [
        json.dumps(json.loads(line) | {field: odd}).encode()
        for line in rng.choices(lines, k=2 * SCALE)
        for field in [*clean_rows()[0], "Unit", "payload", "note"]
        for odd in [*ODD, 2**53 + 1, -(2**70), 10**400, 5e-324, -0.0]
    ]
    batch += [damaged(rng, line) for line in rng.choices(lines, k=500 * SCALE)]
    batch += [line[:-1] + b',"value":3}' for line in lines]
    rng.shuffle(batch)
    parts = [batch[at : at + 50] for at in range(0, len(batch), 50)]

    def outcomes():
        return [(encode(one.events), one.rejects) for one in (decode(part, None) for part in parts)]

    flat = outcomes()
    monkeypatch.setattr(messages_module, "_MOST_FLAT_KEYS", 0)
    assert flat == outcomes()
    assert sum(len(events) for events, _ in flat) > 200


@pytest.mark.parametrize(
    "name", ["e.csv", "german.csv", "dates.csv", "e.jsonl", "e.json", "e.csv.gz", "e.parquet", "e.xlsx"]
)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    rng, path = random.Random(name), tmp_path / name
    if name == "e.parquet":
        write_tables([to_table(read(CLEAN).events)], path)
    whole = {
        "e.csv": CLEAN.read_bytes,
        "german.csv": lambda: german().encode(),
        "dates.csv": lambda: with_times("%m/%d/%y %I:%M %p").encode(),
        "e.jsonl": json_lines,
        "e.json": lambda: b"[" + b",".join(json_lines().replace(b"code", b"Code").splitlines()) + b"]",
        "e.csv.gz": lambda: gzip.compress(CLEAN.read_bytes(), mtime=0),
        "e.parquet": path.read_bytes,
        "e.xlsx": lambda: workbook(path).read_bytes(),
    }[name]()
    assert len(read(path, whole).events) == 20
    for _ in range(50 * SCALE):
        with suppress(UnusableInput):
            source = read(path, damaged(rng, whole), timezone="Europe/Berlin", midnight=rng.random() < 0.5)
            assert decode(encode(source.events), None).rejects == []


def test_an_odd_cell_changes_only_its_own_row(tmp_path):
    rng, clean = random.Random(2), as_dicts(read(CLEAN).events)
    texts = [cell for cell in map(str, ODD) if cell != "\ud800"]
    compared = 0
    for _ in range(80 * SCALE):
        rows, at = clean_rows(), rng.randrange(len(clean))
        rows[at + 1][rng.randrange(len(rows[0]))] = rng.choice(texts)
        with suppress(UnusableInput):
            source = read(tmp_path / "e.csv", as_csv(rows))
            events = accepted(source)
            assert [reject.where for reject in source.rejects] in ([], [f"line {at + 2}"])
            assert events[:at] + events[at + 1 - len(source.rejects) :] == clean[:at] + clean[at + 1 :]
            assert len(source.events) - len(events) <= len(source.rejects)
            compared += 1
    assert compared > 60


def test_numbers_read_back_however_they_are_printed():
    rng = random.Random(3)
    for mark, points, groups in (("point", ".", (",", "", "'", " ")), ("comma", ",", (".", "", "\u202f"))):
        numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randrange(8), rng.randrange(5)) for _ in range(2000)]
        texts = [f"{number:,}".translate({44: rng.choice(groups), 46: points}) for number in numbers]
        column = Column.of_arrow(pa.array(texts))
        assert CellNumbers.of(column).under(mark)[column.indices].tolist() == numbers


@pytest.mark.parametrize(
    "name", ["Europe/Dublin", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe"]
)
def test_local_times_agree_with_the_zone_all_year(name):
    zone, start = ZoneInfo(name), datetime(2018, 1, 1, tzinfo=UTC)
    instants = [start + timedelta(minutes=30 * step) for step in range(365 * 48)]
    clocks = np.array([at.astimezone(zone).replace(tzinfo=None) for at in instants], "M8[ms]").view("i8")
    _, which, counts = np.unique(clocks, return_inverse=True, return_counts=True)
    expected = np.where(counts[which] > 1, NEVER, [at.timestamp() * 1000 for at in instants])
    ms, problems = from_local(clocks, zone)
    np.testing.assert_array_equal(ms, expected)
    assert sorted(problems) == np.flatnonzero(counts[which] > 1).tolist() != []
