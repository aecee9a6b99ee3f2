"""Evidence that the page is current. Without it, a quiet ward and a dead pipeline look the same.

Each time here is when a request was sent to the broker. So a slow answer cannot make old data look new.
"""

import time
from collections import deque
from collections.abc import Mapping

from scorer.kafka.offsets import WorkerProgress, scored_offset

NEVER = float("-inf")


class TimeLag:
    """Measures a reader's lag in time: it notes a topic's end offsets, and when the reader passes them."""

    def __init__(self) -> None:
        self._ends: deque[tuple[float, Mapping[int, int]]] = deque(maxlen=600)
        self.current_at = NEVER  # everything published before then has been read

    def note_ends(self, asked_at: float, ends: Mapping[int, int]) -> None:
        self._ends.append((asked_at, ends))

    def reached(self, positions: Mapping[int, int]) -> bool:
        """Whether the reader has passed a further end."""
        before = self.current_at
        while self._ends and all(positions.get(at, 0) >= end for at, end in self._ends[0][1].items()):
            self.current_at = self._ends.popleft()[0]
        return self.current_at != before


class WorkerWatch:
    """`current_at` is the last time at which every partition had a live worker, and no unscored event."""

    def __init__(self, progress: WorkerProgress) -> None:
        self.current_at = NEVER
        self._progress, self._lag = progress, TimeLag()
        self._asked_at = NEVER
        self._heartbeats: dict[int, str] = {}
        self._alive_at: dict[int, float] = {}

    def ask(self, timeout: float) -> None:
        """Ask the broker, and wait. Only a changed heartbeat counts, since an old one stays on the broker."""
        asked_at = time.monotonic()
        self._lag.note_ends(asked_at, self._progress.ends(timeout))
        heartbeats = self._progress.heartbeats()
        self._alive_at = {
            at: self._alive_at.get(at, NEVER) if heartbeat == self._heartbeats.get(at) else self._asked_at
            for at, heartbeat in heartbeats.items()
        }
        self._heartbeats, self._asked_at = heartbeats, asked_at
        self._lag.reached({at: scored_offset(heartbeat) for at, heartbeat in heartbeats.items()})
        self.current_at = min(self._lag.current_at, *self._alive_at.values())
