"""What clients must do differently on the embedded broker. On a real broker, none of it applies."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from scorer.kafka.offsets import WorkerProgress
from scorer.kafka.settings import BrokerError


@dataclass(frozen=True)
class Workarounds:
    """The defaults are those of a real broker."""

    creates_topics_on_request: bool = False  # it has no administration: a producer's request makes a topic
    max_unscored_bytes: int | None = None  # it drops a partition's oldest records beyond 5 MB, read or not
    fetch_wait_ms: int = 100  # it waits this out, even if a record arrives meanwhile
    leader_delay_seconds: float = 0  # it refuses a member that asks for its partitions after the leader


EMBEDDED = Workarounds(
    creates_topics_on_request=True, max_unscored_bytes=2_000_000, fetch_wait_ms=10, leader_delay_seconds=0.3
)


class Backpressure:
    """Tells a producer when more events would push unscored ones out of the embedded broker.

    With `await_workers`, it counts nothing until a worker has committed an offset.
    """

    def __init__(self, offsets: WorkerProgress, max_bytes: int, await_workers: bool) -> None:
        self._offsets, self._max_bytes, self._awaiting_workers = offsets, max_bytes, await_workers
        self._next_look = 0.0
        self._unscored: defaultdict[int, deque[tuple[int, int]]] = defaultdict(deque)  # (end offset, bytes)
        self._unscored_bytes: defaultdict[int, int] = defaultdict(int)

    def add(self, ends: Mapping[int, int], sizes: Mapping[int, int]) -> None:
        """Count a write, from its end offset and its bytes in each partition."""
        if not self._awaiting_workers:
            for partition, size in sizes.items():
                self._unscored[partition].append((ends[partition], size))
                self._unscored_bytes[partition] += size

    def must_ask(self) -> bool:
        """Whether `has_room` would ask the broker, and so block."""
        return time.monotonic() >= self._next_look if self._awaiting_workers else self._is_full()

    def has_room(self) -> bool:
        if self.must_ask():
            self._next_look = time.monotonic() + 0.5
            with suppress(BrokerError):
                commits = self._offsets.committed()
                self._awaiting_workers &= not any(commits.values())
                for partition, committed in commits.items():
                    writes = self._unscored[partition]
                    while writes and writes[0][0] <= committed:
                        self._unscored_bytes[partition] -= writes.popleft()[1]
        return not self._is_full()

    def _is_full(self) -> bool:
        return max(self._unscored_bytes.values(), default=0) > self._max_bytes
