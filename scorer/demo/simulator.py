"""A seeded ward of invented patients, whose beds are filled again as they leave."""

import heapq
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from random import Random
from typing import Any

from scorer.demo.courses import COURSES, ClinicalCourse
from scorer.demo.patient import HOUR, ChartEntry, SimulatedPatient

BEDS_PER_WARD = 12


class SimulatedWard:
    """Makes the ward's events. At `start`, every bed holds a patient who is part-way through a stay."""

    def __init__(self, beds: int, seed: int, start: datetime) -> None:
        self._random = Random(seed)
        self._courses = self._case_mix()
        self._stay_numbers = count(1)
        self._entries = heapq.merge(*(self._bed(bed, start) for bed in range(beds)), key=_entered)
        self._next = next(self._entries)

    def events_until(self, now: datetime) -> Iterator[dict[str, Any]]:
        """The events entered since the last call, in order. The times of the calls change no event."""
        while self._next.entered <= now:
            entry, self._next = self._next, next(self._entries)
            yield entry.event

    def _bed(self, bed: int, start: datetime) -> Iterator[ChartEntry]:
        ward, number = divmod(bed, BEDS_PER_WARD)
        course = next(self._courses)
        admitted = start - timedelta(minutes=round(60 * self._random.uniform(2, 0.78 * max(course.stages))))
        while True:
            patient = SimulatedPatient(f"SYNTH-{next(self._stay_numbers):04}", course, admitted, self._random)
            for entry in _as_entered(
                patient.chart(f"Synthetic ICU {ward + 1}", f"{ward + 1}-{number + 1:02}")
            ):
                yield entry
            course, admitted = next(self._courses), entry.entered + self._random.randint(1, 4) * HOUR

    def _case_mix(self) -> Iterator[ClinicalCourse]:
        """Courses in shuffled rounds, so that even a small ward sees every one."""
        cases = [course for course in COURSES for _ in range(course.cases)]
        while True:
            yield from self._random.sample(cases, len(cases))


def _entered(entry: ChartEntry) -> datetime:
    return entry.entered


def _as_entered(chart: Iterator[ChartEntry]) -> Iterator[ChartEntry]:
    """A chart in the order in which it reaches the record."""
    waiting: list[tuple[datetime, int, ChartEntry]] = []
    for position, entry in enumerate(chart):
        heapq.heappush(waiting, (entry.entered, position, entry))
        while waiting and waiting[0][0] <= entry.event["time"]:
            yield heapq.heappop(waiting)[2]
    yield from (entry for *_, entry in sorted(waiting))
