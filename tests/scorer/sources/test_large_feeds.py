"""HL7 and FHIR files that are too large for memory. Small limits stand in for large files."""

import json
import resource
import subprocess
import sys

import pandas as pd
import pytest

import scorer
from scorer.sources import spool
from scorer.sources.fhir import export, versions
from scorer.sources.hl7 import standing
from tests.scorer.sources.test_hl7_files import TEXT, fhir, saved
from tests.support.hospital_messages import adt, creatinine, encounter, infusion, observation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def shrink_limits(monkeypatch):
    monkeypatch.setattr(spool, "EVENTS_IN_MEMORY", 4)
    monkeypatch.setattr(standing, "_AT_ONCE", 2)
    monkeypatch.setattr(export, "_ROWS_AT_ONCE", 2)
    monkeypatch.setattr(versions, "_AT_ONCE", 1)
    monkeypatch.setattr(versions, "_BYTES_IN_MEMORY", 1)


def run_with_limit(limit, value, script, *arguments):
    def set_limit():
        resource.setrlimit(limit, (value, value))

    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limit)


@pytest.mark.parametrize("form", ["hl7", "fhir"])
def test_rows_and_explanations_do_not_depend_on_what_waits_on_disk(tmp_path, monkeypatch, form):
    resources = [
        observation(2, 9),
        infusion(1, 3, 0.2),
        observation(1, 1.3, name="obs-2"),
        observation(3, 900, name="obs-3"),
        encounter(0, 9, ("ICU", 0, 9)),
        observation(2, 2.2, status="corrected"),
    ]
    path = saved(tmp_path, TEXT) if form == "hl7" else fhir(tmp_path, *resources)
    whole = scorer.score(path, icu_locations="ICU")
    stay = whole.stay_id[0]
    explained = scorer.explain(path, stay, 4, icu_locations="ICU").to_dict()
    shrink_limits(monkeypatch)
    pd.testing.assert_frame_equal(scorer.score(path, icu_locations="ICU"), whole)
    assert scorer.explain(path, stay, 4, icu_locations="ICU").to_dict() == explained
    assert (whole.creatinine.max(), whole.norepinephrine.max()) == (2.2, 0.2)


def test_more_files_may_overlap_in_time_than_can_be_open(tmp_path):
    for bed in range(150):
        who = {"patient": f"P{bed}", "visit": f"V{bed}", "bed": f"ICU^^{bed}"}
        saved(tmp_path, adt("A01", 0, **who) + creatinine(1, 2, **who) + adt("A03", 2, **who), f"{bed}.hl7")
    script = "import sys, scorer; print(scorer.score(sys.argv[1], icu_locations='ICU').stay_id.nunique())"
    done = run_with_limit(resource.RLIMIT_NOFILE, 64, script, tmp_path)
    assert done.stdout.split() == ["150"], done.stderr


@pytest.mark.parametrize("form", ["hl7", "fhir"])
def test_a_full_disk_is_named(tmp_path, form):
    if form == "hl7":
        path = saved(tmp_path, adt("A01", 0) + "".join(creatinine(at / 60, 2) for at in range(1000)))
    else:
        lines = (json.dumps(observation(at / 60, 2, name=f"obs-{at}")) for at in range(1000))
        path = saved(tmp_path, "\n".join(lines), "a.ndjson")
    script = (
        "import sys, scorer; from scorer.interop import store; from scorer.sources.fhir import versions\n"
        "store._PRAGMAS += 'pragma cache_size = 10;'; versions._BYTES_IN_MEMORY = 1\n"
        "scorer.read_events(sys.argv[1], icu_locations='*')"
    )
    done = run_with_limit(resource.RLIMIT_FSIZE, 100_000, script, path)
    assert "Set TMPDIR to a folder with more room" in done.stderr.splitlines()[-1]
