"""Files as people save them give the clean file's events, or a message."""

import gzip
import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl
import pandas as pd
import pytest

from scorer.errors import UnusableInput
from scorer.events.messages import encode
from scorer.events.tabular import to_table
from scorer.io import tables
from scorer.io.output import write_tables
from scorer.io.tables import delimited
from tests.scorer.events.sample import (
    CLEAN,
    HEADER,
    accepted,
    as_csv,
    as_dicts,
    assert_clean,
    clean_rows,
    read,
)

TEXT = CLEAN.read_text("utf-8")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:]+Z")


def with_times(spelling, zone="UTC"):
    return TIME.sub(
        lambda at: datetime.fromisoformat(at[0]).astimezone(ZoneInfo(zone)).strftime(spelling), TEXT
    )


def german():
    return as_csv(
        [[re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell) for cell in row] for row in clean_rows()], delimiter=";"
    )


def json_lines():
    return b"".join(line + b"\n" for line in encode(read(CLEAN).events))


def without_ids(source):
    return [
        {name: value for name, value in event.items() if name != "id"} for event in as_dicts(source.events)
    ]


SAVED = {
    "semicolons and decimal commas": german(),
    "tabs": as_csv(clean_rows(), delimiter="\t"),
    "bars": as_csv(clean_rows(), delimiter="|"),
    "all quoted": as_csv(clean_rows(), quoting=1),
    "spaces around cells": TEXT.replace(",", " , "),
    "spaces before quotes": as_csv(clean_rows(), quoting=1).replace('","', '", "'),
    "byte-order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "no last line break": TEXT.rstrip(),
    "titles": 'sep=;\n"ICU export, 2027\n\nunit;North\n' + german(),
    "blank rows": TEXT.replace("\n", "\n\n  \n" + "," * 13 + "\n"),
    "header case": TEXT.replace("stay_id,time,code,value,unit", "Stay ID,TIME,Code,Value,Units"),
    "reversed columns": as_csv([row[::-1] for row in clean_rows()]),
    "index column": as_csv([[at or "", *row] for at, row in enumerate(clean_rows())]),
    "empty cells left out": re.sub(",+\n", "\n", TEXT).rstrip(),
    "delimiter after each row": TEXT.replace("\n", ",\n").replace("unrecorded,", "unrecorded"),
    "delimiter after the header": TEXT.replace("unrecorded", "unrecorded,"),
    "NA for empty": as_csv([[cell or "NA" for cell in row] for row in clean_rows()]),
    "two files joined": TEXT.replace("\n7,", "\n\ufeff" + TEXT.splitlines()[0] + "\n7,", 1),
    "notes that span lines": as_csv(
        [[*row, 'a\n"b"' if at else "note"] for at, row in enumerate(clean_rows())]
    ),
    "zeros kept for Excel": TEXT.replace("007,", '="007",'),
    "grouped digits": TEXT.replace(",1200,", ',"1,200",').replace("92000", "92 000"),
    "German grouped digits": german().replace(";1200;", ";1.200;"),
    "bounds": german().replace(";2,3;", ";<= 2,3;").replace(";310;", ";≥310;"),
    "gzip": gzip.compress(TEXT.encode()),
    **{
        spelling: with_times(spelling)
        for spelling in (
            "%Y-%m-%d %H:%M:%S",
            "%Y/%m/%d %H:%M:%S UTC",
            "%d.%m.%Y %H:%M:%S",
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%y %I:%M:%S %p",
            "%d-%b-%y %H:%M:%S",
            '"%a, %d %b %Y %H:%M:%S GMT"',
            '"%B %d, %Y %I:%M:%S%p"',
        )
    },
}


@pytest.mark.parametrize("block", [200, 1 << 22])
@pytest.mark.parametrize("how", SAVED)
def test_csv_gives_the_clean_events(tmp_path, monkeypatch, how, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(tables, "BATCH_ROWS", block // 100)
    assert_clean(read(tmp_path / "events.csv", SAVED[how]))


def test_the_clean_file_is_read_as_written():
    events = as_dicts(read(CLEAN).events)
    assert len(events) == 20
    assert events[0] == {
        "stay_id": "007",
        "time": "2027-01-13T22:10:00Z",
        "code": "admit",
        "ward": "Süd",
        "bed": "04",
        "patient_id": "p1",
        "unrecorded": ["dobutamine", "dopamine"],
    }
    assert (events[6]["value"], events[6]["until"]) == (0.125, "2027-01-14T01:30:00Z")
    assert (events[5]["version"], events[12]["retract"], events[12]["id"]) == (2, True, events[11]["id"])
    assert (events[14]["stay_id"], events[14]["test"]) == ("7", True)


def test_local_times(tmp_path):
    local = with_times("%d.%m.%Y %H:%M:%S", "Europe/Berlin")
    assert_clean(read(tmp_path / "events.csv", local, timezone="Europe/Berlin"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    with pytest.raises(UnusableInput, match="--encoding"):
        read(tmp_path / "events.csv", TEXT.encode(encoding))
    assert_clean(read(tmp_path / "events.csv", encoding=encoding))


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n \r\n"),
        gzip.compress,
        bytes.rstrip,
        lambda lines: json.dumps(list(map(json.loads, lines.splitlines())), indent=2),
        lambda lines: lines.replace(b'"stay_id"', b'"Stay ID"'),
        lambda lines: lines.replace(b'"until"', b'"Until"'),
        lambda lines: lines.replace(b'"unit"', b'"Unit"', 3),
    ],
)
def test_json_gives_the_clean_events(tmp_path, save):
    source = read(tmp_path / "events.json", save(json_lines()))
    assert (without_ids(source), source.rejects) == (without_ids(read(CLEAN)), [])


def workbook(path, sheets=("events",)):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    for title in sheets:
        sheet = book.create_sheet(title)
        sheet.append(["ICU export"])
        sheet.append([])
        for row in clean_rows():
            sheet.append(list(map(typed, row)))
        sheet.merge_cells("A4:A17")
    book.save(path)
    return path


def typed(cell):
    if TIME.fullmatch(cell):
        return datetime.fromisoformat(cell[:-1])
    if re.fullmatch(r"(0\.|[1-9])[\d.]*", cell):
        return float(cell)
    return {"true": True, "": None}.get(cell, cell)


def test_parquet_with_lists_and_categories_gives_the_clean_events(tmp_path):
    frame = pd.DataFrame(as_dicts(read(CLEAN).events)).astype({"code": "category", "value": "string"})
    frame.to_parquet(tmp_path / "events.parquet")
    source = read(tmp_path / "events.parquet")
    assert (without_ids(source), source.rejects) == (without_ids(read(CLEAN)), [])


def test_a_workbook_gives_the_clean_events(tmp_path):
    assert_clean(read(workbook(tmp_path / "events.xlsx")))


def test_a_workbook_with_two_tables_asks_which(tmp_path):
    path = workbook(tmp_path / "events.xlsx", ("January", "February"))
    with pytest.raises(UnusableInput, match=r"January, February.*--sheet"):
        read(path)
    with pytest.raises(UnusableInput, match="no sheet 'March'"):
        read(path, sheet="March")
    assert_clean(read(path, sheet="february"))


@pytest.mark.parametrize(
    ("row", "message", "options", "field", "expected"),
    [
        ("A,03/04/2027 05:30,map,70,", "--date-order", {"date_order": "dmy"}, "time", "2027-04-03T05:30:00Z"),
        ("A,03/04/2027 05:30,map,70,", "--date-order", {"date_order": "mdy"}, "time", "2027-03-04T05:30:00Z"),
        ("A,27-01-15 05:30,map,70,", "dmy or ymd", {"date_order": "ymd"}, "time", "2027-01-15T05:30:00Z"),
        ('A,2027-01-02 05:30,urine,"1,200",', "--decimal", {"decimal": "point"}, "value", 1200),
        ('A,2027-01-02 05:30,urine,"1,200",', "--decimal", {"decimal": "comma"}, "value", 1.2),
        (
            "A,2027-10-31 02:30,map,70,",
            "--repeated-hour",
            {"repeated_hour": "first"},
            "time",
            "2027-10-31T00:30:00Z",
        ),
        (
            "A,31.10.2027 02:30,map,70,",
            "--repeated-hour",
            {"repeated_hour": "second"},
            "time",
            "2027-10-31T01:30:00Z",
        ),
    ],
)
def test_ambiguity_names_the_line_and_the_option(tmp_path, row, message, options, field, expected):
    path, zone = tmp_path / "events.csv", "Europe/Berlin" if "repeated_hour" in options else "UTC"
    with pytest.raises(UnusableInput, match=f"line 2.*{message}"):
        read(path, HEADER + row + "\n", timezone=zone)
    assert as_dicts(read(path, timezone=zone, **options).events)[0][field] == expected


def test_the_repeated_hour_in_json(tmp_path):
    path, line = tmp_path / "e.jsonl", '{"stay_id": 1, "time": "2027-10-31T02:30:00", "code": "tick"}\n'
    with pytest.raises(UnusableInput, match=r"line 2.*--repeated-hour"):
        read(path, "\n" + line, timezone="Europe/Berlin")
    assert read(path, timezone="Europe/Berlin", repeated_hour="reject").rejects[0].reason == "bad_time"


@pytest.mark.parametrize(
    ("delimiter", "values", "expected"),
    [
        (",", ["1.200"], [1.2]),
        (";", ["1.200"], None),
        (";", ["1.200", "0.5"], [1.2, 0.5]),
        (";", ["1.200", "0,5"], [1200, 0.5]),
        (";", ["1,200", "0,5"], [1.2, 0.5]),
        (";", ["1,200", "0,5", "0.5"], None),
        (";", ["1,5", "1.5", "1.234,5", "1'234.5"], [1.5, 1.5, 1234.5, 1234.5]),
    ],
)
def test_other_numbers_settle_the_decimal_mark(tmp_path, delimiter, values, expected):
    rows = [HEADER.strip().split(","), *(["A", "2027-01-02 05:30", "urine", value, "mL"] for value in values)]
    content = as_csv(rows, delimiter=delimiter)
    if expected is None:
        with pytest.raises(UnusableInput, match="--decimal"):
            read(tmp_path / "events.csv", content)
    else:
        assert read(tmp_path / "events.csv", content).events.value.tolist() == expected


def test_units_under_an_unknown_name_are_not_dropped_unsaid(tmp_path):
    (note,) = read(
        tmp_path / "e.csv", "stay_id,time,code,value,uom\nA,2027-01-02 05:30,weight,180,lb\n"
    ).notes
    assert "no column unit" in note and "'uom'" in note
    assert read(tmp_path / "e.csv", TEXT.replace("ward", "uom")).notes == []


def test_dates_of_both_orders_are_refused(tmp_path):
    with pytest.raises(UnusableInput, match="no one order"):
        read(tmp_path / "e.csv", HEADER + "A,13/01/2027 05:30,tick,,\nA,01/14/2027 05:30,tick,,\n")


def test_a_date_alone_is_midnight_only_if_asked(tmp_path):
    path = tmp_path / "events.csv"
    (reject,) = read(path, HEADER + "A,2027-01-02 05:30,tick,,\nA,2027-01-03,tick,,\n").rejects
    assert "--midnight" in reject.detail
    assert as_dicts(read(path, midnight=True).events)[1]["time"] == "2027-01-03T00:00:00Z"


def test_bad_rows_are_rejected_alone_by_their_line(tmp_path):
    rows = [
        "A,2027-01-02 05:30,map,70,,,,",
        "",
        "A,2027-01-02 05:30,norepinephrine,0,1,ug/kg/min,,,",  # read as it stands, this would stop the drug
        "A,46389.23,map,70,,,,",
        ",2027-01-02 05:30,map,70,,,,",
        "A,2027-01-02 05:30,map,high,,,,",
        "A,2027-01-02 05:30,map,70,,a,1.5,",
        "A,2027-01-02 05:30,map,70,,a,1,perhaps",
        f"A,2027-01-02 05:30,map,70,,{'x' * 257},,",
        "NA,2027-01-02 05:30,map,71,,a,1798867800000000001,no",
    ]
    source = read(tmp_path / "events.csv", HEADER.strip() + ",id,version,retract\n" + "\n".join(rows))
    causes = ["9 cells", "spreadsheet", "stay_id", "high", "version", "retract", "256"]
    assert [reject.where for reject in source.rejects] == [f"line {line}" for line in range(4, 11)]
    assert all(cause in reject.detail for cause, reject in zip(causes, source.rejects, strict=True))
    assert [(event["stay_id"], event.get("version")) for event in accepted(source)] == [
        ("A", None),
        ("NA", 1798867800000000001),
    ]
    refused = [event["value"] for event in as_dicts(source.events) if event["code"] == "refused"]
    assert refused == ["norepinephrine", *["map"] * 4]  # all but the two without a time or a stay


@pytest.mark.parametrize(
    ("code", "value", "unit", "meant"),
    [
        ("creatinine", "400 umol/L", "", ("400", "umol/L")),
        ("Creatinine, serum", "400µmol/l", "umol/L", ("400", "umol/L")),
        ("creatinine", "4,5 mg/dL", "", ("4.5", "mg/dL")),
        ("bilirubin", "<3 umol/L", "", ("<3", "umol/L")),
        ("platelets", "45 10*9/L", "", ("45", "10*9/L")),
        ("urine", "0.4 L", "", ("400", "mL")),
        ("norepinephrine", "0.2 mcg/kg/min", "", ("0.2", "ug/kg/min")),
        ("creatinine", "4 umol/L", "mg/dL", None),
        ("creatinine", "400 mmHg", "", None),
        ("creatinine", "1.200 umol/L", "", None),
        ("creatinine", "1,200 umol/L", "", None),
        ("creatinine", "300-400 umol/L", "", None),
        ("oxygen_flow", "10-15", "", None),
    ],
)
def test_a_value_may_end_in_its_unit(tmp_path, code, value, unit, meant):
    def source(*cells):
        return read(tmp_path / "e.csv", HEADER + as_csv([["A", "2027-01-02 05:30", code, *cells]]))

    found = source(value, unit)
    assert [reject.reason for reject in found.rejects] == ([] if meant else ["bad_value"])
    assert accepted(found) == (accepted(source(*meant)) if meant else [])


@pytest.mark.parametrize("name", ["e.csv", "ragged.csv", "e.parquet"])
def test_the_whole_file_settles_dates_and_decimals_also_in_batches(tmp_path, monkeypatch, name):
    rows = [["A", f"02/01/2027 05:{minute:02}", "urine", "1.200", "mL"] for minute in range(60)]
    rows += [["A", "13/01/2027 05:30", "urine", "2,5", "mL"], ["A", "13/01/2027 05:30", "urine", "x", "mL"]]
    path, names = tmp_path / name, HEADER.strip().split(",")
    if name == "e.parquet":
        pd.DataFrame(rows, columns=names).to_parquet(path, row_group_size=7)
    else:
        path.write_text(as_csv([names, *rows[:30], rows[30][: 4 if name == "ragged.csv" else 5], *rows[31:]]))
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(tables, "BATCH_ROWS", 10)
    assert len(list(tables.read_tables(path))) > 2
    source = read(path)
    events = accepted(source)
    assert [event["value"] for event in events] == [1200] * 60 + [2.5]
    assert events[0]["time"] == "2027-01-02T05:00:00Z"
    assert [reject.where for reject in source.rejects] == ["row 62" if name == "e.parquet" else "line 63"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.csv", "", "is empty"),
        ("e.csv", "\n\n", "no header"),
        ("e.csv", TEXT.replace("code", "item"), "no column code; its columns are 'stay_id', 'time', 'item'"),
        ("e.csv", TEXT.replace("ward", "value"), "2 columns named value"),
        ("e.csv", TEXT.replace("ward", "Units"), "2 columns named unit"),
        ("e.csv", TEXT.replace("\n7,", "\n1.23457E+11,"), "line 16: stay_id 1.23457E.11 was rounded"),
        ("e.csv", TEXT.replace("dopamine;", '"dopamine;'), "line 2: a quote is not closed"),
        ("e.csv", TEXT[: TEXT.rindex("1,mmHg")], "truncated: it ends in the middle of line 21"),
        ("e.csv", HEADER + 'A,2027-01-02 05:30,weight,80,"k', "truncated"),
        ("e.csv.gz", gzip.compress(TEXT.encode())[:-20], "truncated"),
        ("e.csv.gz", gzip.compress(TEXT.encode())[:-8] + bytes(8), "damaged"),
        ("e.jsonl", '{"stay_id": "A", "time": "2027-', "truncated"),
        ("e.json", '[{"stay_id": "A"},', "not JSON"),
    ],
    ids=lambda given: str(given)[-20:] if isinstance(given, str) else "bytes",
)
def test_unusable_files_are_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(UnusableInput, match=f"{name}.*{message}"):
        read(tmp_path / name, content)


def test_truncated_binary_files(tmp_path):
    write_tables([to_table(read(CLEAN).events)], tmp_path / "e.parquet")
    for path in (tmp_path / "e.parquet", workbook(tmp_path / "e.xlsx")):
        with pytest.raises(UnusableInput, match="truncated"):
            read(path, path.read_bytes()[:-100])
