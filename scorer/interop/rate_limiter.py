"""Which of a device's readings come too fast to be given ids one by one."""

from collections import deque
from collections.abc import Hashable

from windows.arrays import MINUTE

MAX_PER_MINUTE = 8
_MAX_SERIES = 100_000


class RateLimiter:
    """Counts recent readings of each series in memory. After a restart, a few extra readings get ids."""

    def __init__(self) -> None:
        self._recent: dict[Hashable, deque[int]] = {}

    def is_rapid(self, series: Hashable, time: int) -> bool:
        """Record the time. True if it and the previous `MAX_PER_MINUTE` times all lie within one minute."""
        if (recent := self._recent.get(series)) is None:
            if len(self._recent) >= _MAX_SERIES:
                self._recent.clear()
            recent = self._recent[series] = deque(maxlen=MAX_PER_MINUTE + 1)
        if time not in recent:
            recent.append(time)
        return len(recent) > MAX_PER_MINUTE and max(recent) - min(recent) < MINUTE
