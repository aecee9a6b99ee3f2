"""How far a reader is behind a topic, in time. To a consumer, a quiet topic and a lost one look the same."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping

from scorer.kafka.offsets import TopicOffsets

_TIMEOUT_SECONDS = 2


class TimeLag:
    """Notes where a topic ends from time to time, and sees which of those ends a reader has passed."""

    def __init__(self, offsets: TopicOffsets) -> None:
        self._offsets = offsets
        self._ends: deque[tuple[float, dict[int, int]]] = deque(maxlen=600)
        self.current_at: float | None = None  # everything published before then has been read

    async def note_ends(self) -> None:
        asked_at = time.monotonic()
        ranges = await asyncio.to_thread(self._offsets.ranges, _TIMEOUT_SECONDS)
        self._ends.append((asked_at, {at: held.stop for at, held in ranges.items() if held}))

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
        """For at least how many seconds a record has been unread."""
        return self._ends[-1][0] - self._ends[0][0] if self._ends else 0

    async def committed(self) -> dict[int, int]:
        return await asyncio.to_thread(self._offsets.committed)
