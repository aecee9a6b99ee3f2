from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from scorer.io.json import dump_each, encode

TIME = datetime(2027, 1, 1, 8, 0, 0, 5000, UTC)
TABLE = pa.table(
    {
        "number": [1.0, None, float("nan"), 1e-7],
        "other": [None, 0.1, float("inf"), -2.5],
        "integer": [2**62, 0, None, -1],
        "flag": [True, None, False, True],
        "time": pa.array(
            [TIME, None, TIME.replace(year=1900), TIME.replace(microsecond=0)], pa.timestamp("ms", "UTC")
        ),
        'a "text"': ['a,"b"\n', None, "", "µ"],
        "names": [["a", None], None, [], ["b,"]],
        "drivers": [[{"variable": "gcs", "share": 0.5}, None], [], None, [{"variable": None, "share": None}]],
        "never": pa.array([None] * 4, pa.list_(pa.string())),
        "empty": pa.array([[]] * 4, pa.list_(pa.string())),
        "day": [date(2027, 1, 1), None, None, None],
    }
)


@pytest.mark.parametrize("table", [TABLE, TABLE[:0], TABLE[1:3], pa.concat_tables([TABLE[3:], TABLE])])
def test_columns_give_the_bytes_that_single_rows_give(table):
    assert encode(table) == dump_each(table.to_pylist())
