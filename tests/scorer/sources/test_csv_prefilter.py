"""Dropping rows before they are parsed gives what parsing them all would."""

import csv
import io
import random

import pytest

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources.database import download
from scorer.sources.database.batch import Batch
from windows.arrays import NEVER

PIECES = ["7", "220052", ",", '"', '""', "\n", "\r\n", "x" * 61, "µg", " ", ",220052,", "\n1,220052,2\n"]
KEYS = ["220052", "220053", "Heart Rate", "heart rate", "", "22005"]
WANTED = {"220052", "heart rate"}


def cell(rng, text):
    stray = '"' in text[1:] and not set(text) & set(",\r\n") and text[0] != '"' and rng.random() < 0.5
    if not stray and (set(text) & set('",\r\n') or rng.random() < 0.2):
        return '"' + text.replace('"', '""') + '"'
    return text


def scanned(folder, columns, key):
    tables = download.Download("test", folder, ReadOptions(), ["table"])
    batches = tables.scan("table", dict.fromkeys(columns, "label"), key=key, items=WANTED)
    return [
        [batch.labels(name).at(row) for name in columns] for batch in batches for row in range(len(batch))
    ]


@pytest.mark.parametrize("seed", range(60))
def test_the_rows_kept_are_those_that_a_csv_reader_finds(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    columns = [f"c{at}" for at in range(rng.choice([2, 3, 9]))]
    key, end = rng.randrange(len(columns)), rng.choice(["\n", "\r\n"])
    lines = [",".join(columns)]
    for _ in range(120):
        texts = ["".join(rng.choices(PIECES, k=rng.randrange(4))) for _ in columns]
        texts[key] = rng.choice(KEYS)
        lines.append(",".join(cell(rng, text) for text in texts))
    text = end.join(lines) + rng.choice(["", end])
    (tmp_path / "table.csv").write_bytes(text.encode())
    monkeypatch.setattr(download, "READ_BYTES", rng.randrange(2000, 3000))
    monkeypatch.setattr(download, "BATCH_BYTES", rng.randrange(1, 3000))
    expected = [row for row in csv.reader(io.StringIO(text, newline="")) if row[key].lower() in WANTED]
    assert expected
    assert scanned(tmp_path, columns, columns[key]) == expected


@pytest.mark.parametrize("row", ["1,999", "1,999,2,3", '1,999,"2\n' + "1,220052,2\n" * 400])
def test_a_broken_row_is_refused_even_if_its_item_is_not_needed(row, tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text(f"a,b,c\n1,220052,2\n{row}\n1,220052,2\n")
    monkeypatch.setattr(download, "READ_BYTES", 2000)
    with pytest.raises(UnusableInput, match=r"table\.csv is truncated or damaged"):
        scanned(tmp_path, ["a", "b", "c"], "b")


def test_ids_are_whole_numbers_though_only_some_batches_write_them_as_decimals():
    batches = [Batch(text, ["id", "x"], {"id": "int"}) for text in (b"17,a\n,b\n", b"18.0,c\n")]
    assert Batch.join(batches).ints("id").tolist() == [17, NEVER, 18]
