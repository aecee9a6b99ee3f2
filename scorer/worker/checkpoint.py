"""Making a worker's progress durable, in the one order that is safe to interrupt."""

from collections.abc import Sequence

from scorer.worker.batch import BatchScorer
from scorer.worker.changelog import Manifest, Segment, split, stretches
from scorer.worker.faust_driver import Assignment, FaustDriver
from scorer.worker.model_history import era_of
from scorer.worker.partition import Shard
from scorer.worker.publisher import RecordBatch, publish


async def checkpoint(
    shards: Sequence[Shard], scorer: BatchScorer, driver: FaustDriver, assignment: Assignment
) -> bool:
    """Call it only between batches: (1) the broker then has every row. False if the partitions have moved."""
    topic = scorer.kafka.changelog
    changed = [shard for shard in shards if shard.saved != shard.position]

    # 2. The segments, and behind them on the same partition the manifest that makes them count.
    await publish(driver.producer, [next_checkpoint(shard, scorer) for shard in changed])

    # 3. The offsets. Recovery trusts the manifest; these pace producers, show lag and prove ownership.
    if not await driver.commit(assignment, {shard.partition: shard.position for shard in shards}):
        return False

    # 4. Any later owner will read that manifest, so what it does not list can go.
    tombstones = []
    for shard in shards:
        shard.committed = shard.position
        obsolete, shard.obsolete_keys = sorted(shard.obsolete_keys), set()
        tombstones.append(RecordBatch(topic, shard.partition, obsolete, [None] * len(obsolete)))
    await publish(driver.producer, tombstones)
    return True


def next_checkpoint(shard: Shard, scorer: BatchScorer) -> RecordBatch:
    keys: list[bytes] = []
    parts: list[bytes] = []
    saved = scorer.census.save(shard.partition)
    if saved.data is not None:
        parts = split(saved.data)
        segment = Segment(shard.epoch, shard.segments[-1].number + 1 if shard.segments else 0, len(parts))
        shard.segments = [*shard.segments, segment]
        keys = list(segment.part_keys())
    covered = max(0, len(shard.segments) - saved.needs)
    shard.obsolete_keys.update(key for segment in shard.segments[:covered] for key in segment.part_keys())
    shard.segments, shard.saved = shard.segments[covered:], shard.position
    older = set(scorer.census.model_keys(shard.partition)) - {era_of(shard.model)}
    manifest = Manifest(
        epoch=shard.epoch,
        position=shard.position,
        partitions=scorer.cluster.partitions[scorer.kafka.events],
        rules=str(scorer.census.plan.rules),
        model=shard.model,
        older_models=sorted(scorer.eras.models[era].version for era in older),
        rerouted=shard.rerouted,
        clock_offset=shard.clock_offset,
        stretches=stretches(shard.segments),
    )
    values = [*parts, manifest.model_dump_json().encode()]
    return RecordBatch(scorer.kafka.changelog, shard.partition, [*keys, manifest.key], values)
