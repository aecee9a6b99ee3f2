"""Saving a partition as a checkpoint, and recovering it from one. Nothing here talks to a broker."""

import logging
from collections.abc import Mapping, Sequence

from scorer.errors import UnusableInput
from scorer.worker.changelog import (
    ChangelogSegment,
    Manifest,
    NewerFormat,
    checkpoints,
    split,
    stretches,
    written_before,
)
from scorer.worker.outputs import RecordBatch
from scorer.worker.partition import OwnedPartition
from scorer.worker.processor import MissingModel, ModelHistory, Processor, model_key_of
from windows.live.stream_state import SnapshotError, StreamState

NEW_PREFIX = "start the workers under a new --prefix, and send it the events of the open stays"
_FEWEST_IN_A_TURN = 4  # since each turn waits three times for the broker

log = logging.getLogger(__name__)


class CheckpointTurns:
    """Goes round the partitions once in `seconds`, so that no event waits for all their checkpoints."""

    def __init__(self, seconds: float) -> None:
        self.last_ended = 0.0  # the caller sets it after each turn
        self._seconds, self._next = seconds, 0

    def take(self, partitions: Sequence[int], now: float) -> list[int]:
        """The partitions whose turn has come: the more, the longer ago the last turn ended."""
        count = len(partitions)
        due = int(count * min((now - self.last_ended) / self._seconds, 1))
        if due < min(count, _FEWEST_IN_A_TURN):
            return []
        first, self._next = self._next, self._next + due
        return [partitions[at % count] for at in range(first, self._next)]


def next_checkpoint(owned: OwnedPartition, processor: Processor) -> RecordBatch:
    """The changelog records that save what has changed since the last checkpoint."""
    keys: list[bytes] = []
    parts: list[bytes] = []
    saved = processor.state.save(owned.partition)
    if saved.data is not None:
        parts = split(saved.data)
        segment = ChangelogSegment(
            owned.epoch, owned.segments[-1].number + 1 if owned.segments else 0, len(parts)
        )
        owned.segments = [*owned.segments, segment]
        keys = list(segment.part_keys())
    covered = max(0, len(owned.segments) - saved.needs)
    owned.obsolete_keys.update(key for segment in owned.segments[:covered] for key in segment.part_keys())
    owned.segments, owned.saved = owned.segments[covered:], owned.position
    older = set(processor.state.model_keys(owned.partition)) - {model_key_of(owned.model)}
    manifest = Manifest(
        epoch=owned.epoch,
        position=owned.position,
        partitions=processor.cluster.partitions[processor.topics.events],
        topic_id=processor.cluster.events_id,
        rules=str(processor.state.plan.rules),
        model=owned.model,
        older_models=sorted(processor.history.models[model_key].version for model_key in older),
        rerouted=owned.rerouted,
        stretches=stretches(owned.segments),
    )
    values = [*parts, manifest.model_dump_json().encode()]
    return RecordBatch(processor.topics.changelog, owned.partition, [*keys, manifest.key], values)


def recover(owned: OwnedPartition, records: Mapping[bytes, bytes], processor: Processor) -> bool:
    """Restore a newly claimed partition from its changelog records, or set its `halt_reason`.

    False if there is no whole checkpoint. The partition must then `start_from_beginning`.
    """
    owned.obsolete_keys = written_before(records, owned.epoch)
    try:
        for manifest, segments in checkpoints(records):
            owned.halt_reason = _other_topic(manifest, processor) or _beyond_the_end(manifest, owned)
            if owned.halt_reason or _restore(owned, manifest, segments, processor.state, processor.history):
                return True
    except (NewerFormat, MissingModel) as error:
        owned.halt_reason = str(error)
        return True
    return False


def start_from_beginning(
    owned: OwnedPartition,
    first_model: str,
    first_partitions_records: Mapping[bytes, bytes],
    processor: Processor,
) -> None:
    """Score a partition from offset 0, which is right as long as the broker has all its input.

    A partition that was added to the topic has no checkpoint either. Partition 0's checkpoint tells so.
    """
    try:
        for manifest, _ in checkpoints(first_partitions_records):
            owned.halt_reason = owned.halt_reason or _other_topic(manifest, processor)
        processor.history.load(first_model)
    except (NewerFormat, MissingModel) as error:
        owned.halt_reason = str(error)
    owned.model = first_model
    processor.state.switch_model(owned.partition, model_key_of(first_model))


def topic_change(before: tuple[str | None, int], now: tuple[str | None, int]) -> str | None:
    """Why the events topic is no longer the one that was scored. Each side is its id and its partitions."""
    (old_id, old_count), (new_id, new_count) = before, now
    if old_id and new_id and old_id != new_id:
        return f"the events topic was deleted and created again: {NEW_PREFIX}"
    if old_count != new_count:
        return f"the events topic had {old_count} partitions and now has {new_count}: {NEW_PREFIX}"
    return None


def _other_topic(manifest: Manifest, processor: Processor) -> str | None:
    return topic_change((manifest.topic_id, manifest.partitions), processor.topic)


def _beyond_the_end(manifest: Manifest, owned: OwnedPartition) -> str | None:
    if manifest.position <= owned.epoch:
        return None
    return f"its checkpoint is at offset {manifest.position}, beyond the input's end: {NEW_PREFIX}"


def _restore(
    owned: OwnedPartition,
    manifest: Manifest,
    segments: list[bytes] | None,
    state: StreamState,
    history: ModelHistory,
) -> bool:
    if manifest.rules != str(state.plan.rules):
        raise UnusableInput(
            f"these topics are scored under --rules {manifest.rules}: other rules need another --prefix"
        )
    for version in (manifest.model, *manifest.older_models):
        history.load(version)
    try:
        if segments is None:
            raise SnapshotError("a segment is missing")
        if segments:
            state.restore(owned.partition, segments)
        else:
            state.switch_model(owned.partition, model_key_of(manifest.model))
    except SnapshotError as error:
        state.drop(owned.partition)
        facts = {"partition": owned.partition, "epoch": manifest.epoch, "cause": str(error)}
        log.error("a checkpoint is unusable, so recovery starts further back", extra=facts)
        return False
    owned.position, owned.model = manifest.position, manifest.model
    owned.rerouted, owned.segments = dict(manifest.rerouted), list(manifest.segments())
    owned.obsolete_keys.difference_update(key for segment in owned.segments for key in segment.part_keys())
    return True
