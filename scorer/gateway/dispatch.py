"""Takes the messages of all connections in batches: one commit and one delivery for each."""

import asyncio
import logging
import sqlite3
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from scorer.gateway.metrics import GatewayMetrics
from scorer.gateway.sink import EventSink, Outgoing
from scorer.interop.messages import Findings
from scorer.interop.publication import message_of
from scorer.interop.resends import Sending
from scorer.interop.router import Router
from scorer.interop.store import GatewayState, is_damage
from scorer.interop.visits import Event
from scorer.io.json import dump_each
from scorer.kafka.settings import BrokerError
from scorer.store.store import now_ms

FAULT = "the gateway failed on this message"
_EXPIRY_SECONDS = 60
_COUNT_SECONDS = 1  # how often the counts of the unknowns are saved

log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The message is not safely stored, so its sender must send it again."""


class _Job(NamedTuple):
    work: Callable[[int], list[Outgoing]]  # it gets the time
    done: "asyncio.Future[None]"


def _outgoing(events: list[Event]) -> list[Outgoing]:
    texts = dump_each([message_of(event) for event in events])
    return [Outgoing(one.stay_id, raw, one.code) for one, raw in zip(events, texts, strict=True)]


def log_fault(error: BaseException) -> None:
    """Log the exception's type and place. Its text is left out, because it may quote patient data."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    where = " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(frames))
    log.error("a message was refused for a fault in the gateway: %s in %s", type(error).__name__, where)


class Dispatcher:
    """Stores and publishes messages in batches. `failure` says why messages are refused, if they are."""

    def __init__(self, store: GatewayState, router: Router, sink: EventSink, metrics: GatewayMetrics) -> None:
        self._store, self.router, self._sink, self._metrics = store, router, sink, metrics
        with store.transaction():
            self.router.publication.outrun(now_ms())
        self.saved_version: int = store.fact("version")
        self._jobs: list[_Job] = []
        self._woken = asyncio.Event()
        self._is_behind = True  # the sink may hold events that it has not delivered
        self._next_expiry = self._next_count = 0.0
        self.failure: str | None = None
        metrics.open_stays.set_function(self.router.open_stays)
        metrics.broker_up.set_function(lambda: self.failure is None)

    async def submit(
        self, sending: Sending | None, findings: Findings, ready: Sequence[Outgoing] = ()
    ) -> set[str]:
        """Waits until the state is on disk and the sink has the events, or raises `Unavailable`.

        Returns the reasons for which the router left anything out, and adds those parts to the findings.
        """
        if not (findings.messages or ready or self.router.unknowns.has_new):
            return set()
        router, left_out = self.router, set[str]()

        def route(now: int) -> list[Outgoing]:
            if not findings.messages:
                return list(ready)
            outgoing = _outgoing(router.take(sending, findings.messages, now, findings.identifications))
            findings.omissions += router.omissions
            if counts := router.counts:
                self._metrics.count_routed(counts)
                left_out.update(counts.keys() - {"held"})
                counts.clear()
            return [*outgoing, *ready]

        await self._queue(route)
        return left_out

    async def perform(self, work: Callable[[], list[Event]]) -> None:
        """Like `submit`, for other work on the state. It is called within the next transaction."""
        await self._queue(lambda _: _outgoing(work()))

    def _queue(self, work: Callable[[int], list[Outgoing]]) -> "asyncio.Future[None]":
        self._jobs.append(job := _Job(work, asyncio.get_running_loop().create_future()))
        self._woken.set()
        return job.done

    async def run(self) -> None:
        try:
            await self._run()
        finally:  # the counts of the last second
            if self.router.unknowns.has_unsaved and not self._store.connection.in_transaction:
                with suppress(sqlite3.Error), self._store.transaction():
                    self.router.unknowns.save()

    async def _run(self) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(1, self._woken.set)
            await self._woken.wait()
            timer.cancel()
            self._woken.clear()
            jobs, self._jobs = self._jobs, []
            try:
                await self._deliver(jobs)
            except (BrokerError, sqlite3.OperationalError) as error:
                if isinstance(error, BrokerError):
                    failure, detail = "the broker did not take the events", str(error)
                else:
                    failure, detail = "the state cannot be saved", f"the state cannot be saved: {error}"
                if self.failure is None:
                    log.error("messages are refused: %s", detail)
                self.failure = failure
            for job in jobs:
                if not job.done.done():
                    job.done.set_exception(Unavailable(f"{self.failure}: send the message again"))

    async def _deliver(self, jobs: list[_Job]) -> None:
        # 1. Deliver what an earlier batch or process committed but did not deliver.
        if self._is_behind:
            await self._sink.deliver([])
            self._is_behind = False
        if (
            not (jobs or self.failure or self.router.unknowns.has_unsaved)
            and time.monotonic() < self._next_expiry
        ):
            return
        try:
            # 2. Write the state and its events in one transaction.
            outgoing = self._write(jobs)
            # 3. Commit. While the disk syncs, the next batch gathers in the sockets.
            self._store.commit()
        except sqlite3.OperationalError:
            self._store.roll_back()
            self.router.discard_uncommitted()
            raise
        self.saved_version = self._store.fact("version")
        # 4. Deliver, but only now: a state that a power cut had set back could never retract these events.
        if outgoing:
            self._metrics.count_events(one.code for one in outgoing)
            self._is_behind = True
            await self._sink.deliver(outgoing)
            self._is_behind = False
        # 5. Acknowledge.
        for job in jobs:
            if not job.done.done():
                job.done.set_result(None)
        if self.failure:
            log.info("messages are taken again")
        self.failure = None

    def _write(self, jobs: list[_Job]) -> list[Outgoing]:
        store, now = self._store, now_ms()
        store.begin()
        self.router.notice_erasures()
        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS
            self.router.expire(now)
        before = store.changes
        outgoing = [one for job in jobs for one in self._work(job, now)]
        if outgoing:
            if changed := store.changes != before:
                self.router.publication.save_version()
            self._sink.stage(outgoing, changed)
        if self.router.unknowns.has_new or not jobs or time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _COUNT_SECONDS
            self.router.unknowns.save()
        return outgoing

    def _work(self, job: _Job, now: int) -> list[Outgoing]:
        self._store.execute("savepoint message")
        try:
            outgoing = job.work(now)
        except Exception as error:
            if isinstance(error, sqlite3.OperationalError) or is_damage(error):
                raise  # the message is not at fault, so its sender must not set it aside
            # One message must not fail the others, nor leave half of itself.
            self._store.execute("rollback to message")
            self.router.discard_uncommitted()
            outgoing = []
            with suppress(asyncio.InvalidStateError):
                job.done.set_exception(error)  # after `Unavailable` the sender would retry for ever
        self._store.execute("release message")
        return outgoing
