"""`msofa erase`, checked by searching the bytes of every file."""

import json
import re
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from operator import itemgetter
from urllib.request import urlopen

import pytest

from scorer.cli.erase import erase
from scorer.errors import UnusableInput
from scorer.interop import erasure
from scorer.interop.store import GatewayState
from scorer.kafka.client import Client
from scorer.kafka.producer import RecordWriter
from scorer.kafka.reader import TopicReader
from scorer.kafka.topics import topic_configs
from scorer.replay.worker_process import WorkerProcess
from tests.scorer.gateway.process import exchange, running
from tests.support.gateway import bytes_in
from tests.support.hospital_messages import MRN, START, VISIT, adt, creatinine, monitor, pump
from tests.support.kafka import read_json
from tests.support.waiting import until

OTHER = {"patient": "B", "visit": "VB", "of_patient": {"f5": "Panza"}}


def erase_from(path, stay_ids=(), number=None, authority=None):
    with closing(GatewayState(path, visitor=True)) as store:
        patients = erasure.find_patients(store, stay_ids, number, authority)
        erased = erasure.erase(store, [patient.id for patient in patients], stay_ids)
        store.scrub()
    return erased


@pytest.mark.parametrize("by", ["stay", "number", "former number"])
def test_a_running_gateway_keeps_no_byte_of_the_patient_and_goes_on(start, tmp_path, by):
    gateway = start(path := tmp_path / "state.sqlite", identify=True)
    gateway.send(adt("A01", -50, visit="V0"), adt("A11", -49, visit="V0"), adt("A01", 0, "SECRET^1", "TEMP1"))
    gateway.send(
        adt("A40", 1, more=["MRG|TEMP1^^^HOSP^MR"]), creatinine(1, 4), pump(1, "Norepinephrine", 0.2)
    )
    published = list(map(json.loads, gateway.messages))
    stays = sorted({one["stay_id"] for one in published})
    gateway.send(adt("A01", 0, "ICU^2", **OTHER))
    gateway.broker_is_down = True
    assert gateway.answer(creatinine(2, 5))["MSA.F1"] == "AR"  # which leaves it in the outbox
    words = {*stays, *(one.get("patient_id", MRN) for one in published), "Quixote", "TEMP1", VISIT, "SECRET"}
    assert len(stays) == 2 and all(word.encode() in bytes_in(tmp_path) for word in ("Quixote", *stays))

    number = {"number": MRN, "former number": "TEMP1"}.get(by)
    assert erase_from(path, [] if number else stays[:1], number) == stays
    left = bytes_in(tmp_path)
    assert [word for word in words if word.encode() in left] == [] and b"Panza" in left
    assert gateway.store.one("select count(*) from readings") == 0

    gateway.broker_is_down = False
    gateway.messages.clear()
    gateway.send(monitor(3, 50), monitor(3, 60, patient="", bed="SECRET^1"), monitor(3, 70, patient="B"))
    assert [json.loads(one)["value"] for one in gateway.messages] == [70]
    gateway.send(adt("A01", 0))
    assert gateway.events("admit")[0]["stay_id"] not in stays


def test_a_number_that_fits_two_patients_or_none_erases_nobody(start, tmp_path):
    gateway = start(path := tmp_path / "state.sqlite")
    gateway.send(adt("A01", 0, patient="7^^^NORTH^MR"), adt("A01", 1, "ICU^2", "7^^^SOUTH^MR", "V2"))
    for number, cause in (("7", "--authority .'north', 'south'"), ("8", "no patient"), (VISIT, "no patient")):
        with pytest.raises(UnusableInput, match=cause):
            erase_from(path, number=number)
    assert erase_from(path, number="7", authority="South") == [gateway.events("admit")[1]["stay_id"]]


@pytest.fixture
def feed():
    hour = (datetime.now(UTC) - START).total_seconds() // 3600 - 3
    admissions = adt("A01", hour, "SECRET^1"), adt("A01", hour, "ICU^2", **OTHER)
    return [*admissions, creatinine(hour + 1, 4), creatinine(hour + 1, 1, patient="B")]


def test_from_a_running_server_with_its_store(tmp_path, feed, capsys):
    ports = [
        part for name in ("mllp-port", "gateway-port", "ward-port", "port") for part in (f"--{name}", "0")
    ]
    command = [
        sys.executable,
        "-m",
        "scorer",
        "run",
        "--data",
        tmp_path,
        "--icu-locations",
        "*",
        "--identify",
    ]
    with subprocess.Popen(
        [*command, *ports], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = int(re.findall(r":(\d+)", server.stdout.readline())[0])
            metrics_url = next(line for line in server.stdout if line.startswith("metrics")).split()[-1]

            def metrics():
                with urlopen(metrics_url) as response:
                    return response.read().decode()

            assert exchange(port, *feed) == ["AA"] * 4
            until(lambda: metrics().count("\nmsofa_stay_info") == 2)
            assert "Quixote" not in metrics() and MRN not in metrics()
            erase(record_number=MRN, data=tmp_path, dry_run=True)
            (stay_id,) = re.findall(r"stay (\w+): .*STILL OPEN", capsys.readouterr().out)
            assert all(word.encode() in bytes_in(tmp_path) for word in (stay_id, "Quixote", "SECRET"))
            erase([stay_id, "mistyped"], data=tmp_path, dry_run=True)
            assert re.findall(r"stay (\w+): NOT FOUND", capsys.readouterr().out) == ["mistyped"]
            with pytest.raises(UnusableInput, match="id is empty"):
                erase([" "], data=tmp_path)
            erase(record_number=MRN, data=tmp_path)
            assert exchange(port, feed[-1].replace("|1|mg", "|2|mg")) == ["AA"]
            until(lambda: stay_id not in metrics() and "\nmsofa_stay_info" in metrics())
        finally:
            server.terminate()
        log = server.stderr.read()
    left = bytes_in(tmp_path) + log.encode()
    assert [word for word in (stay_id, MRN, "Quixote", "SECRET") if word.encode() in left] == []
    assert b"Panza" in left and "Panza" not in log


def test_from_a_worker_and_after_compaction_from_the_compacted_topics(apache_kafka, tmp_path, feed, capsys):
    kafka, state = apache_kafka, tmp_path / "state.sqlite"
    compacted = kafka.changelog, kafka.training
    hour = (datetime.now(UTC) - START).total_seconds() // 3600 - 80
    ended = (
        adt("A01", hour, "SECRET^1", visit="V0"),
        creatinine(hour + 20, 2),
        adt("A03", hour + 30, visit="V0", f36="01"),
    )

    def values(*topics):
        """Of every record that the broker still has, also the replaced ones."""
        found = b""
        for topic in topics:
            with TopicReader(kafka, topic) as reader:
                found += b"".join(one.value or b"" for records in reader.catch_up() for one in records)
        return found

    def is_compacted():
        for topic in compacted:  # these stand for the week that must pass, and for the next write
            client.set_topic_config(topic, "max.compaction.lag.ms", "100", 30)
            with closing(RecordWriter(kafka, topic)) as writer:
                writer.write((f"unused {number}", None) for number in range(40))
        return not any(stay_id in values(*compacted) for stay_id in erased)

    with (
        running(kafka, tmp_path, "--state", state, "--identify") as gateway,
        WorkerProcess(kafka, ["--port", "0", "--checkpoint-seconds", "0.2"]) as worker,
        closing(Client(kafka)) as client,
    ):
        assert exchange(gateway.port, *ended, *feed) == ["AA"] * 7
        admits = sorted(
            (one for one in read_json(kafka, kafka.events) if "ward" in one), key=itemgetter("ward", "time")
        )
        kept, *erased = (one["stay_id"].encode() for one in admits)
        until(
            lambda: (
                all(one in values(kafka.changelog) for one in erased) and erased[0] in values(kafka.training)
            )
        )
        assert not re.search(f"Quixote|{MRN}".encode(), values(*topic_configs(kafka)))
        erase([erased[1].decode()], broker=kafka.address, prefix=kafka.prefix, state=state)
        assert "waits for retention" in (said := capsys.readouterr().out) and "except" not in said
        until(is_compacted)
        worker.check()
    assert kept in values(kafka.changelog) and not any(one in bytes_in(tmp_path) for one in erased)


def test_a_wrong_option_stops_it_before_anything_is_erased(kafka, tmp_path):
    on_kafka = {"broker": kafka.address, "prefix": kafka.prefix}
    for options, cause in (
        ({}, "give --data"),
        ({"data": tmp_path}, "holds no store"),
        ({"broker": kafka.address, "prefix": "mistyped"}, "--prefix"),
        (on_kafka | {"state": tmp_path / "mistyped"}, "does not exist"),
    ):
        with pytest.raises(UnusableInput, match=cause):
            erase(["K204"], **options)
    assert list(tmp_path.iterdir()) == []
