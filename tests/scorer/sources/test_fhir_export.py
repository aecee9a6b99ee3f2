"""FHIR as NDJSON files, for `score`."""

import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from scorer import sources
from scorer.errors import UnusableInput
from scorer.io.options import ReadOptions
from tests.support.hospital_messages import bundle, encounter, infusion, iso, observation
from windows.catalogue import BY_NUMBER, DRUGS
from windows.engine import hourly_rows
from windows.plan import Plan

ACROSS_A_CLOCK_CHANGE = {"30932571", "32128372", "32391858", "36496303"}


def read_source(path, options=None):
    return sources.read_source(path, options or ReadOptions(icu_locations="*"))


def rows_of(events):
    frames = []
    for rows in hourly_rows(events, Plan()):
        frame = pd.DataFrame(rows.columns)
        frames.append(frame.assign(stay_id=[rows.kinds["stay_id"].names[int(at)] for at in frame.stay_id]))
    return pd.concat(frames).set_index(["stay_id", "hour"])


def write(path, *resources):
    path.write_text("\n".join(one if isinstance(one, str) else json.dumps(one) for one in resources))
    return path


def test_the_mimic_demo_on_fhir_equals_the_csv_demo(data):
    source = sources.read_source(data("mimic-iv-fhir-demo"))  # its encounters say which are ICU
    counts = Counter(BY_NUMBER[code].name for code in source.events.code.tolist())
    assert (counts["admit"], counts["urine"], sum(counts[drug] for drug in DRUGS)) == (140, 7286, 1055)
    assert source.rejects == []
    fhir, csv = rows_of(source.events), rows_of(read_source(data("mimic-iv-demo")).events)
    both, columns = fhir.index.intersection(csv.index), ["urine", *DRUGS]
    same = np.isclose(fhir.loc[both, columns], csv.loc[both, columns], rtol=1e-4, equal_nan=True).all(axis=1)
    assert len(both) > 12_400 and {stay for stay, _ in both[~same]} == ACROSS_A_CLOCK_CHANGE
    pd.testing.assert_series_equal(
        *(rows.outcome.dropna().droplevel("hour").sort_index() for rows in (fhir, csv))
    )


def test_a_file_gives_the_rows_that_the_gateway_gives(start, tmp_path):
    resources = [
        observation(-2, 2.5),
        observation(3, 9, name="b", meta={"lastUpdated": iso(3)}),
        observation(4, 1, name="b", meta={"lastUpdated": iso(5)}),
        observation(5, 8, name="c"),
        observation(5, 8, name="c", status="entered-in-error"),
        observation(6, 30, "8478-0", "mm[Hg]", "d", "preliminary", device={}),
        observation(6, 75, "8478-0", "mm[Hg]", "d", "amended"),
        *(observation(2, 50, "9187-6", "mL", name) for name in "uuv"),
        *(infusion(1, 9, 0.05), infusion(2, 4, 0.5, "med-2")),
        encounter(-5, 40, ("ED", -5, 0), ("ICU", 0, 30)),
    ]
    gateway = start(icu=["ICU"])
    gateway.send(*resources)
    (tmp_path / "site.toml").write_text("icu_locations = ['ICU']")
    source = read_source(
        write(tmp_path / "a.ndjson", *resources[:-1], bundle(resources[-1])),
        ReadOptions(items=tmp_path / "site.toml"),
    )
    columns = ["sofa", "creatinine", "urine", "norepinephrine"]
    from_file = rows_of(source.events).loc["enc-505", columns]
    pd.testing.assert_frame_equal(from_file, gateway.rows()[columns])
    assert tuple(from_file.loc[3]) == (6, 2.5, 1200, 0.5)


def test_bad_lines_are_rejected_alone_and_stays_need_no_encounter(tmp_path):
    good = [observation(hour, 2, name=f"{hour}") for hour in range(5)]
    bad = (
        '{"resourceType": "Obs',
        observation(1, "x"),
        observation(1, 99, name="y"),
        observation(1, 1, effectiveDateTime="2027"),
    )
    source = read_source(write(tmp_path / "a.ndjson", *good, *bad))
    assert (list(source.events.stay_ids), len(source.events)) == (["pat-606"], 6)  # with one `refused`
    assert sorted((one.where[-1], one.reason) for one in source.rejects) == [
        *(("6", "malformed"), ("7", "malformed"), ("8", "implausible"), ("9", "bad_time")),
    ]


@pytest.mark.parametrize("wrap", [dict, bundle])
@pytest.mark.parametrize("kind", ["OBSERVATION", "observation", " Observation", "Observation.", "", None])
def test_a_resource_of_a_misspelt_type_is_named_and_one_of_another_type_is_not(tmp_path, wrap, kind):
    good = [observation(hour, 2, name=f"{hour}") for hour in range(5)]
    odd = [wrap(observation(1, 9) | {"resourceType": one}) for one in (kind, "RiskAssessment")]
    [reject] = read_source(write(tmp_path / "a.ndjson", *good, *odd)).rejects
    assert (reject.where, reject.reason) == ("a.ndjson line 6", "malformed")
    assert "resourceType" in reject.detail


def test_a_cut_archive_in_a_folder_is_refused(tmp_path):
    write(tmp_path / "Encounter.ndjson", encounter(0, 5))
    whole = gzip.compress("\n".join(json.dumps(observation(hour, 1)) for hour in range(99)).encode())
    (tmp_path / "Observation.ndjson.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UnusableInput, match="Observation"):
        read_source(tmp_path)


@pytest.mark.parametrize("whole", [list, lambda resources: bundle(*resources)])
def test_a_json_array_or_bundle_laid_out_over_lines(tmp_path, whole):
    (tmp_path / "a.json").write_text(
        json.dumps(whole([encounter(0, 3), observation(1, 2.5)]), indent=2), "utf-8-sig"
    )
    assert rows_of(read_source(tmp_path).events).renal["enc-505", 1] == 2


def test_the_mimic_demo_posted_out_of_order_gives_its_files_rows(start, data):
    gateway, folder = start(), data("mimic-iv-fhir-demo")
    for name in ("Observation*", "EncounterICU", "Patient", "Encounter", "Medication*", "Procedure*"):
        (path,) = folder.glob(f"Mimic{name}.ndjson.gz")
        lines = gzip.decompress(path.read_bytes()).splitlines()
        for at in range(0, len(lines), 300):
            body, headers = b"\n".join(lines[at : at + 300]), {"Content-Type": "application/fhir+ndjson"}
            assert gateway.request("POST", "/fhir", data=body, headers=headers)[0] == 200
    columns = [
        "window_end",
        "sofa",
        "urine",
        *DRUGS,
        "ventilated",
        "sepsis3",
        "outcome",
        "hospital_outcome",
        "age",
    ]
    live, files = (
        rows.reset_index()[["hour", *columns]].sort_values(["window_end", "hour"], ignore_index=True)
        for rows in (gateway.rows(), rows_of(read_source(folder).events))
    )
    pd.testing.assert_frame_equal(live, files)


PATIENT = {"resourceType": "Patient", "id": "pat-606", "gender": "female", "birthDate": "1950"}
OLD = {"subject": {"reference": "Patient/old"}}


def entry(name, one):
    return {"fullUrl": f"urn:uuid:{name}", "resource": {key: one[key] for key in one.keys() - {"id"}}}


@pytest.mark.parametrize(
    "resources",
    [
        [
            PATIENT | {"link": [{"type": "replaces", "other": OLD["subject"]}]},
            encounter(0, 3),
            observation(1, 2.5, **OLD),
        ],
        [
            encounter(0, 3, **OLD),
            PATIENT,
            {
                "resourceType": "Patient",
                "id": "old",
                "link": [{"type": "replaced-by", "other": {"reference": "Patient/pat-606"}}],
            },
            observation(1, 2.5),
        ],
        [
            encounter(0, 3, subject={"identifier": {"system": "mrn", "value": "7"}}),
            encounter(-900, -890, name="earlier", **{"class": {"code": "AMB"}}),
            PATIENT | {"identifier": [{"system": "mrn", "value": "7"}]},
            observation(1, 2.5, subject={"identifier": {"system": "mrn", "value": "7"}}),
        ],
        [PATIENT, bundle() | {"entry": [entry("1", encounter(0, 3)), entry("2", observation(1, 2.5))]}],
        [
            *(PATIENT, encounter(0, 3), observation(1, 2.5)),
            observation(1, 9, name="b", meta={"lastUpdated": iso(1)}),
            bundle()
            | {"entry": [{"request": {"method": "DELETE", "url": "https://x.example/Observation/b"}}]},
        ],
        [PATIENT, encounter(0, 3), observation(0.5, 2.5), observation(1, 1)],
    ],
    ids=["replaces", "replaced-by", "two names", "no ids", "deleted", "one id twice"],
)
def test_a_file_finds_the_patient_and_the_result_that_the_gateway_finds(start, tmp_path, resources):
    gateway = start()
    gateway.send(*resources)
    source = read_source(write(tmp_path / "a.ndjson", *resources))
    assert source.rejects == []
    for rows in (gateway.rows(), rows_of(source.events).droplevel("stay_id")):
        assert rows.loc[1, ["creatinine", "age"]].tolist() == [2.5, 76]


@pytest.mark.parametrize("opening", ["\n{\n", "{ ", "{          \r\n"])
def test_a_bundle_over_lines_may_begin_in_any_way(tmp_path, opening):
    text = json.dumps(bundle(encounter(0, 3), observation(1, 2.5)), indent=2)
    (tmp_path / "a.json").write_text(opening + text[2:])
    assert rows_of(read_source(tmp_path).events).renal["enc-505", 1] == 2


def test_two_patients_who_share_a_number_stay_two(tmp_path):
    shared = {"identifier": [{"system": "insurer", "value": "family-1"}]}
    source = read_source(
        write(
            tmp_path / "a.ndjson",
            *(PATIENT | shared, PATIENT | shared | {"id": "old", "birthDate": "1940"}),
            *(encounter(0, 3), encounter(5, 9, name="e2", **OLD), observation(1, 2.5)),
            observation(2, 9, name="b", subject={"identifier": shared["identifier"][0]}),
        )
    )
    last = rows_of(source.events).groupby("stay_id")[["age", "creatinine"]].last().fillna(0)
    assert last.T.to_dict("list") == {"enc-505": [76, 2.5], "e2": [86, 0]}
    assert "left out 1 readings that two stays could claim" in source.notes


def test_a_cut_bundle_among_others_is_refused(tmp_path):
    text = json.dumps(bundle(encounter(0, 3), *(observation(hour, 1) for hour in range(3))), indent=2)
    (tmp_path / "a.json").write_text(text)
    (tmp_path / "b.json").write_text(text[:-99])
    with pytest.raises(UnusableInput, match=r"b\.json is not JSON"):
        read_source(tmp_path)


def test_an_export_whose_encounters_are_all_elsewhere_has_no_stays(tmp_path):
    (tmp_path / "site.toml").write_text("icu_locations = ['ICU']")
    path = write(tmp_path / "a.ndjson", encounter(0, 3, ("Maternity", 0)), observation(1, 2.5))
    with pytest.raises(UnusableInput, match=r"no admission.*'Maternity'"):
        read_source(path, ReadOptions(items=tmp_path / "site.toml"))


def test_an_export_with_no_events_says_what_it_left_out(tmp_path):
    unknown = {
        "resourceType": "Observation",
        "status": "final",
        "code": {"coding": [{"system": "urn:site", "code": "XQ7"}]},
        "subject": {"reference": "Patient/1"},
        "effectiveDateTime": "2027-01-01T10:00:00Z",
        "valueQuantity": {"value": 3},
    }
    with pytest.raises(UnusableInput, match=r"holds no events; .*XQ7"):
        read_source(write(tmp_path / "results.ndjson", unknown))
