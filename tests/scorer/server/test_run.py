"""`msofa run` as a real process."""

import json
import stat

from scorer.server.erasure import erase_stays
from scorer.store.store import Store
from tests.support import hospital_messages as hl7
from tests.support.drivers import get, stored_json
from tests.support.server import (
    forked,
    full_disk,
    hours_now,
    kill_drill,
    listening,
    send_hl7,
    wait_until_live,
)
from tests.support.waiting import until


def shown(server):
    return {stay["bed"]: stay for stay in json.loads(get(f"{server.ward}/api/stays")[1]).get("stays", [])}


def renal(server, bed):
    stay = shown(server).get(bed)
    return stay and stay["organs"]["renal"]["score"]


def test_kills_and_a_full_disk_lose_and_misplace_nothing(tmp_path):
    acknowledged, faults = kill_drill(tmp_path, kills=5)
    assert acknowledged >= 55
    assert faults == []


def test_a_ward_through_a_full_disk_a_backup_and_an_erasure(tmp_path, msofa):
    now, data = hours_now(), tmp_path / "data"
    other = {"patient": "MRN2", "visit": "VISIT2", "bed": "ICU^^gone-for-good"}
    with forked(tmp_path) as process:
        server = listening(process, tmp_path)
        for message in (
            hl7.adt("A01", now - 5),
            hl7.adt("A01", now - 5, **other),
            hl7.creatinine(now - 4, 2.5),
        ):
            assert send_hl7(server, message) == "AA"
        until(lambda: renal(server, "1-A") == 2)
        wait_until_live(server)
        assert {"msofa_risk", "msofa_ward_live", "msofa_alert"} <= set(
            get(f"{server.metrics}/metrics")[1].split()
        )
        assert {stat.S_IMODE(path.stat().st_mode) for path in data.iterdir()} == {0o600}
        assert stat.S_IMODE(data.stat().st_mode) == 0o700

        with full_disk(process):
            assert send_hl7(server, worse := hl7.creatinine(now - 3, 5.5)) == "AR"
            until(lambda: '"state":"unscored"' in get(f"{server.ward}/api/stays")[1])
            assert get(f"{server.gateway}/readyz")[0] == 503
            assert renal(server, "1-A") == 2
        assert send_hl7(server, worse) == "AA"
        wait_until_live(server)
        msofa("backup", "--data", data, "--out", "copy")

        erased = shown(server)["gone-for-good"]["stay_id"]
        erase_stays(data, [erased])
        until(lambda: shown(server).keys() == {"1-A"})
        process.terminate()
        process.join()
        assert process.exitcode == 0
    assert not any(word in (tmp_path / "log").read_text() for word in (hl7.MRN, erased, "Quixote"))

    (elsewhere := tmp_path / "elsewhere").mkdir()
    msofa("restore", "copy", "--data", elsewhere / "data")
    with forked(elsewhere) as process:
        server = listening(process, elsewhere)
        until(lambda: renal(server, "1-A") == 4)
        assert send_hl7(server, hl7.monitor(now, 50, patient="", bed="ICU^1^A")) == "AA"
        until(lambda: shown(server)["1-A"]["sofa"] == 5)  # the gateway still knows who lies there
        with forked(elsewhere) as second:
            second.join()
        assert second.exitcode == 2
        assert "another msofa is running" in (elsewhere / "log").read_text()
    with Store(elsewhere / "data") as store:
        assert stored_json(store.rejects) == []
    with forked(elsewhere, "--rules", "mimic-code") as process:
        process.join()
    assert process.exitcode == 2
    assert "--rules" in (elsewhere / "log").read_text()
