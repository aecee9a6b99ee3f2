"""Rebuilding a partition's stays from its checkpoint, or saying why that cannot be done."""

import logging
from collections.abc import Collection, Mapping

from scorer.errors import UnusableInput
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import Cluster
from scorer.worker.changelog import Manifest, NewerFormat, checkpoints, written_before
from scorer.worker.model_history import MissingModel, ModelHistory, era_of
from scorer.worker.partition import Shard
from windows.live.stream_state import SnapshotError, StreamState

log = logging.getLogger(__name__)


def read_changelog(
    kafka: Kafka, cluster: Cluster, partitions: Collection[int]
) -> dict[int, dict[bytes, bytes]]:
    """What compaction would leave of each partition."""
    with TopicReader(kafka, kafka.changelog, cluster=cluster, partitions=partitions) as reader:
        return reader.compacted()


def first_offsets(kafka: Kafka, cluster: Cluster, partitions: Collection[int]) -> dict[int, int]:
    """Where the input that the broker still has begins."""
    with TopicReader(kafka, kafka.events, cluster=cluster, partitions=partitions) as reader:
        return {partition: held.start for partition, held in reader.offsets().items()}


def recover(
    shard: Shard, records: Mapping[bytes, bytes], partitions: int, census: StreamState, eras: ModelHistory
) -> None:
    """Fill in a newly claimed shard, or set its `trouble`.

    Without a whole checkpoint it stays at offset 0, which is right as long as the broker has all the input.
    """
    shard.obsolete_keys = written_before(records, shard.epoch)
    try:
        for manifest, segments in checkpoints(records):
            if trouble := _misfit(manifest, shard, partitions):
                shard.trouble = trouble
                return
            if _restore(shard, manifest, segments, census, eras):
                return
    except (NewerFormat, MissingModel) as error:
        shard.trouble = str(error)
        return
    census.switch_model(shard.partition, era_of(shard.model))


def _misfit(manifest: Manifest, shard: Shard, partitions: int) -> str | None:
    if manifest.partitions != partitions:
        return f"the events topic had {manifest.partitions} partitions and now has {partitions}"
    if manifest.position > shard.epoch:
        return f"its checkpoint is at offset {manifest.position}, beyond the input's end at {shard.epoch}"
    return None


def _restore(
    shard: Shard, manifest: Manifest, segments: list[bytes] | None, census: StreamState, eras: ModelHistory
) -> bool:
    if manifest.rules != str(census.plan.rules):
        raise UnusableInput(
            f"these topics are scored under --rules {manifest.rules}: other rules need another --prefix"
        )
    for version in (manifest.model, *manifest.older_models):
        eras.load(version)
    try:
        if segments is None:
            raise SnapshotError("a segment is missing")
        if segments:
            census.restore(shard.partition, segments)
        else:
            census.switch_model(shard.partition, era_of(manifest.model))
    except SnapshotError as error:
        census.drop(shard.partition)
        facts = {"partition": shard.partition, "epoch": manifest.epoch, "cause": str(error)}
        log.error("a checkpoint is unusable, so recovery starts further back", extra=facts)
        return False
    shard.position, shard.model, shard.clock_offset = manifest.position, manifest.model, manifest.clock_offset
    shard.rerouted, shard.segments = dict(manifest.rerouted), list(manifest.segments())
    shard.obsolete_keys.difference_update(key for segment in shard.segments for key in segment.part_keys())
    return True
