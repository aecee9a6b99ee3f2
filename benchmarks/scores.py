"""The live engine's speed with every published score on, as a share of its speed with none.

Each batch is accepted, recomputed, given its risk and encoded as JSON, as in a worker, but without Kafka.
The feed is synthetic: `loads.charting`, with the vital signs and labs that the scores read.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
import typer

from benchmarks import loads
from coefficients.model.file import load_model
from scorer.io.json import encode
from scorer.rows.scoring import plan_for, with_risk
from windows.arrays import HOUR
from windows.events import Events
from windows.intake import Labels, RawEvents, check
from windows.live.stream_state import StreamState
from windows.scores import NAMES

# In the form of `loads.CHARTING`.
FURTHER = {
    "sbp": (1, "mmHg", 120, 15, 12, 0, 50, 220),
    "dbp": (1, "mmHg", 62, 8, 8, 0, 20, 130),
    "respiratory_rate": (1, "/min", 19, 3, 4, 0, 4, 50),
    "spo2": (1, "%", 96, 2, 1.5, 0, 70, 100),
    "temperature": (0.25, "Cel", 37, 0.5, 0.4, 1, 33, 41),
    "plateau_pressure": (0.1, "cmH2O", 22, 5, 2, 0, 8, 45),
    "sodium": (0.1, "mmol/L", 139, 4, 2, 0, 115, 165),
    "potassium": (0.1, "mmol/L", 4.1, 0.4, 0.4, 1, 2, 8),
    "bicarbonate": (0.1, "mmol/L", 24, 4, 2, 0, 6, 45),
    "bun": (0.1, "mg/dL", 25, 12, 3, 0, 3, 150),
    "wbc": (0.1, "10^3/uL", 11, 4, 2, 1, 0.3, 60),
    "glucose": (0.2, "mg/dL", 140, 30, 30, 0, 30, 600),
    "ph": (0.3, "pH", 7.38, 0.05, 0.04, 2, 6.9, 7.7),
    "paco2": (0.3, "mmHg", 41, 6, 4, 0, 18, 100),
}
CHILDREN = 0.1  # of the stays, so that the paediatric scores work too


def feed(stays: int, hours: int, batch: int) -> Iterator[Events]:
    names, rng = loads.stay_ids(stays), np.random.default_rng(0)
    age = np.where(rng.random(stays) < CHILDREN, rng.uniform(0, 15, stays), rng.uniform(20, 90, stays))
    ages = RawEvents(
        Labels(np.arange(stays), names), np.full(stays, loads.START), Labels.same("age", stays), age
    )
    yield replace(
        Events.concat([loads.admissions(names), check(ages).events]), entered=np.full(2 * stays, loads.START)
    )
    for events in loads.charting(names, hours):
        yield from (events.take(slice(first, first + batch)) for first in range(0, len(events), batch))


def events_a_second(batches: list[Events], scores: tuple[str, ...]) -> tuple[float, float]:
    """In CPU time: on the stays' first day, while the admission scores are open, and after it."""
    model = load_model()
    stream, spent, counts = StreamState(plan_for(model, scores=scores), clock="event"), [0.0, 0.0], [0, 0]
    for events in batches:
        began, arrived = time.process_time(), events.column("entered")
        stream.accept(events, np.zeros(len(events), np.int64), arrived)
        for update in stream.flush():
            encode(with_risk(update.rows, model))
        later = int(arrived[0] > loads.START + 24 * HOUR)
        spent[later] += time.process_time() - began
        counts[later] += len(events)
    return counts[0] / spent[0], counts[1] / spent[1]


def main(
    stays: int = 1000,
    hours: Annotated[int, typer.Option(min=26)] = 40,
    batch: list[int] = (1000, 10_000),  # type: ignore[assignment]
) -> None:
    loads.CHARTING.update(FURTHER)
    events_a_second(list(feed(20, 26, 500)), NAMES)  # loads the compiled kernels
    print(f"{stays:,} stays over {hours} h; events per CPU second, and the share kept with all scores on")
    for size in batch:
        batches = list(feed(stays, hours, size))
        speeds = zip(events_a_second(batches, ()), events_a_second(batches, NAMES), strict=True)
        for period, (none, every) in zip(("first day", "later"), speeds, strict=True):
            figures = f"none {none:>9,.0f}  all {every:>9,.0f}  {every / none:.0%}"
            print(f"batches of {size:>6,}, {period:<9}  {figures}")


if __name__ == "__main__":
    typer.run(main)
