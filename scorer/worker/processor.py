"""Scoring: fetched records go in, and batches of rows and rejects come out.

Nothing here talks to a broker. A driver fetches the records, and publishes what `Processor` yields.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Literal, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from coefficients.errors import ModelError
from coefficients.model.model import Model
from scorer.events.messages import decode
from scorer.io import json
from scorer.kafka.settings import TopicNames
from scorer.kafka.topics import Cluster
from scorer.rows.scoring import plan_for, with_risk
from scorer.worker.control import Control, ControlHeaders, MessageOrigin
from scorer.worker.metrics import WorkerMetrics
from scorer.worker.outputs import Outputs, RecordBatch, home_partitions
from scorer.worker.partition import Fetched, MessageRun, OwnedPartition, demultiplex
from windows.arrays import DAY, HOUR, MINUTE, Ints
from windows.catalogue import CATALOGUE
from windows.engine import hourly_rows
from windows.events import Events, Reject
from windows.live.stream_state import StreamState
from windows.plan import Plan
from windows.rows import Rows

_DECODED_AT_ONCE = 8192  # few enough that their Python objects stay in the CPU's cache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoringSettings:
    """What decides the rows. All workers of a prefix must agree on it."""

    plan: Plan
    model: Model  # the one to start with
    clock: Literal["wall", "event"] = "wall"
    admit: Literal["event", "first-event"] = "event"
    timezone: str | None = None


def model_key_of(version: str) -> int:
    """The number by which the stream state knows a model."""
    return int(version[-10:], 16)


class MissingModel(Exception):
    """A control record or a checkpoint names a model that cannot be read."""


class ModelHistory:
    """The models that have scored the hours which can still be revised. `find_model` may raise KeyError."""

    def __init__(self, state: StreamState, find_model: Callable[[str], Model]) -> None:
        self.models: dict[int, Model] = {}
        self._state, self._find_model = state, find_model

    def load(self, version: str) -> None:
        """Make a model ready to score, and have the state compute its inputs from now on."""
        if model_key_of(version) in self.models:
            return
        try:
            model = self._find_model(version)
        except (KeyError, ModelError):
            raise MissingModel(f"model {version} cannot be read from the coefficients topic") from None
        plan = self._state.plan
        needs = plan_for(model, plan.rules, plan.scores)
        features = tuple(dict.fromkeys((*plan.features, *needs.features)))
        if (wider := replace(plan, features=features, scores=needs.scores)) != plan:
            self._state.plan = wider
        self.models = self.models | {model_key_of(version): model}  # a new dict, as scrapes read it meanwhile

    def keep_only(self, keys: set[int]) -> None:
        self.models = {model_key: model for model_key, model in self.models.items() if model_key in keys}

    def score(self, rows: Rows) -> Iterator[tuple[Rows, pa.Table]]:
        """For each model: its rows, and those rows as a table with its risk columns."""
        keys = np.unique(rows["model_key"])
        for model_key in keys.tolist():
            part = rows if len(keys) == 1 else rows.take(rows["model_key"] == model_key)
            yield part, with_risk(part, self.models[int(model_key)])


class _Messages(NamedTuple):
    """Messages of several partitions, as columns."""

    values: list[bytes | None]
    partition: Ints
    origin_partition: Ints  # the partition that each first came to,
    offset: Ints  # where,
    arrived: Ints  # and when

    def origin(self, at: int) -> MessageOrigin:
        return MessageOrigin(self.origin_partition.item(at), self.offset.item(at), self.arrived.item(at))


def _chunks(present: list[MessageRun]) -> Iterator[_Messages]:
    values = list(chain.from_iterable(run.values for run in present))
    partition = np.repeat([run.owned.partition for run in present], [len(run.values) for run in present])
    origin, offset, timestamps = np.concatenate([run.origins for run in present], axis=1)
    whole = _Messages(values, partition, origin, offset, _arrivals(timestamps))
    for start in range(0, len(values), _DECODED_AT_ONCE):
        yield _Messages._make(column[start : start + _DECODED_AT_ONCE] for column in whole)


def _arrivals(timestamps: Ints) -> Ints:
    """Replace missing and future timestamps with now. A sender's wrong clock must not close any hours."""
    now = int(time.time() * 1000)
    return np.where((timestamps < 0) | (timestamps > now + MINUTE), now, timestamps)


@dataclass
class Processor:
    """Applies messages and control records to the stream state, and yields the records to publish."""

    topics: TopicNames
    cluster: Cluster
    state: StreamState
    history: ModelHistory
    metrics: WorkerMetrics
    timezone: str | None

    def __post_init__(self) -> None:
        self.control_headers = ControlHeaders.of(self.cluster.id, self.topics.events)
        self._partitions = self.cluster.partitions[self.topics.events]
        self.topic = (self.cluster.events_id, self._partitions)
        self._outputs = Outputs(self.topics, self.cluster)
        self.model = ""  # the version that should serve; each partition changes to it by a control record
        self.arrivals: list[Ints] = []  # of the events in the last call of `score`

    @classmethod
    def of(
        cls,
        topics: TopicNames,
        cluster: Cluster,
        settings: ScoringSettings,
        find_model: Callable[[str], Model],
    ) -> "Processor":
        state = StreamState(settings.plan, clock=settings.clock, admit=settings.admit)
        metrics = WorkerMetrics(_score_columns(settings.plan))
        metrics.serving(settings.model)
        return cls(topics, cluster, state, ModelHistory(state, find_model), metrics, settings.timezone)

    def put_in_service(self, model: Model) -> None:
        if model.version != self.model:
            self.history.load(model.version)
            self.model = model.version
            self.metrics.serving(model)
            log.info("model in service", extra={"version": model.version})

    def control_due(self, owned: OwnedPartition) -> Control | None:
        """The record that puts the model or the hour into the partition's log, if one is needed."""
        if owned.position <= owned.awaited:
            return None
        if owned.model != self.model:
            return Control(control="model", model=self.model)
        if owned.clock_ms <= int(time.time() * 1000) // HOUR * HOUR:
            return Control(control="clock")
        return None

    def forget_unused_models(self, owned_partitions: Mapping[int, OwnedPartition]) -> None:
        in_use = {model_key_of(self.model)}
        for at, owned in owned_partitions.items():
            in_use |= {model_key_of(owned.model), *self.state.model_keys(at)}
        self.history.keep_only(in_use)

    def update_gauges(self, owned_partitions: Mapping[int, OwnedPartition]) -> None:
        metrics, counts, partitions = self.metrics, self.state.counts(), owned_partitions.values()
        metrics.active.set(counts.active)
        metrics.awaiting.set(counts.awaiting)
        metrics.parked.set(counts.parked)
        metrics.partitions.set(len(partitions))
        blocked_since = [owned.blocked[1] for owned in partitions if owned.blocked]
        metrics.blocked.set(time.monotonic() - min(blocked_since) if blocked_since else 0)
        metrics.lag.set(sum(max(0, owned.end - owned.position) for owned in partitions))

    def erase(self, owned: OwnedPartition, stay_ids: Sequence[str]) -> None:
        """Forget stays. The next checkpoint replaces all the segments that hold them."""
        self.state.forget(owned.partition, stay_ids)
        self.metrics.stays.remove(stay_ids)

    def score(
        self, owned_partitions: Mapping[int, OwnedPartition], fetched: Mapping[int, Fetched]
    ) -> Iterator[list[RecordBatch]]:
        """Apply the records and advance the partitions. Publish each list before asking for the next."""
        # Up to our claim, an earlier owner may have published rows that no longer hold.
        republish = [
            partition for partition, owned in owned_partitions.items() if owned.position <= owned.epoch
        ]
        self.arrivals = []
        # The partitions go side by side, so that the engine sees them all in one call.
        for turn in zip_longest(
            *(demultiplex(owned_partitions[at], part, self.control_headers) for at, part in fetched.items())
        ):
            present: list[MessageRun] = [run for run in turn if run]
            for chunk in _chunks(present):
                arrived, rerouted = self._accept(chunk)
                self.arrivals.append(arrived)
                if rerouted:
                    yield rerouted
            for run in present:
                run.owned.position = run.position
            if any(run.control for run in present):  # it must see the same state in any batching
                yield from self.flush(owned_partitions, republish)
            for run in present:
                self._apply_control(run)
        yield from self.flush(owned_partitions, republish)

    def flush(
        self, owned_partitions: Mapping[int, OwnedPartition], republish: Sequence[int] = ()
    ) -> Iterator[list[RecordBatch]]:
        """Yield the rows that have changed, and the rejects."""
        revisions = np.zeros(self._partitions, np.int64)
        revisions[list(owned_partitions)] = [owned.revision for owned in owned_partitions.values()]
        for update in self.state.flush(republish=republish):
            for rows, table in self.history.score(update.rows):
                self._outputs.add_rows(rows, table, revisions)
            if update.withdrawn:
                self._outputs.add_withdrawn(update.withdrawn, revisions)
            yield list(self._outputs.take())
            self.metrics.stays.update(update.current, update.gone, self.history.models)
        self.metrics.after_discharge.inc(self.state.take_after_end())
        yield list(self._outputs.take())

    def _apply_control(self, run: MessageRun) -> None:
        owned, control = run.owned, run.control
        if control is None:
            return
        if control.stays and control.control == "erase":
            self.erase(owned, control.stays)
            self._outputs.add_erased(control.stays, owned.position)
        if control.control in ("erase", "rerouted"):
            owned.position += 1
            return
        try:
            if control.model and control.control == "model":
                self.history.load(control.model)
        except MissingModel as error:
            owned.halt_reason = str(error)
            return
        owned.clock_ms = int(_arrivals(np.array(run.time_ms)))
        for reject in self.state.advance(owned.partition, owned.clock_ms):
            self._reject(reject, owned.partition)
        if control.model and control.control == "model":
            self.state.switch_model(owned.partition, model_key_of(control.model))
            owned.model = control.model
        owned.position += 1

    def _accept(self, messages: _Messages) -> tuple[Ints, list[RecordBatch]]:
        """Gives the arrival times of the events taken, and the messages that belong elsewhere."""
        values, partition, _, _, arrived = messages
        events, rejects, positions = decode(values, self.timezone, refusals=True)

        home = home_partitions(events.stay_ids, self._partitions)[events.stay]
        misplaced = home != partition[positions]
        rerouted = []
        if misplaced.any():
            rerouted = self._reroute(events.take(misplaced), positions[misplaced], home[misplaced], messages)
            moved = set(positions[misplaced].tolist())  # they are rejected where they go to
            rejects = [reject for reject in rejects if reject.position not in moved]
            events, positions = events.take(~misplaced), positions[~misplaced]

        refused = self.state.accept(events, partition[positions], arrived[positions])
        taken = np.ones(len(events), bool)
        taken[[reject.position for reject in refused]] = False
        if rejects:
            taken &= ~np.isin(positions, [reject.position for reject in rejects])
        self.metrics.accepted(events.code[taken])
        # A message is rejected once, also if the `refused` event that stands for it is not taken.
        placed = {int(positions[reject.position]): reject for reject in refused}
        placed |= {reject.position: reject for reject in rejects}
        for at, reject in sorted(placed.items()):
            self._reject(reject, int(partition[at]), messages.origin(at), values[at])
        return arrived[positions[taken]], rerouted

    def _reroute(self, events: Events, positions: Ints, home: Ints, messages: _Messages) -> list[RecordBatch]:
        """Send messages on to their stay's partition, whatever key or partitioner put them here."""
        self.metrics.rerouted.inc(len(events))
        batches = []
        for target in np.unique(home).tolist():
            stays, moved = events.stay[home == target].tolist(), positions[home == target].tolist()
            keys = [events.stay_ids[stay].encode() for stay in stays]
            headers = [self.control_headers.for_origin(messages.origin(at)) for at in moved]
            batches.append(
                RecordBatch(self.topics.events, target, keys, [messages.values[at] for at in moved], headers)
            )
        return batches

    def _reject(
        self, reject: Reject, partition: int, origin: MessageOrigin | None = None, value: bytes | None = None
    ) -> None:
        self._outputs.add_reject(reject, partition, origin, value)
        self.metrics.rejected.labels(reject.reason).inc()


def warm_up(plan: Plan, model: Model) -> None:
    """Load the engine's compiled code before a patient's event has to wait for it.

    It scores a synthetic stay that is long enough to be trimmed, in a state that it then discards.
    """
    messages = [
        orjson.dumps(
            {
                "stay_id": "warm-up",
                "time": f"2000-01-{day:02}T00:00:00Z",
                "code": name,
                "value": variable.range[1] if variable.range else next(iter(variable.words), None),
                "unit": variable.unit,
            }
        )
        for day in range(1, 5)
        for name, variable in CATALOGUE.items()
        if name in plan.codes and (name != "discharge" or day == 4)
    ]
    events = decode(messages, None).events
    state = StreamState(plan, clock="event")
    state.accept(events, np.zeros(len(events), np.int64), events.time)
    for update in state.flush():
        json.encode(with_risk(update.rows, model))
    for days in (1, 10):
        list(state.flush())
        state.advance(0, int(events.time.max()) + days * DAY)
    list(state.flush())
    state.restore(0, [state.save(0).data or b""])


def _score_columns(plan: Plan) -> list[str]:
    """The numeric columns that the plan's further scores add to a row."""
    if not plan.scores:
        return []
    rows, without = (
        next(iter(hourly_rows(Events.empty(), each))) for each in (plan, replace(plan, scores=()))
    )
    return [
        name
        for name, kind in rows.kinds.items()
        if name not in without.kinds and kind.form in ("number", "integer", "flag")
    ]
