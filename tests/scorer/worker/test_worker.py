"""Real worker processes, over the Kafka protocol."""

import os
import random
import signal
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer

from scorer.kafka.topics import connect
from scorer.replay.worker_process import WorkerProcess
from scorer.worker.control import ControlHeaders
from scorer.worker.outputs import home_partitions
from tests.support.kafka import producer_config, read_json
from tests.support.latest_rows import scored_messages
from tests.support.paths import ROOT
from tests.support.waiting import until, wait_until_drained
from tests.support.workers import deliver, event, latest_rows, ready_worker, samples, worker_options


def test_a_ten_day_backlog_loses_nothing_that_came_by_other_partitions(kafka, tmp_path):
    feed = [event("A", 0, "admit")]
    for hour in range(240):
        feed += [event("A", hour + 0.5, "map", 60 + hour % 20)]
        feed += [event("A", hour + 0.6, "urine", hour % 50)._replace(key=None, partition=hour % 4)]
    largest = event("A", 5, "gcs", 3, note=random.Random(1).randbytes(499_900).hex())
    feed += [largest._replace(key=None, partition=(int(home_partitions(["A"], 4)[0]) + 1) % 4)]
    deliver(kafka, feed, **{"message.max.bytes": 2_000_000})
    with ready_worker(kafka, "--clock", "event") as worker:
        wait_until_drained(kafka, worker.check)
        assert read_json(kafka, kafka.rejects) == []
        assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []


def test_a_silent_stay_advances_when_the_hour_turns(embedded_broker, tmp_path):
    kafka, ahead = embedded_broker.kafka, tmp_path / "seconds ahead"
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, time\nreal = time.time\ntime.time = lambda: real() + os.stat({str(ahead)!r}).st_size\n"
    )
    ahead.touch()
    start = datetime.now(UTC) - timedelta(minutes=1)
    feed = [event("A", 0, *reading, start=start) for reading in [("admit",), ("gcs", 8), ("sbp", 80)]]
    options = worker_options(kafka, "--scores", "qsofa")
    with WorkerProcess(
        kafka, options, os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    ) as worker:
        worker.wait_until_ready()
        deliver(kafka, feed, worker)
        before, seen = latest_rows(kafka).rows, samples(worker)
        os.truncate(ahead, 5 * 3600)
        until(lambda: len(latest_rows(kafka).rows) >= len(before) + 5)
        until(lambda: samples(worker)["msofa_stale_stays",] == 1)
    assert seen["msofa_qsofa", "A"] == before["A", 0]["qsofa"] == 2
    assert seen["msofa_stale_stays",] == 0
    *closed, newest = (row for _, row in sorted(latest_rows(kafka).rows.items()))
    assert all(row["closed"] for row in closed)
    assert (newest["closed"], newest["stale"], newest["sofa"]) == (False, True, 3)


def test_a_later_claim_stops_an_owner_until_the_group_confirms_it(kafka, tmp_path):
    feed = [
        event(stay, hour, code, value)
        for hour, code, value in [(0, "admit", None), (1, "gcs", 5)]
        for stay in "ABCDEF"
    ]
    control_headers = ControlHeaders.of(connect(kafka).id, kafka.events)
    producer = Producer(producer_config(kafka))
    with ready_worker(kafka, "--clock", "event") as worker:
        deliver(kafka, feed[:6], worker)
        for partition in range(4):
            claim = b'{"format": 1, "control": "claim"}'
            producer.produce(
                kafka.events, claim, partition=partition, headers=control_headers.for_control(partition)
            )
        producer.flush()
        deliver(kafka, feed[6:], worker)
    fenced = [
        at for line in worker.log if line["message"].startswith("another worker") for at in line["partitions"]
    ]
    assert sorted(fenced) == [0, 1, 2, 3]
    assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []


def test_a_worker_that_froze_while_taking_over_does_not_halt_at_its_successors_checkpoint(kafka, tmp_path):
    frozen = tmp_path / "frozen"
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, scorer.worker.loop as loop\n"
        "read = loop.read_changelog\n"
        "def read_later(*arguments):\n"
        f"    if not os.path.exists({str(frozen)!r}):\n"
        f"        os.mkdir({str(frozen)!r})\n"
        "        os.kill(os.getpid(), signal.SIGSTOP)\n"
        "    return read(*arguments)\n"
        "loop.read_changelog = read_later\n"
    )
    feed = [event(stay, 0, *reading) for reading in [("admit",), ("gcs", 5)] for stay in "ABCDEF"]
    options = worker_options(kafka, "--clock", "event")
    with WorkerProcess(kafka, options, os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}) as slow:
        until(frozen.exists)
        with ready_worker(kafka, "--clock", "event") as successor:
            deliver(kafka, feed[:6], successor)
        slow.process.send_signal(signal.SIGCONT)
        deliver(kafka, feed[6:], slow)
    assert latest_rows(kafka).differences(scored_messages([each.value for each in feed], tmp_path)) == []
