"""The reader, by maps that are written by hand."""

import random
import re

import pytest

from scorer.errors import UnusableInput
from scorer.io import tables
from tests.support.exports import WARD, drafted, listed, read_by, write

STAYS = """
    [tables.stays]
    file = "stays.csv"
    encounter = "enc"
    admit = "in"
    discharge = "out"
    [tables.rows]
    file = "rows.csv"
    encounter = "enc"
    time = "time"
    value = "value"
    unit = "unit"
    """


@pytest.fixture
def read(tmp_path):
    def run(rows, keys='label = "what"', stays="A,2027-01-01 00:00,2027-01-09 00:00", **options):
        lines = [
            re.sub(r"\b(\d\d \d\d:\d\d)", r"2027-01-\1", row if row[1] == "," else f"A,{row}") for row in rows
        ]
        files = {
            "stays.csv": f"enc,in,out\n{stays}\n",
            "rows.csv": "\n".join(["enc,time,what,value,unit,more", *lines, ""]),
        }
        return read_by(write(tmp_path / "export", files), STAYS + keys, **options)

    return run


def course(source, code):
    return [line.removeprefix("A ").replace(f" {code}", "") for line in listed(source, code)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        # A stop that is charted holds the rate for days. A new bag beside a stop goes on.
        (["01 01:00,0.2,Started", "03 01:00,0.2,Stopped"], ["01 01:00 0.2", "03 01:00 0"]),
        (
            ["01 01:00,0.2,Started", "01 02:00,,Stopped", "01 02:00,0.3,New Bag", "01 09:00,0,Rate Change"],
            ["01 01:00 0.2", "01 02:00 0.3", "01 09:00 0"],
        ),
        (
            ["01 01:00,0.2,Started", "01 02:00,,Rate Verify", "01 03:00,,Held"],
            ["01 01:00 0.2", "01 02:00 0.2", "01 03:00 0"],
        ),
        (
            ["01 01:00,,Started", "01 02:00,0.9,Not Given", "01 03:00,,Stopped"],
            ["01 01:00 unknown", "01 03:00 0"],
        ),
        # The last rate lapses, which is no stop.
        (["01 01:00,0.2,Started", "01 02:00,0.3,Rate Change"], ["01 01:00 0.2", "01 02:00 0.3"]),
    ],
)
def test_rows_that_start_and_stop(read, rows, expected):
    rows = ["{},Levophed,{},mcg/kg/min,{}".format(*row.split(",")) for row in rows]
    assert course(read(rows, 'drug = "what"\nstatus = "more"'), "norepinephrine") == expected


def test_one_sedative_stops_alone_and_a_tablet_or_a_push_is_no_infusion(read):
    rows = ["01 01:00,Propofol,20,mL/h,IV", "01 02:00,Fentanyl,50,mcg/h,IV", "01 03:00,Propofol,0,mL/h,IV"]
    rows += ["01 05:00,Fentanyl,0,mcg/h,IV", "01 07:00,Lorazepam,1,mg,PO", "01 08:00,Epinephrine,1,mg,IV"]
    source = read(
        [*rows, "01 09:00,Gentamicin,1,mg,Eye", "01 10:00,Cefepime,2,g,IV"], 'drug = "what"\nroute = "more"'
    )
    assert course(source, "sedation") == ["01 00:00 off", "01 01:00 on", "01 05:00 off"]
    assert listed(source, "epinephrine", "antibiotic") == ["A 01 10:00 antibiotic"]


def test_a_flow_with_no_known_strength_is_an_unknown_dose(read):
    rows = [
        "01 01:00,Noradrenaline 4 mg/4 mL,5,mL/h,01 02:00",
        "01 03:00,NA,5,mL/h,01 04:00",
        "01 03:00,Dopa,6,mL/h,01 04:00",
    ]
    keys = 'drug = "what"\nend = "more"\nitems = { Dopa = { code = "dopamine", concentration = "5 mg/mL" } }'
    source = read(rows, keys)
    assert course(source, "norepinephrine") == ["01 01:00 unknown", "01 02:00 0"]
    assert course(source, "dopamine") == ["01 03:00 500", "01 04:00 0"]  # ug/min


def test_a_rate_may_have_its_unit_in_its_cell(read):
    source = read(["01 01:00,Dopamine 200 mg/50 mL,6 mL/h,,01 02:00"], 'drug = "what"\nend = "more"')
    assert course(source, "dopamine") == ["01 01:00 400", "01 02:00 0"]


def test_a_gas_counts_only_if_it_is_known_to_be_arterial(read):
    rows = ["01 01:00,pO2,61,mmHg,", "01 01:00,Specimen type,Arterial,,", "01 02:00,pO2,35,mmHg,Venous"]
    source = read(
        [*rows, "01 03:00,pO2,48,mmHg,", "01 04:00,pO2,72,mmHg,ART", "01 05:00,Creatinine,9,mg/dL,U"],
        'label = "what"\nspecimen = "more"',
    )
    assert course(source, "pao2") == ["01 01:00 61", "01 04:00 72"]
    assert course(source, "refused") == ["01 03:00 pao2", "01 05:00 creatinine"]


def test_a_code_with_its_unit_inside(read):
    keys = "label = 'name'\nsplit = { what = '(?P<name>.*)/(?P<unit>.*/.*)' }".replace(
        "(?P<name>.*)", "(?P<name>[^/]*)"
    )
    assert course(read(["01 01:00,crea/umol/L,180,,"], keys), "creatinine") == ["01 01:00 180"]


def test_a_patient_who_is_still_there_has_no_discharge(read):
    source = read(["02 01:00,MAP,60,,"], stays="A,2027-01-01 00:00,")
    assert listed(source) == ["A 01 00:00 admit", "A 02 01:00 map 60"]


def test_faulty_rows_are_named_by_file_and_line(read):
    source = read(
        [
            "01 01:00,MAP,60,,",
            "01 02:00,MAP,61,,",
            "A,soon,MAP,62,,",
            "01 03:00,MAP,6,3,,,",
            "B,01 01:00,MAP,70,,",
        ]
    )
    assert sorted((one.where, one.reason) for one in source.rejects) == [
        ("rows.csv, line 4", "bad_time"),
        ("rows.csv, line 5", "malformed"),
    ]
    assert "rows.csv: rows left out: 1 of no ICU stay" in source.notes


@pytest.mark.parametrize(
    ("row", "keys", "cause"),
    [
        ("01 01:00,MAP,60,,", 'label = "name"', "rows.csv has no column name"),
        ("B,01 01:00,MAP,60,,", 'label = "what"', "fits no row of rows.csv: 1 are of no ICU stay"),
        ("20 01:00,MAP,60,,", 'label = "what"', "fits no row of rows.csv: 1 are outside the stays"),
        ("01 01:00,Zinc,60,,", 'label = "what"', "no row has a known label.*Zinc"),
        ("01 01:00,MAP,60,,", 'label = "what"\nwhere = { more = "x" }', "leaves none"),
        ("01 01:00,MAP,60,,", 'lable = "what"', "tables.rows.lable.*the keys are"),
        ("01 01:00,MAP,60,,", 'label = "what"\nitems = { MAP = "mapp" }', "'mapp' is not a code"),
    ],
)
def test_a_map_that_does_not_fit_says_so(read, row, keys, cause):
    with pytest.raises(UnusableInput, match=cause):
        read([row], keys)


def test_the_order_of_rows_and_the_size_of_batches_change_nothing(tmp_path, monkeypatch):
    folder, chance = write(tmp_path / "export", WARD), random.Random(1)
    text = drafted(folder).text
    expected = listed(read_by(folder, text))
    monkeypatch.setattr(tables, "BATCH_ROWS", 1)
    monkeypatch.setattr(tables.delimited, "BLOCK_CHARACTERS", 150)
    for _ in range(3):
        for path in folder.iterdir():
            header, *rows = path.read_text().splitlines()
            path.write_text("\n".join([header, *chance.sample(rows, len(rows)), ""]))
        assert listed(read_by(folder, text)) == expected


JUNK = [
    "",
    "0",
    "-1",
    "1e400",
    "NA",
    "?",
    "*",
    "(",
    "{file}",
    "9999-12-31 00:00",
    "01/01/0001 00:00",
    "é\x7f",
    "1,5",
    "x" * 300,
]


def damaged(chance, text, parts):
    """The text with a few of its parts replaced by junk, or by another of them."""
    found = list(re.finditer(parts, text))
    for one in sorted(chance.sample(found, chance.randint(1, 2)), key=lambda one: -one.start()):
        text = (
            text[: one.start()] + chance.choice([*JUNK, *(other[0] for other in found)]) + text[one.end() :]
        )
    return text


def test_damaged_maps_and_tables_are_read_or_refused(tmp_path, rounds=60):
    folder = write(tmp_path / "export", WARD)
    text, read = drafted(folder).text, 0
    for seed in range(rounds):
        chance, own = random.Random(seed), text
        path = write(folder, WARD) / chance.choice(sorted(WARD))
        try:
            if seed % 3:
                path.write_text(damaged(chance, path.read_text(), r"[^,\n]+"))
                own = drafted(folder).text if seed % 3 == 1 else text
            else:
                own = damaged(chance, text, r'(?m)(?<== ")[^"\n]+|^\w+(?= =)')
            read += bool(listed(read_by(folder, own)))
        except UnusableInput as error:
            assert seed % 3 != 1 or "TOML" not in str(error), seed
    assert rounds / 3 < read < rounds
