"""Which of a device's readings come too fast to be given ids one by one."""

from collections import deque
from collections.abc import Hashable

from windows.arrays import MINUTE

MOST_A_MINUTE = 8
_MOST_SERIES = 100_000


class Pace:
    """It needs no saving: after a restart, a few more readings are kept than had to be."""

    def __init__(self) -> None:
        self._recent: dict[Hashable, deque[int]] = {}

    def is_rapid(self, series: Hashable, time: int) -> bool:
        """Notes the time. Whether the last `MOST_A_MINUTE` others were all within a minute of it."""
        if (recent := self._recent.get(series)) is None:
            if len(self._recent) >= _MOST_SERIES:
                self._recent.clear()
            recent = self._recent[series] = deque(maxlen=MOST_A_MINUTE + 1)
        if time not in recent:
            recent.append(time)
        return len(recent) > MOST_A_MINUTE and max(recent) - min(recent) < MINUTE
