"""Saving a partition as a checkpoint, and recovering it from one. Nothing here talks to a broker."""

import logging
from collections.abc import Mapping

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

log = logging.getLogger(__name__)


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
        partitions=processor.cluster.partitions[processor.kafka.events],
        rules=str(processor.state.plan.rules),
        model=owned.model,
        older_models=sorted(processor.history.models[model_key].version for model_key in older),
        rerouted=owned.rerouted,
        stretches=stretches(owned.segments),
    )
    values = [*parts, manifest.model_dump_json().encode()]
    return RecordBatch(processor.kafka.changelog, owned.partition, [*keys, manifest.key], values)


def recover(
    owned: OwnedPartition,
    records: Mapping[bytes, bytes],
    partitions: int,
    state: StreamState,
    history: ModelHistory,
) -> None:
    """Restore a newly claimed partition from its changelog records, or set its `halt_reason`.

    Without a whole checkpoint it stays at offset 0, which is right as long as the broker has all the input.
    """
    owned.obsolete_keys = written_before(records, owned.epoch)
    try:
        for manifest, segments in checkpoints(records):
            if halt_reason := _mismatch(manifest, owned, partitions):
                owned.halt_reason = halt_reason
                return
            if _restore(owned, manifest, segments, state, history):
                return
    except (NewerFormat, MissingModel) as error:
        owned.halt_reason = str(error)
        return
    state.switch_model(owned.partition, model_key_of(owned.model))


def _mismatch(manifest: Manifest, owned: OwnedPartition, partitions: int) -> str | None:
    if manifest.partitions != partitions:
        return f"the events topic had {manifest.partitions} partitions and now has {partitions}"
    if manifest.position > owned.epoch:
        return f"its checkpoint is at offset {manifest.position}, beyond the input's end at {owned.epoch}"
    return None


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
