"""A state file that 0.1.0 wrote, and one that is lost, restored or not the only one."""

import gzip
import shutil
import subprocess
from pathlib import Path

import pytest

from scorer.gateway import dispatch
from tests.scorer.gateway.before_upgrade import MESSAGES, SITE_FILE
from tests.scorer.gateway.process import command, conflicts, exchange, running
from tests.support.hospital_messages import START, adt, creatinine, monitor
from tests.support.waiting import until

HERE = Path(__file__).parent
STAYS = [(0,), (0, 8, "alive"), (1,), (10,)]


@pytest.fixture
def state(tmp_path):
    path = tmp_path / "old.sqlite"
    path.write_bytes(gzip.decompress((HERE / "state-0.1.0.sqlite.gz").read_bytes()))
    return path


@pytest.fixture
def upgraded(start, state, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "now_ms", lambda: int(START.timestamp() * 1000))

    def open_with(site_file=SITE_FILE):
        (tmp_path / "site.toml").write_text(site_file)
        gateway = start(state, icu=["ICU"], codes=tmp_path / "site.toml")
        gateway.messages += (HERE / "state-0.1.0.events.jsonl").read_bytes().splitlines()
        return gateway

    return open_with


def test_open_stays_go_on_unchanged_though_one_began_two_hours_after_another(upgraded):
    gateway = upgraded()
    before = gateway.events()
    gateway.send(adt("A08", 11, "ICU^2"), adt("A08", 11, "ICU^5", "B", "VB"))
    assert gateway.events() == before and gateway.stays() == STAYS
    gateway.send(monitor(12, 50, patient="", bed="ICU^2"), monitor(12, 60, patient="B"))
    gateway.send(monitor(12, 70, patient="T").replace("|P|2.5.1", "|T|2.5.1"))
    assert gateway.stays("map") == [[50], [], [70], [60]]
    gateway.send(adt("A02", 13, "OR", "B", "VB"), adt("A02", 15, "ICU^5", "B", "VB"))
    assert gateway.stays() == STAYS


@pytest.mark.parametrize("added", ["", 'production_senders = ["LAB"]\n'])
@pytest.mark.parametrize("name", ["urine", "FHIR urine", "cancel", "theatre"])
def test_a_message_from_before_the_upgrade_counts_once(upgraded, name, added):
    gateway = upgraded(added + SITE_FILE)
    gateway.send(MESSAGES[name], MESSAGES[name])
    assert gateway.stays("urine") == [[50, 50], [70], [], []]
    assert (gateway.stays(), len(gateway.events("transfer"))) == (STAYS, 1)


def test_a_resend_under_a_longer_map_adds_only_what_was_unknown(start, tmp_path):
    (tmp_path / "site.toml").write_text(SITE_FILE)
    gateway = start(codes=tmp_path / "site.toml")
    gateway.send(MESSAGES["admit"], MESSAGES["urine"])
    (tmp_path / "site.toml").write_text('[codes.L]\nurine = ["UO", "NEW"]')
    gateway.restart(codes=tmp_path / "site.toml")
    gateway.send(MESSAGES["urine"])
    assert gateway.stays("urine") == [[50, 50, 50]]


@pytest.mark.parametrize(("value", "status", "expected"), [(5, "C", [5]), (1, "C", [1]), ("", "W", [])])
@pytest.mark.parametrize("order", ["before the backup", "after it"])
def test_a_state_from_a_backup_loses_no_correction(start, tmp_path, order, value, status, expected):
    gateway = start(path := tmp_path / "state.sqlite")
    gateway.send(adt("A01", 0), *[creatinine(1, 1, order="L")] * (order == "before the backup"))
    gateway.restart(meanwhile=lambda: shutil.copy(path, tmp_path / "backup"))
    gateway.send(creatinine(1, 1, order="L"), *(creatinine(1, at, "C", order="L", sent=at) for at in (2, 3)))
    gateway.restart(meanwhile=lambda: shutil.copy(tmp_path / "backup", path))
    gateway.send(creatinine(1, value, status, order="L", sent=9))
    assert gateway.stays("creatinine") == [expected]


def test_without_icu_locations_it_names_the_wards_of_its_state(kafka, state, monkeypatch):
    monkeypatch.delenv("MSOFA_ICU_LOCATIONS", raising=False)
    done = subprocess.run(command(kafka, "--state", state), capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "--icu-locations" in done.stderr and "'ICU'" in done.stderr


def test_a_restored_or_lost_state_and_a_second_gateway_are_loud(kafka, tmp_path):
    path = tmp_path / "state.sqlite"
    for _ in range(2):
        with running(kafka, tmp_path, "--state", path) as gateway:
            assert exchange(gateway.port, adt("A01", 0)) == ["AA"] and conflicts(gateway) == set()
            gateway.process.terminate()
            gateway.process.wait(30)
        if not (tmp_path / "backup").exists():
            shutil.copy(path, tmp_path / "backup")
    with running(kafka, tmp_path, "--state", tmp_path / "backup") as first:
        assert conflicts(first) == {"restored_state"}
        with running(kafka, tmp_path, "--state", tmp_path / "new") as second:
            assert "other_state" in conflicts(second)
            until(lambda: "second_gateway" in conflicts(first) & conflicts(second))
    log = (tmp_path / "log").read_text()
    assert all(words in log for words in ("from a backup", "was lost", "a second gateway is publishing"))
