"""From fetched records to the records that they give rise to."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from scorer.events.messages import decode
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster
from scorer.worker.control import ControlHeaders, Origin
from scorer.worker.demultiplex import Run, runs
from scorer.worker.fetching import Fetched
from scorer.worker.metrics import Metrics
from scorer.worker.model_history import MissingModel, ModelHistory, era_of
from scorer.worker.outputs import Outputs
from scorer.worker.partition import Shard
from scorer.worker.publisher import RecordBatch
from scorer.worker.routing import homes
from windows.arrays import MINUTE, Ints
from windows.events import Events, Reject
from windows.live.stream_state import StreamState

_DECODED_AT_ONCE = 8192  # few enough that their Python objects stay in the processor's cache


class _Messages(NamedTuple):
    values: list[bytes | None]
    partition: Ints
    route: Ints  # the partition that each first came to,
    offset: Ints  # where,
    arrived: Ints  # and when

    def origin(self, at: int) -> Origin:
        return Origin(self.route.item(at), self.offset.item(at), self.arrived.item(at))


def _pieces(present: list[Run]) -> Iterator[_Messages]:
    values = list(chain.from_iterable(run.values for run in present))
    partition = np.repeat([run.shard.partition for run in present], [len(run.values) for run in present])
    route, offset, timestamps = np.concatenate([run.origins for run in present], axis=1)
    whole = _Messages(values, partition, route, offset, _arrivals(timestamps))
    for start in range(0, len(values), _DECODED_AT_ONCE):
        yield _Messages._make(column[start : start + _DECODED_AT_ONCE] for column in whole)


def _arrivals(timestamps: Ints) -> Ints:
    """On a topic that keeps its senders' timestamps, one from the future must not close any hours."""
    now = int(time.time() * 1000)
    return np.where((timestamps < 0) | (timestamps > now + MINUTE), now, timestamps)


@dataclass
class BatchScorer:
    kafka: Kafka
    cluster: Cluster
    census: StreamState
    eras: ModelHistory
    metrics: Metrics
    timezone: str | None

    def __post_init__(self) -> None:
        self.marks = ControlHeaders.of(self.cluster.id, self.kafka.events)
        self._partitions = self.cluster.partitions[self.kafka.events]
        self._outputs = Outputs(self.kafka, self.cluster)

    def score(
        self, shards: Mapping[int, Shard], fetched: Mapping[int, Fetched]
    ) -> Iterator[list[RecordBatch]]:
        """Apply the records and move the shards on. Publish each list before asking for the next."""
        # Up to our claim, an earlier owner may have published rows that no longer hold.
        republish = [partition for partition, shard in shards.items() if shard.position <= shard.epoch]
        arrivals = []
        # The partitions go side by side, so that the engine sees them all in one call.
        for turn in zip_longest(*(runs(shards[at], part, self.marks) for at, part in fetched.items())):
            present: list[Run] = [run for run in turn if run]
            for piece in _pieces(present):
                arrived, rerouted = self._accept(piece)
                arrivals.append(arrived)
                if rerouted:
                    yield rerouted
            for run in present:
                run.shard.position = run.position
            if any(run.control for run in present):  # it must meet the same state, whatever the batching
                yield from self.flush(shards, republish)
            for run in present:
                self._apply_control(run)
        yield from self.flush(shards, republish)
        self.metrics.published(arrivals)

    def flush(
        self, shards: Mapping[int, Shard], republish: Sequence[int] = ()
    ) -> Iterator[list[RecordBatch]]:
        revisions = np.zeros(self._partitions, np.int64)
        revisions[list(shards)] = [shard.revision for shard in shards.values()]
        for update in self.census.flush(republish=republish):
            for rows, table in self.eras.score(update.rows):
                self._outputs.add_rows(rows, table, revisions)
            if update.withdrawn:
                self._outputs.add_withdrawn(update.withdrawn, revisions)
            yield list(self._outputs.take())
            self.metrics.stays.update(update.current, update.gone, self.eras.models)
        yield list(self._outputs.take())

    def _apply_control(self, run: Run) -> None:
        shard, control = run.shard, run.control
        if control is None:
            return
        if control.control == "rerouted":
            if control.through == shard.clock_offset:  # else a new owner's claim came between
                shard.confirmed = True
                for reject in self.census.confirm(shard.partition):
                    self._reject(reject, shard.partition)
            shard.position += 1
            return
        if control.model:
            try:
                self.eras.load(control.model)
            except MissingModel as error:
                shard.trouble = str(error)
                return
            self.census.switch_model(shard.partition, era_of(control.model))
            shard.model = control.model
        shard.clock, shard.clock_offset = int(_arrivals(np.array(run.time))), shard.position
        shard.confirmed = False
        self.census.advance(shard.partition, shard.clock)
        shard.position += 1

    def _accept(self, messages: _Messages) -> tuple[Ints, list[RecordBatch]]:
        """Gives the arrival times of the events taken, and the messages that belong elsewhere."""
        values, partition, route, _, arrived = messages
        events, rejects, positions = decode(values, self.timezone)

        home = homes(events.stay_ids, self._partitions)[events.stay]
        astray = home != partition[positions]
        rerouted = []
        if astray.any():
            rerouted = self._reroute(events.take(astray), positions[astray], home[astray], messages)
            events, positions = events.take(~astray), positions[~astray]

        refused = self.census.accept(events, partition[positions], arrived[positions], route[positions])
        taken = np.ones(len(events), bool)
        taken[[reject.position for reject in refused]] = False
        self.metrics.accepted(events.code[taken])
        placed = [(reject, reject.position) for reject in rejects]
        for reject, at in placed + [(reject, positions[reject.position]) for reject in refused]:
            self._reject(reject, int(partition[at]), messages.origin(at), values[at])
        return arrived[positions[taken]], rerouted

    def _reroute(self, events: Events, positions: Ints, home: Ints, messages: _Messages) -> list[RecordBatch]:
        """Send messages on to their stay's partition, whatever key or partitioner put them here."""
        self.metrics.rerouted.inc(len(events))
        parcels = []
        for target in np.unique(home).tolist():
            stays, moved = events.stay[home == target].tolist(), positions[home == target].tolist()
            keys = [events.stay_ids[stay].encode() for stay in stays]
            headers = [self.marks.origin_headers(messages.origin(at)) for at in moved]
            parcels.append(
                RecordBatch(self.kafka.events, target, keys, [messages.values[at] for at in moved], headers)
            )
        return parcels

    def _reject(
        self, reject: Reject, partition: int, origin: Origin | None = None, value: bytes | None = None
    ) -> None:
        self._outputs.add_reject(reject, partition, origin, value)
        self.metrics.rejected.labels(reject.reason).inc()
