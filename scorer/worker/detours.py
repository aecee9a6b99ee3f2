"""Finding out when no earlier message can still be on its way from another partition."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from scorer.kafka.offsets import TopicOffsets
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster
from scorer.worker.partition import Shard

_POLL_SECONDS = 1


class Detours:
    def __init__(self, kafka: Kafka, cluster: Cluster) -> None:
        self._kafka, self._partitions = kafka, cluster.partitions[kafka.events]
        self._waiting: asyncio.Task[dict[int, int]] | None = None

    def passed(self, shards: Iterable[Shard]) -> dict[int, int]:
        """By partition, the offset of a clock record that no message is behind any more. It never waits."""
        if self._waiting is None:
            if clocks := {shard.partition: shard.clock_offset for shard in shards if not shard.confirmed}:
                self._waiting = asyncio.create_task(asyncio.to_thread(self._once_rerouted, clocks))
        elif self._waiting.done():
            waited, self._waiting = self._waiting, None
            with suppress(BrokerError):  # the next call tries again
                return waited.result()
        return {}

    def _once_rerouted(self, clocks: dict[int, int]) -> dict[int, int]:
        """A worker commits an offset only after it has passed on the messages before it."""
        with closing(TopicOffsets(self._kafka, self._kafka.events, self._partitions)) as progress:
            ends = progress.ends()
            while not progress.scored_up_to(ends):
                time.sleep(_POLL_SECONDS)
        return clocks
