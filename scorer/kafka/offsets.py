"""How far the workers have come through the events topic. Their consumer group's commits tell."""

import time
from collections.abc import Mapping
from contextlib import suppress

from scorer.kafka.client import Client
from scorer.kafka.settings import TIMEOUT_SECONDS, BrokerError, Kafka

HEARTBEAT_SECONDS = 2
_ASKING_SECONDS = 3


def heartbeat(scored: int) -> str:
    """The metadata of a worker's commit. It differs each time, and so shows that the worker is alive.

    The committed offset is that of the last checkpoint. `scored` is the first offset without its rows.
    """
    return f"{scored} {time.time_ns()}"


def scored_offset(heartbeat: str) -> int:
    number = heartbeat.partition(" ")[0]
    return int(number) if number.isdecimal() else 0


class WorkerProgress:
    """Asks the broker about the workers' group, without joining it."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._client = kafka, Client(kafka)

    def ends(self, timeout: float = TIMEOUT_SECONDS) -> dict[int, int]:
        """Where each partition of the events topic ends. Records behind an open transaction count."""
        held = self._client.offsets(self._kafka.events, timeout, past_open_transactions=True)
        return {partition: offsets.stop for partition, offsets in held.items()}

    def committed(self) -> dict[int, int]:
        """The offset of each partition's last checkpoint. Workers commit only after they publish the rows."""
        commits = self._client.committed(self._kafka.group, self._kafka.events, _ASKING_SECONDS)
        return {partition: commit.offset for partition, commit in commits.items()}

    def heartbeats(self) -> dict[int, str]:
        commits = self._client.committed(self._kafka.group, self._kafka.events, _ASKING_SECONDS)
        return {partition: commit.metadata for partition, commit in commits.items()}

    def scored_up_to(self, ends: Mapping[int, int]) -> bool:
        """Whether the workers have committed these offsets. False while the broker does not answer."""
        with suppress(BrokerError):
            committed = self.committed()
            return all(committed.get(partition, 0) >= end for partition, end in ends.items())
        return not ends

    def close(self) -> None:
        self._client.close()
