"""Gathers events in any order and gives them back by stay. Once they are many, they wait on disk.

This is an external merge sort. Each run is sorted by stay and written as an Arrow stream, and all runs
share one temporary file. Only its owner can open that file, and it has no name, so nothing is left behind
even if the process is killed.
"""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from scorer.errors import UnusableInput
from windows.arrays import chunk_starts
from windows.arrow import from_numpy
from windows.engine import group_by_stay
from windows.events import COLUMNS, Details, Events

EVENTS_IN_MEMORY = 5_000_000  # at most 250 MB; a part holds about a quarter of this
_BATCHES_PER_RUN = 256  # while the runs are merged, one batch of each is in memory


class _RunReader:
    """Reads one run from its first stay to its last."""

    def __init__(self, stream: Any, stay_ids: Sequence[str]) -> None:
        self._batches = (
            Events(stay_ids, **{name: batch[name].to_numpy() for name in batch.schema.names})
            for batch in pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
        )
        self._next = next(self._batches, None)

    def before(self, stay: int) -> Iterator[Events]:
        """The unread events of the stays before this one."""
        while (batch := self._next) is not None and batch.stay[0] < stay:
            stop = int(np.searchsorted(batch.stay, np.int32(stay)))
            yield batch.take(slice(stop))
            self._next = batch.take(slice(stop, None)) if stop < len(batch) else next(self._batches, None)


class EventSpool:
    """Takes events from any thread, and gives them back in parts that each hold whole stays.

    Stays are in the order of `stay_ids`, followed by any others as they are first seen. A stay's events are
    in the order of their tables' names, and then as they were added.
    """

    def __init__(self, stay_ids: Sequence[str] = ()) -> None:
        self.stay_ids = list(stay_ids)
        # Applied to each part as it is read, while `Events.stay` still indexes `stay_ids`.
        self.on_reading: Callable[[Events], Events] = lambda events: events
        self._given_ids = stay_ids
        self._index = {name: at for at, name in enumerate(stay_ids)}
        self._details: dict[float, Details] = {}
        self._held: dict[str, list[Events]] = defaultdict(list)  # by table
        self._held_count = 0
        self._runs: list[tuple[str, int, int]] = []  # the table, offset and size of each
        self._spilled = np.zeros(0, np.int64)  # how many events of each stay are on disk
        self._file: Any = None
        self._lock = Lock()

    def add(self, events: Events, table: str = "") -> None:
        with self._lock:
            stay = events.stay
            if events.stay_ids is not self._given_ids:
                stay = np.array(list(map(self._number, events.stay_ids)), np.int32)[stay]
            self._details |= events.details
            self._held[table].append(replace(events, stay_ids=self.stay_ids, stay=stay, details={}))
            self._held_count += len(events)
            if self._held_count > EVENTS_IN_MEMORY:
                self._spill(max(self._held, key=lambda name: sum(map(len, self._held[name]))))

    def _number(self, stay_id: str) -> int:
        if (number := self._index.setdefault(stay_id, len(self.stay_ids))) == len(self.stay_ids):
            self.stay_ids.append(stay_id)
        return number

    def _spill(self, table: str) -> None:
        events = Events.concat(self._held.pop(table))
        if not len(events):
            return
        self._held_count -= len(events)
        order, offsets = group_by_stay(events.stay, len(self.stay_ids))
        self._spilled = np.diff(offsets) + np.pad(self._spilled, (0, len(self.stay_ids) - len(self._spilled)))
        present = (name for name in COLUMNS if getattr(events, name) is not None)
        run = pa.table({name: from_numpy(events.column(name)[order]) for name in present})
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, 2)
            with pa.ipc.new_stream(self._file, run.schema, options=options) as writer:
                writer.write_table(run, max_chunksize=max(EVENTS_IN_MEMORY // _BATCHES_PER_RUN, 64))
            self._file.flush()
        except OSError as error:
            raise UnusableInput(
                f"cannot keep this large source in {tempfile.gettempdir()}: {error.strerror or error}. "
                "Set TMPDIR to a folder with more room"
            ) from None
        self._runs.append((table, start, self._file.tell() - start))

    def parts(self) -> Iterator[Events]:
        """At least one part. Each has its own `stay_ids`. It may be called again, once all is added."""
        if not self._runs:
            whole = Events.concat([events for table in sorted(self._held) for events in self._held[table]])
            self._held = defaultdict(list, {"": [whole]})  # so that the next call need not join them again
            yield self._part(whole, 0, len(self.stay_ids))
            return
        for table in list(self._held):
            self._spill(table)
        file = pa.PythonFile(self._file, "r")
        runs = sorted(self._runs)
        readers = [_RunReader(file.get_stream(start, size), self.stay_ids) for _, start, size in runs]
        starts = chunk_starts(self._spilled, EVENTS_IN_MEMORY // 4)
        for first, stop in pairwise([0, *starts, len(self.stay_ids)]):
            yield self._part(Events.concat([one for run in readers for one in run.before(stop)]), first, stop)

    def _part(self, events: Events, first: int, stop: int) -> Events:
        events = self.on_reading(events)
        stay = events.stay - first if first else events.stay
        return replace(events, stay_ids=self.stay_ids[first:stop], stay=stay, details=self._details)
