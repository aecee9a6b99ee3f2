from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.io.tables import read_table
from windows.arrays import HOUR, NEVER


def test_a_table_of_patients_without_known_columns(tmp_path):
    path = tmp_path / "patients.csv"
    path.write_text("Study 4, arm B\n\nPatient;Lactate;Urine;Died;Ward\n007;1,5;1.200;yes;N\n8;NA;300;No;\n")
    table = read_table(path)
    assert table.names == ["Patient", "Lactate", "Urine", "Died", "Ward"]
    assert table.text("patient").to_pylist() == ["007", "8"]
    assert_array_equal(table.numbers("lactate"), [1.5, np.nan])
    assert_array_equal(table.numbers("urine"), [1200, 300])  # the lactate shows the decimal mark
    assert_array_equal(table.flags("died"), [1, 0])
    assert [table.is_numeric(name) for name in table.names] == [True, True, True, False, False]
    assert table.where(1) == "line 5"


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_list_in_a_cell_does_not_choose_the_delimiter(tmp_path, quote):
    (tmp_path / "t.csv").write_text("id,diagnoses\n" + f"1,{quote}a;b;c;d{quote}\n" * 3)
    assert list(read_table(tmp_path / "t.csv").names) == ["id", "diagnoses"]


def test_a_misaligned_row_is_refused(tmp_path):
    path = tmp_path / "patients.csv"
    path.write_text("patient,lactate\n1,2\n2,1,5\n3,2\n")
    with pytest.raises(UnusableInput, match="line 3: 3 cells under 2 columns"):
        read_table(path)


def test_a_published_workbook_with_merged_cells(data):
    table = read_table(data("covid-tongji") / "time_series_375_prerpocess_en.xlsx")
    assert len(set(table.text("PATIENT_ID").to_pylist())) == 375
    assert table.filled("PATIENT_ID").all()
    assert table.times("Admission time").problems == {}


def test_the_types_of_a_data_frame():
    frame = pd.DataFrame(
        {
            "gaps": [17.0, np.nan],
            "single": np.array([0.1, 1.234], np.float32),
            "decimal": [Decimal("0.1"), None],
            "mixed": [1.234, "0,5"],
            "nullable": pd.array([1, pd.NA], "Int64"),
            "category": pd.Categorical(["2", "2"], ["2", "1,200"]),
            "length": pd.to_timedelta([1, 2], "h"),
            "day": [date(2027, 1, 2), None],
        },
        pd.Index(["a", "b"], name="stay"),
    )
    table = read_table(frame)
    assert table.text("stay").to_pylist() == ["a", "b"]
    assert table.text("gaps").to_pylist() == ["17", ""]
    expected = {
        "single": [0.1, 1.234],
        "decimal": [0.1, np.nan],
        "mixed": [1.234, 0.5],
        "nullable": [1, np.nan],
    }
    for name, numbers in (expected | {"category": [2, 2], "length": [np.nan] * 2}).items():
        assert_array_equal(table.numbers(name), numbers)
    assert "no time of day" in table.times("day").problems[0]


def test_the_times_of_a_data_frame():
    frame = pd.DataFrame(
        {
            "mixed": [datetime(1970, 1, 1, 10), datetime(1970, 1, 1, 10, tzinfo=UTC)],
            "local": pd.to_datetime(["1970-01-01 10:00:00.000000001", None]),
            "zoned": pd.to_datetime(["1970-01-01 10:00+02:00", None]),
        }
    )
    table = read_table(frame, ReadOptions(timezone="Asia/Tokyo"))
    assert_array_equal(table.times("mixed").ms, [HOUR, 10 * HOUR])
    assert_array_equal(table.times("local").ms, [HOUR + 1, NEVER])
    assert_array_equal(table.times("zoned").ms, [8 * HOUR, NEVER])


def test_the_padding_of_a_fixed_width_export_is_no_part_of_a_cell(tmp_path):
    (tmp_path / "t.csv").write_text("id,ward\n1,MICU\0\0\n2,MICU \0\n")
    assert read_table(tmp_path / "t.csv").text("ward").to_pylist() == ["MICU", "MICU"]
