"""A `StreamState` driven as a worker would, with each row kept at its highest revision.

Every verdict is checked against `Acceptance`.
"""

import numpy as np

from tests.windows.building import as_dicts, at, checked
from tests.windows.live.acceptance import Acceptance
from windows.live.stream_state import StreamState
from windows.plan import Plan

TOPIC_ONLY = ("closed", "partition", "model_key")


class Feed:
    def __init__(self, plan=None, clock="event", admit="event"):
        self.settings = plan or Plan(), clock, admit
        self.stream = StreamState(*self.settings)
        self.published, self.current, self.segments = {}, {}, []
        self.accepted, self.reasons, self.sent = [], [], []
        self.republish, self.acceptance = (), Acceptance(clock, admit)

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
        """`sent` becomes the rows that this flush published."""
        self.sent = []
        for update in self.stream.flush(self.republish):
            self.sent += as_dicts(update.rows)
            for stay_id, hour, _ in update.withdrawn:
                self.published.pop((stay_id, hour), None)
            self.current |= {row["stay_id"]: row for row in as_dicts(update.current)}
            for stay_id in update.gone:
                del self.current[stay_id]
        self.published |= {(row["stay_id"], row["hour"]): row for row in self.sent}

    def save(self, whole=False):
        saved = self.stream.save(0, whole)
        if saved.data:
            self.segments.append(saved.data)
        self.segments = self.segments[-saved.needs :]

    def restart(self):
        self.stream, self.current = StreamState(*self.settings), {}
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
