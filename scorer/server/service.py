"""`msofa run`: the gateway, the scoring and the ward page in one process, around one store."""

import asyncio
import gc
import signal
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import repeat

import uvloop

from scorer.gateway.service import GatewaySettings, RunningGateway, running
from scorer.gateway.sink import Outgoing
from scorer.interop import store as gateway_state
from scorer.server.background import Check
from scorer.server.scoring import RunningScoring
from scorer.store.database import BUSY_SECONDS
from scorer.store.store import Store, now_ms
from scorer.ward.feed import UNSCORED_SECONDS

_CHECK_SECONDS = 0.2


class SharedState(gateway_state.GatewayState):
    """The gateway's state as tables of the store, and the sink of its events.

    A message changes the state and adds its events in one transaction, which is synced before the answer.
    """

    def __init__(self, store: Store) -> None:
        self._events, self._write_lock = store.events, store.database.write_lock
        self._has_lock = self._has_failed = False
        super().__init__(store.database.connect())

    def begin(self) -> None:
        self._has_lock = self._write_lock.acquire(timeout=BUSY_SECONDS)
        if not self._has_lock:
            raise sqlite3.OperationalError("the store is busy")
        super().begin()
        if self._has_failed:  # a transaction that writes nothing would succeed on a full disk
            self.execute("replace into settings values ('tried again', ?)", (now_ms(),))

    def commit(self) -> None:
        super().commit()
        self._has_failed = False
        self._unlock()

    def roll_back(self) -> None:
        self._has_failed = True
        try:
            super().roll_back()
        finally:
            self._unlock()

    def _unlock(self) -> None:
        if self._has_lock:
            self._has_lock = False
            self._write_lock.release()

    def stage(self, events: Sequence[Outgoing], changed: bool) -> None:
        stay_ids, messages, _ = zip(*events, strict=True)
        self._events.append(stay_ids, messages, repeat(now_ms()), self.connection)

    async def deliver(self, events: Sequence[Outgoing]) -> None:
        """The worker finds them in the store."""


def current_at(gateway: RunningGateway, scoring: RunningScoring) -> float:
    """When the rows were last known to be current. They are not while the gateway refuses messages."""
    if gateway.context.dispatcher.failure:
        return time.monotonic() - 2 * UNSCORED_SECONDS
    return scoring.worker.scored_at


def serve(
    store: Store,
    settings: GatewaySettings,
    others: Callable[[RunningGateway], AbstractContextManager[Sequence[Check]]],
) -> None:
    """Run the gateway until SIGINT or SIGTERM, or until one of the other services fails.

    `others` starts those, once the gateway listens.
    """

    async def listen() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(settings, state, state) as gateway:
            checks = stack.enter_context(others(gateway))
            # A batch makes objects by the hundred thousand, and hardly any cycles.
            gc.freeze()
            gc.set_threshold(200_000)
            sys.setswitchinterval(0.001)  # after each query, a thread waits this long for a busy one
            while not stop.is_set():
                if gateway.task.done():
                    await gateway.ended()
                for check in checks:
                    check()
                await asyncio.sleep(_CHECK_SECONDS)

    with ExitStack() as stack, store.database.translating_errors():
        state = SharedState(store)
        try:
            uvloop.run(listen())
        finally:
            state.roll_back()  # after a fault it may hold the lock, which the worker needs in order to stop
