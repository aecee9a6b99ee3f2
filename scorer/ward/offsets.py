"""How far behind a reader of a topic is, in time. To a consumer, a quiet topic and a lost one are alike."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

_TIMEOUT_SECONDS = 2


class Progress:
    """Notes where a topic ends from time to time, and sees which of those ends a reader has passed."""

    def __init__(self, admin: AdminClient, topic: str, partitions: int) -> None:
        self._admin = admin
        self._partitions = [TopicPartition(topic, at) for at in range(partitions)]
        self._ends: deque[tuple[float, dict[int, int]]] = deque(maxlen=600)
        self.current_at: float | None = None  # everything published before then has been read

    async def note_ends(self) -> None:
        spec: Any = OffsetSpec  # its methods have no types
        asked_at = time.monotonic()
        ends, starts = await self._offsets(spec.latest()), await self._offsets(spec.earliest())
        self._ends.append((asked_at, {at: end for at, end in ends.items() if end > starts[at]}))

    def reached(self, positions: Mapping[int, int]) -> bool:
        """Whether the reader has passed a further end."""
        before = self.current_at
        while self._ends and all(positions.get(at, 0) >= end for at, end in self._ends[0][1].items()):
            self.current_at = self._ends.popleft()[0]
        return self.current_at != before

    def start_over(self) -> None:
        self._ends.clear()
        self.current_at = None

    def waited(self) -> float:
        """For at least how many seconds a record has lain unread."""
        return self._ends[-1][0] - self._ends[0][0] if self._ends else 0

    async def committed(self, group: str) -> dict[int, int]:
        asked = [ConsumerGroupTopicPartitions(group, self._partitions)]
        answers = self._admin.list_consumer_group_offsets(asked, request_timeout=_TIMEOUT_SECONDS)
        return {
            at.partition: at.offset for at in (await asyncio.wrap_future(answers[group])).topic_partitions
        }

    async def _offsets(self, which: Any) -> dict[int, int]:
        asked = self._admin.list_offsets(
            dict.fromkeys(self._partitions, which), request_timeout=_TIMEOUT_SECONDS
        )
        answers = await asyncio.gather(*map(asyncio.wrap_future, asked.values()))
        return {at.partition: answer.offset for at, answer in zip(asked, answers, strict=True)}
