"""A 24 h sum by stay, sliding by 1 h, in each peer's own idiom. It runs in their environment.

python sliding_sum.py PEER ADDRESS TOPIC PARTITIONS EVENTS SECONDS

They validate nothing and publish nothing. Each warms up for SECONDS, or half the events, and is then timed
for as long again. Prints the events timed, the seconds and the CPU seconds.

Pathway's sliding sum is slow, so it only sums each hour. It reads ahead, so it is timed on all the events.
"""

import os
import sys
import time
from datetime import UTC, datetime, timedelta

import orjson

PEER, ADDRESS, TOPIC = sys.argv[1:4]
PARTITIONS, EVENTS, SECONDS = int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6])
DAY, HOUR, LATENESS = timedelta(hours=24), timedelta(hours=1), timedelta(hours=2)
BYTEWAX_BATCH = 10_000  # faster than its default of 1,000

seen, marks = 0, []  # the count, the time and the CPU time, at the start and after each half


def mark(count):
    marks.append((count, time.perf_counter(), time.process_time()))


def finish():
    print("\n", *(end - start for start, end in zip(*marks[-2:], strict=True)), flush=True)
    os._exit(0)


def amount(event):
    global seen
    if seen % 64 == 0 and (
        not marks or time.perf_counter() - marks[-1][1] > SECONDS or seen - marks[-1][0] > EVENTS // 2 - 128
    ):
        mark(seen)
        if len(marks) == 3:
            finish()
    seen += 1
    value = event.get("value")
    return value if isinstance(value, int | float) else 0


def bytewax():
    import bytewax.operators as op
    from bytewax.connectors.kafka import KafkaSource
    from bytewax.dataflow import Dataflow
    from bytewax.operators import windowing
    from bytewax.testing import run_main

    def parse(message):
        event = orjson.loads(message.value)
        return event["stay_id"], (datetime.fromisoformat(event["time"]), amount(event))

    flow = Dataflow("sliding_sum")
    readings = op.map(
        "parse", op.input("in", flow, KafkaSource([ADDRESS], [TOPIC], batch_size=BYTEWAX_BATCH)), parse
    )
    clock = windowing.EventClock(lambda reading: reading[0], LATENESS)
    windows = windowing.SlidingWindower(DAY, HOUR, datetime(2020, 1, 1, tzinfo=UTC))
    sums = windowing.fold_window(
        "sum",
        readings,
        clock,
        windows,
        float,
        lambda total, reading: total + reading[1],
        float.__add__,
        False,
    )
    op.inspect("out", sums.down, lambda step, item: None)
    run_main(flow, epoch_interval=HOUR)  # so that it takes no snapshots


def pathway():
    import pathway as pw

    class Event(pw.Schema):
        stay_id: str
        time: str
        code: str
        value: pw.Json | None = pw.column_definition(default_value=None)  # a number or a word

    def progress(key, row, time, is_addition):
        if row["events"] == EVENTS:
            mark(EVENTS)
            finish()

    settings = {"bootstrap.servers": ADDRESS, "group.id": "pathway", "auto.offset.reset": "earliest"}
    events = pw.io.kafka.read(settings, TOPIC, schema=Event, format="json")
    number = pw.if_else(pw.this.code == "ventilation", 0.0, pw.this.value.as_float(default=0.0))
    readings = events.select(
        pw.this.stay_id, hour=pw.this.time.dt.strptime("%Y-%m-%dT%H:%M:%SZ").dt.floor(HOUR), amount=number
    )
    sums = readings.groupby(pw.this.stay_id, pw.this.hour).reduce(
        total=pw.reducers.sum(pw.this.amount), events=pw.reducers.count()
    )
    pw.io.subscribe(
        sums.reduce(total=pw.reducers.sum(pw.this.total), events=pw.reducers.sum(pw.this.events)), progress
    )
    pw.io.subscribe(pw.debug.table_from_markdown("started\n1"), lambda **_: mark(0))  # once the graph runs
    pw.run(monitoring_level=pw.MonitoringLevel.NONE)


def quixstreams():
    from quixstreams import Application
    from quixstreams.dataframe.windows import Sum
    from quixstreams.models import TopicAdmin, TopicConfig

    def event_time(event, headers, timestamp, kind):
        return int(datetime.fromisoformat(event["time"]).timestamp() * 1000)

    app = Application(
        ADDRESS,
        consumer_group="quix",
        auto_offset_reset="earliest",
        auto_create_topics=False,
        use_changelog_topics=False,
        loglevel="ERROR",
    )
    # The embedded broker cannot describe a topic.
    config = TopicConfig(PARTITIONS, 1, {"retention.ms": "-1", "retention.bytes": "-1"})
    TopicAdmin.inspect_topics = lambda self, topic_names, timeout=0: dict.fromkeys(topic_names, config)
    topic = app.topic(TOPIC, timestamp_extractor=event_time)
    app.dataframe(topic).apply(amount).hopping_window(DAY, HOUR, LATENESS).agg(total=Sum()).final()
    app.run()


def faust():
    import asyncio

    import faust

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    app = faust.App(
        "faust",
        broker=f"kafka://{ADDRESS}",
        loop=loop,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        topic_partitions=PARTITIONS,
    )
    sums = app.Table("sums", default=float).hopping(DAY, HOUR, expires=DAY + LATENESS)

    @app.agent(app.topic(TOPIC))
    async def add(events):
        async for event in events:
            sums[event["stay_id"]] += amount(event)

    faust.Worker(
        app, loop=loop, redirect_stdouts=False, loglevel="ERROR", quiet=True
    ).execute_from_commandline()


if __name__ == "__main__":
    {"bytewax": bytewax, "pathway": pathway, "quixstreams": quixstreams, "faust": faust}[PEER]()
