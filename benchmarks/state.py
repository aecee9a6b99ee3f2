"""The memory of live stays, without a broker: python -m benchmarks.state [--stays N] [--days N] [--ids]

It feeds the charting load, saving as a worker does, and prints the process's resident memory each day.
With `--turnover`, a fifth of the stays is discharged and replaced every day. With `--monitors`, it feeds
1 Hz beds instead.
"""

import argparse
import resource
from dataclasses import replace

import numpy as np

from benchmarks import loads
from scorer.runtime.memory import release_unused
from tests.support.memory import resident_mb
from windows.arrays import DAY, HOUR
from windows.catalogue import NUMBER
from windows.events import Events
from windows.live.stream_state import StreamState
from windows.plan import Plan

PARTITIONS = 12
GROUP = 5000  # stays fed at a time, so that the load itself takes little memory


def feed(stream: StreamState, events: Events) -> None:
    rejects = stream.accept(
        events, events.stay % PARTITIONS, events.time if events.entered is None else events.entered
    )
    assert not rejects, rejects[0]
    settle(stream)


def settle(stream: StreamState) -> None:
    for _ in stream.flush():
        pass
    for partition in range(PARTITIONS):
        stream.save(partition)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stays", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=10)
    for switch in ("--ids", "--turnover", "--monitors"):
        parser.add_argument(switch, action="store_true")
    options = parser.parse_args()

    stream, names = StreamState(Plan()), loads.stay_ids(options.stays)
    size = min(GROUP, options.stays // 5)
    groups = [names[first : first + size] for first in range(0, len(names), size)]
    for group in groups:
        feed(stream, loads.admissions(group))
    for day in range(options.days):
        start = loads.START + day * DAY
        for number, group in enumerate(groups):
            if options.turnover and day and number % 5 == day % 5:
                leaving = loads.admissions(group, start)
                feed(stream, replace(leaving, code=np.full_like(leaving.code, NUMBER["discharge"])))
                group[:] = [f"{name[:11]}-{day}" for name in group]
                feed(stream, loads.admissions(group, start))
            seed = day * len(groups) + number
            if options.monitors:
                arrivals, together = loads.monitors(group, 24 * 60, start, seed), 60
            else:
                arrivals, together = loads.charting(group, 24, 2, options.ids, start, seed), 6
            for parts in zip(*[arrivals] * together, strict=True):
                feed(stream, Events.concat(parts))
            release_unused()
        for partition in range(PARTITIONS):
            stream.advance(partition, start + 24 * HOUR + 1)
            release_unused()
        settle(stream)
        release_unused()
        print(f"day {day + 1:3}: {resident_mb():6.0f} MB resident, {stream.counts()}", flush=True)
    print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    main()
