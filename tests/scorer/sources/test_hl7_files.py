"""HL7 messages as files, and what they share with FHIR files: `--icu-locations` and the notes."""

import gzip
import json

import pandas as pd
import pytest

import scorer
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from scorer.sources import fhir as fhir_files
from scorer.sources import hl7 as hl7_files
from scorer.sources import read_source
from scorer.sources.hl7 import files
from tests.support.hospital_messages import (
    MRN,
    URINE,
    VISIT,
    adt,
    concept,
    creatinine,
    encounter,
    infusion,
    monitor,
    observation,
    obx,
    oru,
    pump,
    rxa,
)
from windows.catalogue import BY_NUMBER

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

URINE_OF_TWO_OUTLETS = oru(2, obx(URINE, 50, "mL"), obx(URINE, 50, "mL"))
FEED = [
    creatinine(-3, 9, order="L"),
    adt("A01", -2, "ED"),
    adt("A02", 0),
    creatinine(-3, 2.2, "C", order="L", sent=0.5),
    pump(1, "Norepinephrine", 0.2),
    monitor(1, 55, patient="", bed="ICU^1^A"),
    *(URINE_OF_TWO_OUTLETS, URINE_OF_TWO_OUTLETS),
    oru(3, obx("1975-2^Bilirubin^LN", 120, "µmol/L")),
    *(adt("A02", 4, "WARD"), adt("A12", 4.5), adt("A02", 5, "OR"), adt("A02", 7), adt("A03", 9, f36="20")),
]
TEXT = "".join(FEED)
FRAMED = "".join(f"\x0b{one}\x1c\r" for one in FEED)
COLUMNS = ["sofa", "creatinine", "bilirubin", "urine", "map", "norepinephrine"]


def saved(folder, content, name="feed.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def fhir(folder, *resources):
    return saved(folder, "\n".join(map(json.dumps, resources)), "a.ndjson")


def test_a_file_gives_the_rows_that_the_gateway_gives(gateway, tmp_path):
    gateway.send(*FEED)
    rows = scorer.score(saved(tmp_path, TEXT), icu_locations=["*ICU"]).set_index("hour")
    assert (set(rows.stay_id), rows.outcome[9], rows.sofa[9]) == ({VISIT}, "dead", 9)
    assert (
        rows[COLUMNS].astype(float).to_numpy().tolist()[3:] == gateway.rows()[COLUMNS].to_numpy().tolist()[3:]
    )


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (FRAMED, "utf-8"),
        (TEXT.replace("\r", "\n"), "utf-8"),
        ("\ufeff" + "\r\n".join(FEED).replace("\r", "\r\n"), "utf-8"),
        ("".join(one.strip() for one in FEED), "utf-8"),
        (f"FHS|^~\\&|HIS\rBHS|^~\\&|HIS\r{TEXT}BTS|14\rFTS|1\r", "utf-8"),
        (gzip.compress(FRAMED.encode()), "utf-8"),
        (TEXT.replace("|2.5.1", "|2.5.1||||||8859/1").encode("latin-1"), "utf-8"),
        (TEXT.replace("|2.5.1", "|2.5.1||||||8859/1").encode("utf-16"), "utf-16"),
        (TEXT.encode("cp1252"), "cp1252"),
    ],
    ids=["framed", "LF", "Windows", "joined", "batch", "gzip", "MSH-18", "UTF-16", "cp1252"],
)
@pytest.mark.parametrize("block", [1, 97, 1 << 19])
def test_any_way_of_saving_gives_the_same_events(tmp_path, monkeypatch, content, encoding, block):
    plain = read_source(saved(tmp_path, TEXT), ReadOptions(icu_locations="ICU")).events
    monkeypatch.setattr(files, "_BLOCK_CHARACTERS", block)
    other = read_source(saved(tmp_path, content), ReadOptions(icu_locations="ICU", encoding=encoding))
    assert (other.rejects, other.events.value.tobytes()) == ([], plain.value.tobytes())


def test_a_folder_is_read_in_the_order_of_sending(tmp_path):
    for number, text in enumerate(FEED):
        saved(tmp_path, text, f"{99 - number}.msg")
    saved(tmp_path, "Exported on Monday", "README")
    with pytest.warns(UserWarning, match="README"):
        from_folder = scorer.score(tmp_path, icu_locations="ICU")
    pd.testing.assert_frame_equal(from_folder, scorer.score(saved(tmp_path, TEXT), icu_locations="ICU"))


def test_the_return_is_a_setting_and_stays_keep_their_own_numbers(tmp_path):
    events = read_source(saved(tmp_path, TEXT), ReadOptions(icu_locations="ICU", return_hours=1)).events
    assert sorted(events.stay_ids) == [VISIT, f"{VISIT}-2"]
    assert {one.patient_id for one in events.details.values()} == {MRN}


@pytest.mark.parametrize(
    ("content", "locations", "cause"),
    [
        (TEXT, "", "needs --icu-locations.*'ED', 'ICU', 'OR', 'WARD'"),
        (TEXT, "MICU", "no admission.*'ED', 'ICU', 'OR', 'WARD'"),
        (FRAMED[:-9], "ICU", "truncated"),
        (TEXT.encode("utf-16"), "ICU", "--encoding"),
    ],
    ids=["no option", "no match", "cut", "UTF-16"],
)
def test_a_refusal_names_its_cause(tmp_path, content, locations, cause):
    with pytest.raises(UnusableInput, match=cause):
        read_source(saved(tmp_path, content), ReadOptions(icu_locations=locations))


def test_the_notes_name_every_unknown_and_a_bad_message_costs_no_other(tmp_path):
    unknown = oru(
        1, *(obx(f"X{number}^Test {number}^L", 1, "U/L") for number in range(30)), obx("K^Krea^L", 1, "mg/dL")
    )
    more = [unknown, monitor(2, 40, patient="", bed="ICU^^S12"), "MSH|^~\\&|A|B|||||\r"]
    source = read_source(saved(tmp_path, TEXT + "".join(more)), ReadOptions(icu_locations="ICU"))
    listed = [note for note in source.notes if note.startswith("unknown")]
    assert len(listed) == 32
    assert listed[:2] == ["unknown bed: ICU/S12, 1 ×", "unknown code l: K (Krea) in mg/dL, 1 ×"]
    assert [(one.where, one.reason) for one in source.rejects] == [("feed.txt message 17", "malformed")]


def test_a_fhir_file_needs_the_locations_unless_it_says_which_are_icus(tmp_path):
    labour = encounter(100, 105, ("Labour",), name="birth")
    with pytest.raises(UnusableInput, match=r"needs --icu-locations.*'Labour'"):
        read_source(fhir(tmp_path, labour, observation(1, 1)))
    unit = {"resourceType": "Location", "id": "u", "name": "North", "type": [concept("ICU", "RoleCode")]}
    by_place = encounter(0, 5, name="place", location=[{"location": {"reference": "Location/u"}}])
    by_type = encounter(50, 55, name="type", type=[concept("intensivstationaer", "kontaktart")])
    source = read_source(fhir(tmp_path, labour, unit, by_place, by_type))
    assert sorted(source.events.stay_ids) == ["place", "type"]
    padded = fhir(tmp_path, labour, encounter(0, 5, (" ICU ",), name="padded"))
    assert list(read_source(padded, ReadOptions(icu_locations="ICU")).stay_ids) == ["padded"]


def test_a_fhir_file_of_other_types_says_which_are_read(tmp_path):
    with pytest.raises(UnusableInput, match=r"holds no events.*Encounter, Observation"):
        read_source(fhir(tmp_path, {"resourceType": "Condition"}), ReadOptions(icu_locations="*"))


def test_an_encounter_with_the_numbers_of_two_visits_joins_them_in_a_file_as_in_the_gateway(
    gateway, tmp_path
):
    whole = encounter(0, 60, name="whole", identifier=[{"value": "A"}, {"value": "B"}])
    whole["hospitalization"] = {"dischargeDisposition": concept("exp")}
    parts = [
        encounter(start, start + 5, ("ICU",), name=name, partOf={"identifier": {"value": name}})
        for start, name in ((0, "A"), (30, "B"))
    ]
    gateway.send(*parts, whole)
    rows = scorer.score(fhir(tmp_path, *parts, whole), icu_locations="ICU")
    assert rows.hospital_outcome.dropna().tolist() == ["dead", "dead"]
    assert gateway.stays("hospital_outcome") == [["dead"], ["dead"]]


def origins(path):
    source = read_source(path, ReadOptions(icu_locations="ICU", origins=True))
    pairs = zip(source.events.code.tolist(), source.events.origin.tolist(), strict=True)
    found = {BY_NUMBER[code].name: source.origins[number][:6] for code, number in pairs}
    return found, [(one.origin.code, one.origin.value, one.why) for one in source.left_out()]


def test_each_event_of_an_hl7_file_knows_its_message_and_its_charted_value(tmp_path):
    more = oru(3, obx("2160-0^Creatinine, urine^LN", 80, "mg/dL")), rxa(2, "^Dopamine", 5, "mcg/kg/min")
    found, left_out = origins(saved(tmp_path, "".join([*FEED[:9], *more])))
    assert found["creatinine"] == ("feed.txt", "message 4", "2160-0", "2.2", "mg/dL", "Creatinine")
    assert found["bilirubin"][1:5] == ("message 9", "1975-2", "120", "µmol/L")
    assert found["map"][1:4] == ("message 6", "150035", "55")
    assert found["norepinephrine"][1:4] == ("message 5", "norepinephrine", "0.2")
    assert found["dopamine"][1:5] == ("message 11", "Dopamine", "5", "mcg/kg/min")
    assert (found["admit"][1], left_out) == ("message 3", [("creatinine", "80", "its specimen is not blood")])


def test_each_event_of_a_fhir_file_knows_its_line_and_its_charted_value(tmp_path):
    urine = observation(2, 80, name="u", specimen={"display": "Urine"})
    resources = encounter(0, None, ("ICU",)), observation(1, 180, unit="umol/L"), infusion(1, 3, 0.2), urine
    found, left_out = origins(fhir(tmp_path, *resources))
    assert found["creatinine"] == ("a.ndjson", "line 2", "2160-0", "180", "umol/L", "")
    assert found["norepinephrine"][1:5] == ("line 3", "7512", "0.2", "ug/kg/min")
    assert left_out == [("creatinine", "80", "its specimen is not blood")]


def test_a_fhir_file_of_test_data_gives_test_stays(tmp_path):
    entries = [{"resource": one} for one in (encounter(0, 3), observation(1, 4))]
    labelled = {"resourceType": "Bundle", "meta": {"tag": [{"code": "HTEST"}]}, "entry": entries}
    rows = scorer.score(fhir(tmp_path, labelled), icu_locations=["*"])
    assert rows.test.all() and rows.creatinine.max() == 4


def test_a_survey_lists_the_unknowns_and_the_wards_though_none_is_an_icu(tmp_path):
    feed = saved(tmp_path, adt("A01", 0, "NORTH") + oru(1, obx("K1^^L", 1)))
    export = fhir(tmp_path, encounter(0, 3, ("NORTH",)), observation(1, 1, "K1"))
    for reader, path in ((hl7_files, feed), (fhir_files, export)):
        unknowns, wards = reader.survey(path, ReadOptions(icu_locations="ICU"))
        assert ([one["code"] for one in unknowns], wards) == (["K1"], {"NORTH": 1})
