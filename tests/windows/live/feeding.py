"""A `StreamState` driven as a worker would, with each row kept at its highest revision.

Every verdict is checked against `Acceptance`.
"""

from functools import cached_property
from types import SimpleNamespace

import numpy as np

from tests.windows.building import as_dicts, at, checked
from tests.windows.live.acceptance import Acceptance
from windows.live.stream_state import StreamState
from windows.plan import Plan

TOPIC_ONLY = ("closed", "partition", "model_key")


class Batch:
    """Rows that become dictionaries only if a test reads them. Most are replaced before that."""

    def __init__(self, rows):
        self.rows, names = rows, rows.kinds["stay_id"].names
        self.stay_ids = [names[stay] for stay in rows["stay_id"].astype(int)]
        self.keys = list(zip(self.stay_ids, rows["hour"].astype(int).tolist(), strict=True))

    @cached_property
    def dicts(self):
        return as_dicts(self.rows)

    def places(self, keys):
        return {key: (self, index) for index, key in enumerate(keys)}


class Feed:
    def __init__(self, plan=None, clock="event", admit="event"):
        self.settings = plan or Plan(), clock, admit
        self.stream = StreamState(*self.settings)
        self._published, self._current, self.segments = {}, {}, []
        self.accepted, self.reasons, self._sent = [], [], []
        self.republish, self.acceptance = (), Acceptance(clock, admit)

    @property
    def published(self):
        return {key: batch.dicts[index] for key, (batch, index) in self._published.items()}

    @published.setter
    def published(self, rows):
        self._published = {key: (SimpleNamespace(dicts=[row]), 0) for key, row in rows.items()}

    @property
    def current(self):
        return {key: batch.dicts[index] for key, (batch, index) in self._current.items()}

    @property
    def sent(self):
        """The rows that the last flush published."""
        return [row for batch in self._sent for row in batch.dicts]

    def accept(self, events, arrived=0):
        events_in, rejects, _ = checked(events)
        assert rejects == []
        arrival = np.broadcast_to(at(0) + np.round(np.multiply(arrived, 3_600_000)), len(events))
        partition = np.zeros(len(events), int)
        refused = {
            reject.position: reject.reason for reject in self.stream.accept(events_in, partition, arrival)
        }
        self.acceptance.check(events, arrival.tolist(), map(refused.get, range(len(events))))
        self.accepted += [each for position, each in enumerate(events) if position not in refused]
        self.reasons += refused.values()
        return list(refused.values())

    def send(self, *events, arrived=0):
        reasons = self.accept(events, arrived)
        self.flush()
        return reasons

    def advance(self, hours):
        """A clock record just after that hour."""
        self.flush()
        rejects = self.stream.advance(0, at(hours) + 1)
        self.acceptance.now = max(self.acceptance.now, at(hours) + 1)
        self.flush()
        return rejects

    def flush(self):
        self._sent = []
        for update in self.stream.flush(self.republish):
            self._sent.append(Batch(update.rows))
            for stay_id, hour, _ in update.withdrawn:
                self._published.pop((stay_id, hour), None)
            current = Batch(update.current)
            self._current |= current.places(current.stay_ids)
            for stay_id in update.gone:
                del self._current[stay_id]
        for batch in self._sent:
            self._published |= batch.places(batch.keys)

    def save(self, whole=False):
        saved = self.stream.save(0, whole)
        if saved.data:
            self.segments.append(saved.data)
        self.segments = self.segments[-saved.needs :]

    def restart(self):
        self.stream, self._current = StreamState(*self.settings), {}
        self.stream.restore(0, self.segments)
        self.flush()
        assert self.sent == []

    def rows(self):
        return {
            key: {name: value for name, value in row.items() if name not in TOPIC_ONLY}
            for key, row in self.published.items()
        }

    def column(self, name, stay="A"):
        return [row[name] for key, row in sorted(self.published.items()) if key[0] == stay]
