"""The worker through a broker, at its whole job: checks, windows, risk, rows and checkpoints.

python -m benchmarks.stream [PART...]

charting    10,000 stays, a tenth of the events up to 2 h late; then latency, recovery and the peers (default)
late        the same with events up to 48 h late
monitors    2,000 beds that send three vital signs every second
mimic       copies of the MIMIC-IV demo, as `msofa replay` would send them
state       100,000 open stays: closing their hour, and a scrape

All but mimic are synthetic. Each part first builds up history, untimed, and then times a backlog.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from benchmarks import loads
from benchmarks.stream_latency import latencies
from benchmarks.stream_peers import PEERS, install, time_peers
from benchmarks.stream_rig import Messages, Rig, Throughput, messages_of
from scorer.io.options import ReadOptions
from scorer.replay.schedule import schedule
from scorer.sources import read_source
from tests.support.faults import gauge
from windows.arrays import HOUR, SECOND
from windows.catalogue import NUMBER
from windows.events import Events

TIMED_HOURS = 5


def charting(options: argparse.Namespace) -> None:
    ours = {}
    for model in options.models:
        ours[model], timed = _charting_under(model, options)
    if options.against and not options.broker:
        peers = time_peers(install(options.peers), options.against, timed, options.peer_seconds)
        for name, theirs in peers.items():
            print(f"{name}: {theirs}")
            for model, own in ours.items():
                rate, cpu = own.rate / theirs.rate, theirs.cpu_us / own.cpu_us
                print(f"  {model} has {rate:.1f} times its rate, and takes {cpu:.1f} times less CPU an event")


def _charting_under(model: str, options: argparse.Namespace) -> tuple[Throughput, Messages]:
    """The worker's rate, and the messages that it was timed on."""
    names, history = loads.stay_ids(options.stays or 10_000), options.hours or 25
    hours = loads.charting(names, history + TIMED_HOURS + 2)
    with Rig(["--model", model, *options.worker], options.broker) as rig:
        rig.feed(chain([loads.admissions(names)], islice(hours, history)))
        ours = rig.time_backlog(timed := messages_of(islice(hours, TIMED_HOURS)))
        print(f"charting with {model}, after {history} h: {ours}; {rig.rejected()} rejected", flush=True)
        for rate, label in ((10_000, "at 10,000 events/s"), (5, "on a quiet ward")):
            taken = latencies(rig, messages_of([next(hours)]), rate, 10, f"probe-{rate}") * 1000
            p50, p99 = np.percentile(taken, [50, 99])
            print(f"  event to risk {label}: p50 {p50:.0f} ms, p99 {p99:.0f} ms of {len(taken)}", flush=True)
        rig.worker.stop()
        rig.start_worker()
        recovered = next(line for line in rig.worker.log if line["message"] == "recovered")
        assert all(recovered["offsets"].values()), "the embedded broker could not hold the checkpoints"
        stays = gauge(rig.worker, "msofa_active_stays")
        print(f"  recovery of {stays:,.0f} stays: {recovered['seconds']:.1f} s")
    return ours, timed


def late(options: argparse.Namespace) -> None:
    names, history = loads.stay_ids(options.stays or 10_000), options.hours or 49
    hours = loads.charting(names, history + 3, late_hours=48)
    with Rig(options.worker, options.broker) as rig:
        rig.feed(chain([loads.admissions(names)], islice(hours, history)))
        print(
            f"48 h late, after {history} h: {rig.time_backlog(messages_of(hours))}; {rig.rejected()} rejected"
        )


def monitors(options: argparse.Namespace) -> None:
    names = loads.stay_ids(options.stays or 2000)
    minutes = loads.monitors(names, 9)
    with Rig(options.worker, options.broker) as rig:
        rig.feed(chain([loads.admissions(names)], islice(minutes, 5)))
        print(
            f"monitors, after 5 minutes: {rig.time_backlog(messages_of(minutes))}; {rig.rejected()} rejected"
        )


def mimic(options: argparse.Namespace) -> None:
    demo = read_source(options.mimic, ReadOptions(entry_times=True)).events
    copies = [replace(demo, stay_ids=[f"{copy}-{name}" for name in demo.stay_ids]) for copy in range(5)]
    events = schedule(Events.concat(copies), loads.START, beds=200).events
    with Rig(options.worker, options.broker) as rig:
        print(f"replayed MIMIC-IV: {rig.time_backlog(messages_of([events]))}; {rig.rejected()} rejected")


def state(options: argparse.Namespace) -> None:
    names, history = loads.stay_ids(options.stays or 100_000), options.hours or 2
    admits = loads.admissions(names)

    def ticks(hour: int) -> Events:
        at = loads.START + hour * HOUR + SECOND
        return replace(
            admits, code=np.full_like(admits.code, NUMBER["tick"]), time=np.full_like(admits.time, at)
        )

    with Rig(options.worker, options.broker) as rig:
        rig.feed(chain([admits], loads.charting(names, history)))
        closing = rig.time_backlog(messages_of([ticks(history)]))
        print(
            f"closing the hour of {len(names):,} stays, after {history} h: {closing.seconds:.1f} s "
            f"({closing.cpu_seconds:.1f} s of CPU), {closing.rows:,} rows"
        )
        rig.feed([ticks(history + 1)])
        for label in ("fresh", "cached"):
            started = time.perf_counter()
            lines = rig.worker.get("/metrics")[1].count("\n")
            print(f"{label} scrape: {time.perf_counter() - started:.2f} s for {lines:,} lines")
        print(f"worker's memory: {gauge(rig.worker, 'process_resident_memory_bytes') / 1e6:,.0f} MB")
        load = messages_of([next(loads.charting(names[:100], 1, start=loads.START + (history + 1) * HOUR))])
        with ThreadPoolExecutor(1) as thread:
            taken = thread.submit(latencies, rig, load, 20, 10, "probe")
            while not taken.done():
                rig.worker.get("/metrics")
                time.sleep(1)
        print(
            f"event to risk with a scrape every second: p99 {np.percentile(taken.result(), 99) * 1000:.0f} ms"
        )


PARTS = {part.__name__: part for part in (charting, late, monitors, mimic, state)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=["charting"])
    parser.add_argument("--hours", type=int, help="of history")
    parser.add_argument("--stays", type=int, help="in place of the part's own number")
    parser.add_argument("--models", nargs="+", default=["msofa"], help="for charting, one after the other")
    parser.add_argument("--against", nargs="*", choices=PEERS, default=list(PEERS), help="the peers to run")
    parser.add_argument(
        "--peers", type=Path, default=Path("benchmarks/.work/peers"), help="where to install the peers"
    )
    parser.add_argument("--peer-seconds", type=float, default=10, help="timed, after as long a warm-up")
    parser.add_argument("--mimic", type=Path, help="the folder of the MIMIC-IV demo")
    parser.add_argument("--worker", type=str.split, default=[], help="more options for the worker")
    parser.add_argument("--broker", help="Apache Kafka, in place of the embedded broker; no peer runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {unknown.pop()}")
    if "mimic" in options.parts and not options.mimic:
        parser.error("mimic needs --mimic")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
