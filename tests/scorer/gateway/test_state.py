"""What survives a broker's absence, a fault, a restart and time."""

import asyncio
import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from scorer.errors import UnusableInput
from scorer.gateway import dispatch, mllp
from scorer.interop.router import Router
from scorer.interop.store import GatewayState
from tests.support.hospital_messages import adt, creatinine, monitor, observation
from windows.arrays import DAY


def test_nothing_is_acknowledged_until_the_broker_has_it(gateway):
    admit = adt("A01", 0)
    gateway.send(creatinine(-1, 3))
    gateway.broker_is_down = True
    assert [gateway.answer(admit)["MSA.F1"] for _ in range(2)] == ["AR", "AR"]
    assert "broker" in gateway.answer(monitor(1, 70))["MSA.F3"]
    assert (
        gateway.request("POST", "/fhir", json=observation(1, 1))[0]
        == gateway.request("GET", "/readyz")[0]
        == 503
    )
    gateway.restart()
    gateway.broker_is_down = False
    gateway.send(admit)
    assert gateway.stays("creatinine") == [[3]]


def test_it_is_ready_again_without_a_new_message(gateway):
    gateway.send(adt("A01", 0))
    gateway.broker_is_down = True
    assert gateway.answer(monitor(1, 70))["MSA.F1"] == "AR"
    gateway.broker_is_down = False
    for _ in range(100):
        if (status := gateway.request("GET", "/readyz")[0]) == 200:
            break
        gateway.run(asyncio.sleep(0.1))
    assert status == 200


def test_a_full_disk_refuses_messages_and_loses_none(gateway):
    gateway.send(adt("A01", 0))
    gateway.store.execute(f"pragma max_page_count = {gateway.store.one('pragma page_count')}")
    labs = [creatinine(hour, 1) for hour in range(60)]
    refused = [lab for lab in labs if gateway.answer(lab)["MSA.F1"] == "AR"]
    assert refused and len(gateway.values("creatinine")) == 60 - len(refused)
    gateway.store.execute("pragma max_page_count = 100000")
    gateway.send(*refused)
    assert len(gateway.values("creatinine")) == 60


def test_a_fault_on_one_message_leaves_nothing_of_it_and_spares_its_batch(gateway, monkeypatch, caplog):
    take = Router.take

    def faulty(router, name, messages, *others):
        events = take(router, name, messages, *others)
        if messages[0].subject.visit == ("VB",):
            raise KeyError("Quixote")
        return events

    async def together(*messages):
        return await asyncio.gather(*(mllp.answer(gateway.context, one.encode()) for one in messages))

    unlucky = adt("A01", 1, "ICU^2", "B", "VB")
    with monkeypatch.context() as patch:
        patch.setattr(Router, "take", faulty)
        answers = gateway.run(together(adt("A01", 0), unlucky))
    assert b"MSA|AA" in answers[0] and b"MSA|AE" in answers[1]  # after an AR it would be sent for ever
    assert "KeyError" in caplog.text and "Quixote" not in caplog.text
    gateway.send(unlucky)
    assert gateway.stays() == [(0,), (1,)]


def test_all_but_open_stays_is_forgotten_in_time(gateway, monkeypatch):
    gateway.send(adt("A01", 0), adt("A01", 1, "ICU^2", "B", "VB"), adt("A03", 5, "ICU^2", "B", "VB"))
    gateway.send(creatinine(2, 1, patient="B"), monitor(2, 70, patient="C"), creatinine(2, 1))
    later = dispatch.now_ms() + 200 * DAY
    monkeypatch.setattr(dispatch, "now_ms", lambda: later)
    gateway.restart()
    gateway.send(monitor(9, 70, patient="", bed="ICU^1^A"))
    counts = {
        name: gateway.store.one(f"select count(*) from {name}")
        for name in ("patients", "readings", "messages")
    }
    assert counts == {"patients": 1, "readings": 2, "messages": 0}  # those of the open stay
    assert gateway.store.one("select count(distinct stay) from published") == 1
    assert gateway.stays("map") == [[70], []]


def test_the_stored_format(start, tmp_path, monkeypatch):
    """The file was written after an admission, a creatinine of 9, and a result of the patient B."""
    monkeypatch.setattr(dispatch, "now_ms", lambda: 0)
    state = tmp_path / "state.sqlite"
    state.write_bytes(gzip.decompress((Path(__file__).parent / "state-1.sqlite.gz").read_bytes()))
    gateway = start(state)
    gateway.send(creatinine(1, 2, "C", order="L"), adt("A01", 3, "ICU^2", "B", "VB"))
    corrected, attached = gateway.events("creatinine")
    assert (corrected["stay_id"], corrected["id"], corrected["version"]) == (
        "8511fd9222366a347990",
        "ca4401b172216ea4dfc4",
        5,
    )
    assert attached["value"] == 4


def test_another_file_is_not_taken_for_a_state(tmp_path):
    (tmp_path / "notes").write_text("not a database, but long enough to have a header" * 9)
    GatewayState(tmp_path / "newer").close()
    with closing(sqlite3.connect(tmp_path / "newer")) as connection:
        connection.execute("pragma user_version = 99")
    for name, cause in (("notes", "not a database"), ("newer", "format 1"), ("notes/below", "--state")):
        with pytest.raises(UnusableInput, match=cause):
            GatewayState(tmp_path / name)
