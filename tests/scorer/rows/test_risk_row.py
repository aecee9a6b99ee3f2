"""Reading the risk topic's records. The patient is synthetic."""

import json
from itertools import permutations

import pandas as pd
import pyarrow as pa
import pytest

from scorer.rows.risk_row import highest_revisions, read_row, read_table, supersedes

ROW = {"stay_id": "007", "hour": 3, "revision": 5, "window_end": "2027-03-08T22:00:00Z"}


def record(**fields):
    return json.dumps(ROW | fields).encode()


def test_an_unmeasured_organ_has_no_subscore_and_further_fields_are_passed_on():
    row, fields = read_row(record(liver=0, cns=0, renal=2, unmeasured=["liver"], saps2=40))
    assert row.subscores() == (None, None, None, None, 0, 2)
    assert (row.stay_id, row.window_end.isoformat(), fields["saps2"]) == (
        "007",
        "2027-03-08T22:00:00+00:00",
        40,
    )


@pytest.mark.parametrize(
    "value",
    [
        b"",
        b"[]",
        record()[:-1],
        record(hour=-1),
        record(revision=None),
        record(window_end=None),
        record(window_end="2027-03-08T22:00:00"),
        record(risk=23.4),
        record(renal=5),
    ],
)
def test_a_record_that_is_no_row_raises_value_error(value):
    with pytest.raises(ValueError):
        read_row(value)


def test_single_rows_and_frames_keep_the_same_revision_in_any_order():
    records = [(0, 1, False, 2), (0, 4, False, 3), (1, 2, False, 5), (1, 3, True, 0)]
    for order in permutations(records):
        kept = {}
        for hour, revision, withdrawn, sofa in order:
            if hour not in kept or supersedes(revision, kept[hour][0]):
                kept[hour] = revision, withdrawn, sofa
        assert kept == {0: (4, False, 3), 1: (3, True, 0)}
        frame = pd.DataFrame(order, columns=["hour", "revision", "withdrawn", "sofa"]).assign(stay_id="A")
        assert highest_revisions(frame).to_dict("records") == [{"hour": 0, "sofa": 3, "stay_id": "A"}]


def test_a_table_has_the_files_columns_and_the_topics_even_when_empty():
    schema = pa.schema([("stay_id", pa.string()), ("sofa", pa.int64())])
    table = read_table([record(sofa=4, closed=True), record(revision=6, withdrawn=True)], schema)
    assert table.to_pylist() == [
        {"stay_id": "007", "sofa": 4, "closed": True, "revision": 5, "withdrawn": None},
        {"stay_id": "007", "sofa": None, "closed": None, "revision": 6, "withdrawn": True},
    ]
    assert read_table([], schema).schema == table.schema
