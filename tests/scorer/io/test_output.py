import csv
import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from scorer.errors import UnusableInput
from scorer.io.json import encode
from scorer.io.output import check_output, write_tables
from scorer.io.tables import read_table
from windows.arrays import NEVER

ROWS = pa.table(
    {
        "stay_id": ['a"\n', "007", "b"],
        "window_end": pa.array([36_000_000, None, 500], pa.timestamp("ms", "UTC")),
        "risk": [0.1, None, 2.0],
        "stale": [True, None, False],
        "expired": [["liver", "cns"], None, []],
        "drivers": [[{"variable": "gcs", "share": 0.6}, {"variable": "map", "share": 0.4}], None, []],
    }
)


def test_json():
    assert encode(ROWS.slice(0, 0)) == []
    assert encode(ROWS)[0] == (
        b'{"stay_id":"a\\"\\n","window_end":"1970-01-01T10:00:00Z","risk":0.1,"stale":true,'
        b'"expired":["liver","cns"],"drivers":[{"variable":"gcs","share":0.6},{"variable":"map","share":0.4}]}'
    )
    assert json.loads(encode(ROWS)[1]) == dict.fromkeys(ROWS.column_names) | {"stay_id": "007"}


def test_each_format_holds_all_parts_in_order(tmp_path):
    for name in ("r.csv", "r.JSONL.gz", "r.parquet"):
        write_tables([ROWS.slice(0, 0), ROWS.slice(0, 1), ROWS.slice(1)], tmp_path / name)
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == ROWS.to_pylist()
    assert gzip.decompress((tmp_path / "r.JSONL.gz").read_bytes()).splitlines() == encode(ROWS)
    with (tmp_path / "r.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ROWS.column_names,
            ['a"\n', "1970-01-01T10:00:00Z", "0.1", "true", "liver;cns", "gcs=0.6;map=0.4"],
            ["007", "", "", "", "", ""],
            ["b", "1970-01-01T00:00:00.5Z", "2", "false", "", ""],
        ]


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl", "r.parquet", "r.csv.gz"])
def test_written_rows_read_back_as_a_table(tmp_path, name):
    write_tables([ROWS], tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.names == ROWS.column_names
    assert table.text("expired").to_pylist() == ["liver;cns", "", ""]
    assert table.filled("drivers").tolist() == [True, False, False]
    assert table.times("window_end").ms.tolist() == [36_000_000, NEVER, 500]
    assert_array_equal(table.numbers("risk"), [0.1, np.nan, 2])
    assert_array_equal(table.flags("stale"), [1, np.nan, 0])


def test_csv_text_is_no_formula_yet_reads_back(tmp_path):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "'=1", "''-5", '="007"', "'plain", "-3.5", "a=b"]
    write_tables([pa.table({"ward": texts, "hour": range(len(texts))})], tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        written = [row["ward"] for row in csv.DictReader(file)]
    assert [text for text in written if text[0] in "=+-@"] == ["-3.5"]
    assert read_table(tmp_path / "r.csv").text("ward").to_pylist() == texts


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl", "r.parquet", "r.csv.gz"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def interrupted():
        yield from (ROWS, ROWS)
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_tables(interrupted(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "r.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("r.csv")
    write_tables([ROWS], tmp_path / "link.csv")
    status = (tmp_path / "r.csv").stat()
    assert (status.st_mode & 0o777, status.st_size > 0) == (0o600, True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("r.txt", "must end in"),
        ("no/r.csv", "does not exist"),
        ("d.csv", "a folder"),
        ("d.csv/../in.csv", "also uses"),
    ],
)
def test_an_unusable_output_is_refused(tmp_path, name, cause):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(UnusableInput, match=cause):
        check_output(tmp_path / name, tmp_path / "in.csv")
