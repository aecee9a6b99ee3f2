"""The gateway's mark on the broker, which shows a lost or restored state file, and a second gateway.

The mark is the metadata of an offset that the gateway commits for a group of its own, so it needs no topic.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from typing import NamedTuple

from prometheus_client import Gauge

from scorer.kafka.client import Client, Committed
from scorer.kafka.settings import BrokerError, Kafka

_EVERY_SECONDS = 2
_TIMEOUT_SECONDS = 5
_STRANDED = "its open stays get no more readings: discharge them through /events, and give a --census"
_CONFLICTS = {  # what to log, and for how many seconds the metric shows it
    "other_state": (
        "another state file has published under this prefix. Either a second gateway is running, "
        f"or that file was lost and {_STRANDED}",
        86_400,
    ),
    "restored_state": (
        "the state file is older than what the broker has, as after a restore from a backup: "
        "have the ADT messages since the backup sent again",
        86_400,
    ),
    "lost_topics": (
        "the broker has lost the events topic, or a part of it. The open stays are sent again from the "
        "state, but not what was posted to /events. Start the workers again",
        86_400,
    ),
    "second_gateway": (
        "a second gateway is publishing under this prefix, so a patient may have two stays, "
        "each with a part of the readings: stop one, or give each its own --prefix",
        300,
    ),
}

log = logging.getLogger(__name__)


class Mark(NamedTuple):
    state: str  # the file
    run: str  # the process
    version: str  # the last that the file has given to an event


class Claim:
    def __init__(self, kafka: Kafka, state: str, version: int, conflicts: Gauge) -> None:
        """`version` is the one that the state file held when it was opened."""
        self._client, self._group = Client(kafka), f"{kafka.prefix}.gateway"
        self._topic, self._state, self._opened_at = kafka.coefficients, state, version
        self._run, self._marked, self._warned = secrets.token_hex(8), False, False
        self.is_new_to_broker = False  # the first look found no mark of this state file
        self._until = dict.fromkeys(_CONFLICTS, 0.0)
        for cause in _CONFLICTS:
            conflicts.labels(cause).set_function(lambda cause=cause: time.monotonic() < self._until[cause])  # type: ignore[misc]

    def renew(self, version: int) -> None:
        """Compare the broker's mark with this gateway's, and replace it. This blocks."""
        try:
            found = self._client.committed(self._group, self._topic, _TIMEOUT_SECONDS)[0]
            parts = found.metadata.split()
            self.is_new_to_broker |= not self._marked and parts[:1] != [self._state]
            if len(parts) == len(Mark._fields):
                self._compare(Mark(*parts))
            mark = Committed(0, f"{self._state} {self._run} {version}")
            self._client.commit(self._group, self._topic, 0, mark, _TIMEOUT_SECONDS)
            self._marked = True
        except BrokerError as error:
            if not self._warned:
                log.warning("cannot check for a lost state or a second gateway: %s", error)
            self._warned = True

    def _compare(self, found: Mark) -> None:
        if found.run == self._run:
            return
        if self._marked:
            self.report("second_gateway")
        elif found.state != self._state:
            self.report("other_state")
        elif int(found.version) > self._opened_at:
            self.report("restored_state")

    def report(self, cause: str) -> None:
        text, seconds = _CONFLICTS[cause]
        if time.monotonic() >= self._until[cause]:
            self._until[cause] = time.monotonic() + seconds
            log.error(text)

    async def keep(self, version: Callable[[], int]) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            await asyncio.to_thread(self.renew, version())

    def close(self) -> None:
        self._client.close()
