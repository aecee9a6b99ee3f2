"""Notices when the broker no longer has what the gateway has sent, and has the open stays sent again."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from scorer.gateway.dispatch import Dispatcher, Unavailable
from scorer.interop.store import GatewayState, default_path
from scorer.interop.visits import Event
from scorer.kafka.client import Client
from scorer.kafka.settings import DEFAULT_PARTITIONS, BrokerError, Kafka
from scorer.kafka.topics import connect

_EVERY_SECONDS = 2
_SAVE_SECONDS = 60
_TIMEOUT_SECONDS = 5
_FACT = "events topic"

log = logging.getLogger(__name__)


class EventsTopic(NamedTuple):
    """The topic as it was last seen. It is stored as JSON in the state."""

    address: str
    cluster: str
    name: str
    id: str | None  # None before Kafka 2.8, and on the embedded broker
    ends: dict[int, int]

    def continues(self, earlier: "EventsTopic") -> bool:
        same_id = self.id == earlier.id or not (self.id and earlier.id)
        has_all = all(self.ends.get(partition, 0) >= end for partition, end in earlier.ends.items())
        return (self.cluster, self.name) == (earlier.cluster, earlier.name) and same_id and has_all


_TOPIC = TypeAdapter(EventsTopic)


def _topic_in(path: Path) -> EventsTopic | None:
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as file,
    ):
        for (stored,) in file.execute("select value from facts where name = ?", (_FACT,)).fetchall():
            return _TOPIC.validate_json(stored)
    return None


def default_state(kafka: Kafka, cluster: str) -> Path:
    """The cluster's own file. A broker that is set up anew has a new id, but keeps its address's file."""
    own = default_path(cluster, kafka.prefix)
    if own.exists():
        return own
    others = {
        path: _topic_in(path) for path in sorted(own.parent.glob(f"gateway-{kafka.prefix}-{'?' * 12}.sqlite"))
    }
    for field, value in (("cluster", cluster), ("address", kafka.address)):
        for path, topic in others.items():
            if topic and getattr(topic, field) == value:
                return path
    for path in others:
        log.warning(
            "this broker gets a new state. If it replaces that of %s, give that file as --state", path
        )
    return own


class TopicWatch:
    """`on_loss` is called on a thread, before anything is sent again."""

    def __init__(
        self, kafka: Kafka, store: GatewayState, dispatcher: Dispatcher, on_loss: Callable[[], None]
    ) -> None:
        self._kafka, self._store, self._dispatcher, self._on_loss = kafka, store, dispatcher, on_loss
        self._client, self._next_save, self._has_lost_stays = Client(kafka), 0.0, True
        self._known = _TOPIC.validate_json(stored) if (stored := store.fact(_FACT)) else None
        self._saved, self._seems_lost = self._known, False

    def _look(self) -> EventsTopic:
        kafka = self._kafka
        if kafka.events not in (metadata := self._client.metadata([kafka.events], _TIMEOUT_SECONDS)).topics:
            connect(kafka, len(self._known.ends) if self._known else DEFAULT_PARTITIONS)
            metadata = self._client.metadata([kafka.events], _TIMEOUT_SECONDS)
        held = self._client.offsets(kafka.events, _TIMEOUT_SECONDS, past_open_transactions=True)
        topic, ends = metadata.topics.get(kafka.events), {at: offsets.stop for at, offsets in held.items()}
        return EventsTopic(
            kafka.address, metadata.cluster_id, kafka.events, topic.id if topic else None, ends
        )

    def _note(self, topic: EventsTopic, is_lost: bool) -> list[Event]:
        if is_lost:
            self._dispatcher.router.recovery.mark_all_as_lost()
        self._store.set_fact(_FACT, _TOPIC.dump_json(topic))
        return []

    async def check(self, seems_lost: bool = False) -> None:
        """Mark the stays if the topic has lost them. `seems_lost` decides if the state has no note of it."""
        self._seems_lost |= seems_lost
        with suppress(BrokerError, Unavailable):  # which the dispatcher reports
            topic = await asyncio.to_thread(self._look)
            is_lost = not topic.continues(self._known) if self._known else self._seems_lost
            if is_lost:
                await asyncio.to_thread(self._on_loss)
                self._has_lost_stays = True
            if is_lost or (topic != self._saved and time.monotonic() >= self._next_save):
                await self._dispatcher.perform(partial(self._note, topic, is_lost))
                self._saved, self._next_save = topic, time.monotonic() + _SAVE_SECONDS
            self._known = topic

    async def _send_again(self) -> None:
        """One patient at a time, so that the feed goes on meanwhile."""
        router = self._dispatcher.router
        with suppress(Unavailable):
            for patient_id in (patients := router.recovery.patients_to_send()):
                await self._dispatcher.perform(partial(router.send_lost, patient_id))
            if patients:
                log.info("the open stays of %d patients have been sent again", len(patients))
            self._has_lost_stays = False

    async def keep(self) -> None:
        while True:
            if self._has_lost_stays:
                await self._send_again()
            await asyncio.sleep(_EVERY_SECONDS)
            await self.check()

    def close(self) -> None:
        self._client.close()
