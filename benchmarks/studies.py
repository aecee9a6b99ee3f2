"""The CPU time of each Python call, as a ratio to `scorer.score` on the same synthetic stays.

    python -m benchmarks.studies [STAYS ...]

`benchmarks.full_size` measures the memory of `stays` and `fit`.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import scorer
from tests.support.synthetic_patients import adult_events


def calls(stays: int) -> dict[str, Callable[[], object]]:
    events = adult_events(stays).astype(str)
    return {
        "score": partial(scorer.score, events),
        "score, plus": partial(scorer.score, events, model="plus"),
        "read_events": partial(scorer.read_events, events),
        "stays": partial(scorer.stays, events),
        "explain": partial(scorer.explain, events, "S0-1", 24),
        "plot": partial(scorer.plot, events, "S0-1"),
        "fit": partial(scorer.fit, events),
        "fit, cv=5": partial(scorer.fit, events, cv=5),
        "evaluate": partial(scorer.evaluate, events),
    }


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    for work in calls(50).values():  # loads the libraries
        work()
    for stays in map(int, sys.argv[1:] or (1_000, 10_000)):
        times = {name: cpu_seconds(work) for name, work in calls(stays).items()}
        for name, seconds in times.items():
            print(f"{stays:>8,} stays  {name:<12}{seconds:7.2f} s  ratio {seconds / times['score']:.2f}")


if __name__ == "__main__":
    main()
