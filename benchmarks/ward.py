"""The ward page with a large hospital's synthetic beds: rebuilding, memory, and the time to the screen.

Rebuilding is compared with only parsing the same records by the standard library, and the time to the screen
with a bare Kafka consumer's time to the same record. The second part needs Chromium.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import orjson
from confluent_kafka import Producer
from playwright.sync_api import sync_playwright

from coefficients.model.file import load_model
from scorer.alerts.history import KEPT_HOURS
from scorer.demo.patient import HOUR
from scorer.demo.simulator import SimulatedWard
from scorer.events.messages import decode
from scorer.io.json import encode
from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.rows.scoring import plan_for, scored_rows
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.board import Board
from tests.support.kafka import idle_workers, producer_config

Row = dict[str, Any]


def real_rows() -> list[Row]:
    """What the engine and the starter make of a simulated ward."""
    start, model = datetime.now(UTC), load_model()
    messages = list(map(orjson.dumps, SimulatedWard(20, 1, start).events_until(start + 100 * HOUR)))
    tables = scored_rows(decode(messages, None).events, plan_for(model), model)
    rows = [orjson.loads(line) for table in tables for line in encode(table)]
    return [row for row in rows if row["risk"] is not None and not row["discharged"]]


def record(rows: list[Row], bed: int, hour: int, revision: int, /, **fields: object) -> bytes:
    place = {"stay_id": f"S{bed}", "ward": f"Unit {bed // 25}", "bed": str(bed), "hour": hour}
    row = rows[(bed * 37 + hour + revision) % len(rows)] | place | {"revision": revision, "closed": False}
    return bytes(memoryview(orjson.dumps(row | fields)))  # without orjson's spare room


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def rebuilding(rows: list[Row], beds: int) -> None:
    board, ours, peer = Board(AlertLimits()), 0.0, 0.0
    for hour in range(KEPT_HOURS):
        records = [record(rows, bed, hour, 0) for bed in range(beds)]
        ours += cpu_seconds(board.read, [(one, time.time()) for one in records])
        peer += cpu_seconds(deque, map(json.loads, records), 0)
    count = beds * KEPT_HOURS
    print(
        f"rebuilding {beds:,} beds of {KEPT_HOURS} hours: {count / ours:,.0f} rows per CPU second,", end=" "
    )
    print(f"{peer / ours:.2f} times the speed of json.loads alone")
    print(f"summarising every bed: {cpu_seconds(board.refresh, time.time()) * 1000:.0f} ms")
    print(f"listing every bed as JSON: {cpu_seconds(lambda: orjson.dumps(board.stays())) * 1000:.0f} ms")


def memory(rows: list[Row], beds: int = 100) -> None:
    tracemalloc.start()
    board = Board(AlertLimits())
    for hour in range(3 * KEPT_HOURS):
        board.read((record(rows, bed, hour, 0), time.time()) for bed in range(beds))
    board.refresh(time.time())
    print(f"peak memory for a long stay: {tracemalloc.get_traced_memory()[1] / beds / 1e3:.0f} kB")
    tracemalloc.stop()


@contextmanager
def busy_ward(kafka: Kafka, rows: list[Row], beds: int, rate: int) -> Iterator[Callable[[bytes], None]]:
    """Fills the topic, then revises `rate` beds a second. Gives a function that sends one more record."""
    producer, stop = Producer(producer_config(kafka)), threading.Event()
    for hour in range(7):
        for bed in range(beds):
            producer.produce(kafka.risk, record(rows, bed, hour, 0), f"S{bed}")
        producer.flush()

    def revise() -> None:
        began, sent = time.monotonic(), 0
        while not stop.wait(0.02):
            while sent < (time.monotonic() - began) * rate:
                sent += 1
                producer.produce(kafka.risk, record(rows, sent % beds, 6, sent), f"S{sent % beds}")
            producer.poll(0)

    thread = threading.Thread(target=revise)
    thread.start()
    try:
        yield lambda value: producer.produce(kafka.risk, value, "watched")
    finally:
        stop.set()
        thread.join()
        producer.flush()


def to_the_screen(rows: list[Row], beds: int, rate: int, chromium: str) -> None:
    with (
        EmbeddedBroker(partitions=12) as broker,
        idle_workers(broker.kafka),
        busy_ward(broker.kafka, rows, beds, rate) as send,
        TopicReader(broker.kafka, broker.kafka.risk) as peer,
        sync_playwright() as playwright,
    ):
        command = [sys.executable, "-m", "scorer", "ward", "--broker", broker.address, "--port", "0"]
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 1920, "height": 1080}, bypass_csp=True
        )
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                page.goto(server.stdout.readline().strip())
                page.wait_for_selector("a.stay")
                print(f"from starting `msofa ward` to the first screen: {time.monotonic() - began:.1f} s")
                began = time.monotonic()
                page.reload()
                page.wait_for_selector("a.stay")
                print(f"opening the page: {time.monotonic() - began:.2f} s")
                ours, bare = [], []
                for turn in range(60):
                    time.sleep(turn % 10 / 100)  # out of step with the server's pushes
                    while peer.poll(0):
                        pass
                    began = time.monotonic()
                    send(record(rows, -1, 0, turn, risk=1, bed=f"<{turn}>"))
                    while not any(one.key == b"watched" for one in peer.poll()):
                        pass
                    bare.append(time.monotonic() - began)
                    page.wait_for_function(f"document.querySelector('a.stay bdi').textContent == '<{turn}>'")
                    ours.append(time.monotonic() - began)
            finally:
                server.terminate()
    median, peer_median = statistics.median(ours), statistics.median(bare)
    print(
        f"from publishing to the page, with {rate:,} rows a second: median {median * 1000:.0f} ms, worst of "
        f"{len(ours)} {max(ours) * 1000:.0f} ms; {median / peer_median:.1f} times a bare consumer's median"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beds", type=int, default=2000)
    parser.add_argument("--rate", type=int, default=1000, help="rows a second while the page is timed")
    options, rows = parser.parse_args(), real_rows()
    if chromium := shutil.which("chromium"):
        to_the_screen(rows, options.beds, options.rate, chromium)
    rebuilding(rows, options.beds)
    memory(rows)


if __name__ == "__main__":
    main()
