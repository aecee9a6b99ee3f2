"""Serving the ward page, alone or beside a demo or a replay."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Self

from aiohttp import web

from scorer.errors import UnusableInput
from scorer.interop.identity import IdentityLookup
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import connect
from scorer.runtime.http import LOOPBACK, Listener, listening_in_thread
from scorer.store.store import Store
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward import PORT
from scorer.ward.access import Access
from scorer.ward.api import application
from scorer.ward.feed import RiskFeed, TopicFeed
from scorer.ward.views import Summary

_PATIENCE_SECONDS = 120


class WardPage:
    """Serves at `url`, from a thread of its own, for the length of a `with` block.

    It runs the `feed`. A `Kafka` stands for the feed of its risk topic, with the default marks.
    A `port` of None takes the usual one, or any free one if that is taken.
    """

    def __init__(
        self,
        feed: RiskFeed | Kafka,
        port: int | None,
        host: str = LOOPBACK,
        *,
        store: Store | None = None,
        identify: IdentityLookup | None = None,
        access: Access | None = None,
    ) -> None:
        self._listener = Listener.from_options(host, PORT if port is None else port)
        self._any_port = port is None
        if isinstance(feed, Kafka):
            connect(feed)
            feed = TopicFeed(feed, AlertLimits())
        self._feed = feed
        self._application = partial(application, feed, store=store, identify=identify, access=access)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._listen(self._listener)
        except UnusableInput:
            if not self._any_port:
                raise
            self._listen(replace(self._listener, port=0))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def check(self) -> None:
        """Raise what stopped the reading of the topic, if it has stopped."""
        if self._following.done():
            self._following.result()

    def stays(self) -> list[Summary]:
        """The stays in the unit, as the page lists them."""

        async def listed() -> list[Summary]:
            return self._feed.board.stays()

        self.check()
        return asyncio.run_coroutine_threadsafe(listed(), self._following.get_loop()).result()

    def catch_up(self) -> None:
        """Return once the page shows every row that has been published."""
        now = time.monotonic()
        while self._feed.shown_at < now:
            self.check()
            if time.monotonic() > now + _PATIENCE_SECONDS:
                raise BrokerError("the ward page cannot catch up with the risk topic")
            time.sleep(0.02)

    def _listen(self, listener: Listener) -> None:
        app = self._application()
        app.cleanup_ctx.append(self._follow)
        self.url = self._stack.enter_context(listening_in_thread(app, listener))

    async def _follow(self, app: web.Application) -> AsyncIterator[None]:
        self._following = asyncio.create_task(self._feed.run())
        yield
        if self._following.cancel():
            with suppress(asyncio.CancelledError):
                await self._following
