"""Tables as they are downloaded, damaged, reordered or extended, and the real demos."""

import random
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv

from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import read_source, spool
from scorer.sources.database import download
from scorer.vocabulary.item_map import load_items
from tests.scorer.sources.made_up import at, rows_of, table_of
from windows.plan import Plan


@pytest.fixture
def charted(mimic):
    for hour in range(40):
        mimic.chart(hour, 220052, 60 + hour)
        mimic.chart(hour, 224001, 'turned, "left"\n1,10,100,2150-03-01 09:00:00,,220052,21,21,')
    return mimic


def test_the_full_databases_spelling_reads_like_the_demos(charted):
    expected = charted.rows()
    shutil.rmtree(charted.folder)
    source = read_source(charted.write(packed=True, upper=True))
    pd.testing.assert_frame_equal(rows_of(source.events).set_index("hour"), expected)
    assert expected["map"].min() == 60


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\r\n", b"\n").rstrip(),
        lambda text: text.replace(b"\r\n", b"\r\n\r\n"),
        lambda text: text.replace(b",100,", b",100.0,").replace(b",220052,", b",220052.0,"),
        lambda text: text.replace(b",220052,", b",220052.00,"),
        lambda text: text.replace(b",220052,", b",00220052,"),
        lambda text: re.sub(rb",220052,(?!21,)", b',"220,052",', text),
        lambda text: re.sub(rb",220052,(?!21,)", b',"220,052.00",', text, count=20),
        lambda text: text.replace(b"turned", b"tourn\xe9"),
    ],
)
def test_harmless_changes_to_a_table(charted, saved):
    expected = charted.rows()
    charted.file("chartevents").write_bytes(saved(charted.file("chartevents").read_bytes()))
    pd.testing.assert_frame_equal(rows_of(read_source(charted.folder).events).set_index("hour"), expected)


@pytest.mark.parametrize("item", ["220.052", "220 052", "220\u202f052", "220'052", "2.20E+05", "######"])
def test_an_item_number_that_a_spreadsheet_has_spoilt_is_refused(charted, item):
    charted.chart(41, item, 30)
    with pytest.raises(UnusableInput, match=r"(?i)chartevents.*column itemid: .* is not a whole number"):
        charted.read()


@pytest.mark.parametrize("table", ["icustays", "chartevents", "labevents", "outputevents"])
def test_a_missing_table_is_named(mimic, table):
    del mimic.tables[table]
    with pytest.raises(UnusableInput, match=f"lacks MIMIC-I.*table {table}"):
        mimic.read()


def test_a_missing_optional_table_is_named_and_unrecorded(mimic):
    assert not {"antibiotic", "culture", "gcs", "dopamine", "age"} & mimic.unrecorded()[0]
    for table in ("prescriptions", "patients", "admissions"):
        del mimic.tables[table]
    shutil.rmtree(mimic.folder)
    assert {"antibiotic", "age", "hospital_outcome"} <= mimic.unrecorded()[0]
    assert "patients, admissions, prescriptions" in mimic.read().notes[0]
    assert mimic.rows().sepsis3.isna().all()
    assert mimic.events("discharge") == [(72, None)]


def test_a_missing_column_is_named(mimic):
    mimic.columns["labevents"].remove("valuenum")
    with pytest.raises(UnusableInput, match=r"labevents\.csv has no column valuenum"):
        mimic.read()


def test_an_unreadable_cell_is_named(charted):
    charted.tables["chartevents"][0]["charttime"] = "03/01/2150"
    with pytest.raises(UnusableInput, match=r"chartevents\.csv .*column charttime.*03/01/2150"):
        charted.read()


def test_an_unpacked_table_that_is_passed_over_is_named(charted):
    file = next(charted.write(packed=True).rglob("icustays.csv.gz"))
    assert not any("not read" in note for note in read_source(charted.folder).notes)
    file.with_suffix("").write_text("a cohort of the user's own")
    assert "not read, as the .csv.gz beside each holds: icustays.csv" in read_source(charted.folder).notes


def test_a_download_cut_anywhere_is_named(charted):
    file = next(charted.write(packed=True).rglob("chartevents.csv.gz"))
    whole = file.read_bytes()
    for size in [0, 1, *range(9, len(whole), 101), len(whole) - 1]:
        file.write_bytes(whole[:size])
        with pytest.raises(UnusableInput, match=r"chartevents\.csv\.gz is truncated or damaged"):
            read_source(charted.folder)


@pytest.mark.parametrize("last", [b"1,10,100,2150-03-01 09:0", b'1,10,100,2150-03-01 09:00:00,,9,"tur'])
def test_a_plain_table_cut_in_a_row_is_named(mimic4, last):
    mimic4.write()
    mimic4.file("chartevents").write_bytes(mimic4.file("chartevents").read_bytes() + last)
    with pytest.raises(UnusableInput, match=r"chartevents\.csv is truncated or damaged"):
        read_source(mimic4.folder)


def test_stays_that_cannot_be_scored_are_rejected(mimic4):
    mimic4.add("icustays", stay_id=101, outtime=at(5))
    mimic4.add("icustays", stay_id=102, intime=at(9), outtime=at(5))
    source = mimic4.read()
    assert (source.events.stay_ids, [reject.stay_id for reject in source.rejects]) == (
        ["100"],
        ["101", "102"],
    )


def test_damaged_bytes_give_a_result_or_one_line(charted):
    charted.infusion(1, 5, 0.1)
    charted.gas(2, 90)
    files, rng, refused = sorted(charted.write().rglob("*.csv")), random.Random(5), 0
    for _ in range(50):
        file = rng.choice(files)
        whole = file.read_bytes()
        spot = rng.randrange(len(whole))
        file.write_bytes(
            whole[:spot] + bytes([rng.choice(b'",\n\r\x00\xff-9 e')]) + whole[spot + rng.randrange(3) :]
        )
        try:
            assert len(rows_of(read_source(charted.folder).events))
        except UnusableInput as error:
            refused += 1
            assert "\n" not in str(error)
        file.write_bytes(whole)
    assert 4 < refused < 46


def test_a_site_adds_and_drops_items(mimic4, tmp_path):
    items = tmp_path / "items.toml"
    items.write_text(
        "[[mimic.chartevents]]\ncode = 'map'\nitems = [999001]\nunit = 'kPa'\n"
        "[[mimic.chartevents]]\ncode = 'ignore'\nitems = [220181]\n"
    )
    for item, value in [(999001, 8), (220181, 50), (220052, 70)]:
        mimic4.chart(1, item, value)
    assert [round(value) for _, value in mimic4.events("map", items=items)] == [60, 70]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[mimic.chartevents]]\ncode = 'mapp'\nitems = [1]", "unknown code 'mapp'"),
        ("[[mimic.chartevents]]\ncode = 'map'\nitem = [1]", "item: Unexpected"),
        ("[[mimic.chartevents]]\ncode = 'map'", "needs `items` or a `pattern`"),
        ("[[mimic.chartevents]]\ncode = 'map'\npattern = '('", "no regular expression"),
        ("[[mimic.chart]]\ncode = 'map'\nitems = [1]", "no items in 'chart'"),
        ("[[hirid.chart]]\ncode = 'map'\nitems = [1]", "hirid: .*the sections are .*mimic, eicu"),
        ("map = ", "cannot be read as TOML"),
    ],
)
def test_a_faulty_item_map_is_named(mimic4, tmp_path, text, message):
    (tmp_path / "items.toml").write_text(text)
    with pytest.raises(UnusableInput, match=message):
        mimic4.read(items=tmp_path / "items.toml")


def test_every_mimic_item_is_in_the_dictionaries_under_its_table(data):
    third, fourth = data("mimic-iii-demo"), data("mimic-iv-demo")
    listed = pd.concat(map(pd.read_csv, [third / "D_ITEMS.csv.gz", fourth / "icu/d_items.csv.gz"]))
    labs = pd.concat(map(pd.read_csv, [third / "D_LABITEMS.csv.gz", fourth / "hosp/d_labitems.csv.gz"]))
    known = {*zip(listed.linksto.str.removesuffix("_cv").str.removesuffix("_mv"), listed.itemid, strict=True)}
    known |= {("labevents", item) for item in labs.itemid}
    ours = {(table, int(name)) for table, items in load_items("mimic").items() for name in items.names or ()}
    assert len(ours) > 200
    assert ours - known == set()


@pytest.mark.parametrize(
    ("name", "stays", "deaths"),
    [("mimic-iv-demo", 140, 12), ("mimic-iii-demo", 136, 29), ("eicu-demo", 2520, 126)],
)
def test_a_demo_gives_the_same_rows_with_only_the_needed_codes(data, name, stays, deaths):
    whole, needed = (read_source(data(name), ReadOptions(codes=codes)) for codes in (None, Plan().codes))
    table = table_of(whole.events)
    rows = table.select(["stay_id", "outcome"]).to_pandas()
    assert (rows.stay_id.nunique(), (rows.outcome == "dead").sum()) == (stays, deaths)
    assert len(needed.events) < len(whole.events) * 0.6
    assert len(whole.rejects) < len(whole.events) / 500
    assert table_of(needed.events).equals(table)


def test_an_unwanted_measurement_keeps_an_hour_fresh_only_if_plausible(mimic4):
    for hours, rate in [(1.1, 999), (1.2, 80), (1.3, 81), (2.0, 82), (2.1, 83), (30, 999)]:
        mimic4.chart(hours, 220045, rate)
    kept = mimic4.events("heart_rate", codes=frozenset({"map"}))
    assert [np.ceil(hours) for hours, _ in kept] == [2, 3]


@pytest.mark.parametrize("name", ["mimic-iv-demo", "mimic-iii-demo", "eicu-demo"])
def test_the_order_of_rows_the_size_of_batches_and_spilling_do_not_matter(data, name, tmp_path, monkeypatch):
    options = ReadOptions(codes=Plan().codes)
    expected = table_of(read_source(data(name), options).events)
    for file in data(name).rglob("*.csv.gz"):
        if file.name.lower().startswith(("d_", "diagnosis", "apachepatient", "transfers")):
            continue  # not read
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(map(str, range(99)), pa.binary()))
        numbered = csv.ReadOptions(column_names=list(map(str, range(len(download.read_header(file))))))
        rows = csv.read_csv(file, numbered, csv.ParseOptions(newlines_in_values=True), as_text)
        shuffled = rows.take(np.append(0, 1 + np.random.default_rng(3).permutation(len(rows) - 1)))
        csv.write_csv(shuffled, tmp_path / file.stem, csv.WriteOptions(include_header=False))
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 150_000 if name == "eicu-demo" else 30_000)
    monkeypatch.setattr(download, "READ_BYTES", 70_001)
    monkeypatch.setattr(download, "BATCH_BYTES", 1_000_000)
    assert table_of(read_source(tmp_path, options).parts()).equals(expected)
