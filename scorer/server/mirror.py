"""Filling a store from Kafka's topics, for `msofa ward --data`."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from scorer.events.messages import as_columns
from scorer.events.schema import validated
from scorer.kafka.client import RecordsLost
from scorer.kafka.reader import TopicReader, TopicRecord
from scorer.kafka.settings import BrokerError, Kafka
from scorer.kafka.topics import Cluster, connect
from scorer.rows.risk_row import read_row
from scorer.server.background import Check, in_thread, upkeep
from scorer.store.database import StoreUnavailable
from scorer.store.history import save_limits
from scorer.store.log import NO_STAY
from scorer.store.store import Store, filling, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.worker.control import ControlHeaders, UnreadableControl

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2

log = logging.getLogger(__name__)


class RunningMirror(NamedTuple):
    store: Store
    check: Check


def _stay_ids(records: Sequence[TopicRecord]) -> list[str]:
    """As the messages name them. A sender's key may be missing or wrong."""
    named = validated("stay_id", as_columns([record.value for record in records], {})["stay_id"], {})
    return [(name or NO_STAY).strip().encode(errors="replace").decode() for name in named]


class Mirror:
    """Copies each record once: a batch goes into the store in one transaction with its offsets."""

    def __init__(self, kafka: Kafka, store: Store) -> None:
        self.stopping = threading.Event()
        self._kafka, self._store = kafka, store
        self._control_headers = ControlHeaders.of(self._check_origin().id, kafka.events)
        self._logs = {kafka.events: store.events, kafka.rejects: store.rejects, kafka.risk: store.risk}

    def _check_origin(self) -> Cluster:
        cluster = connect(self._kafka)
        self._store.copy_only_from(f"{cluster.id} {self._kafka.events} {cluster.events_id}")
        return cluster

    def run(self) -> None:
        last_error = ""
        while not self.stopping.is_set():
            try:
                self._follow()
            except (BrokerError, StoreUnavailable) as error:
                if str(error) != last_error:
                    log.error("the store falls behind the topics: %s", last_error := str(error))
                self.stopping.wait(0 if isinstance(error, RecordsLost) else _RETRY_SECONDS)

    def _follow(self) -> None:
        self._check_origin()
        with ExitStack() as stack:
            models = stack.enter_context(TopicReader(self._kafka, self._kafka.coefficients))
            readers = {topic: stack.enter_context(self._reader(topic)) for topic in self._logs}
            table = self._store.table("coefficients")
            while not self.stopping.is_set():
                if new := models.poll(0):
                    table.write(
                        ((record.key or b"").decode(errors="replace"), record.value) for record in new
                    )
                copied = [self._copy(topic, reader) for topic, reader in readers.items()]
                self.stopping.wait(0 if any(copied) else _POLL_SECONDS)

    def _reader(self, topic: str) -> TopicReader:
        reader = TopicReader(self._kafka, topic)
        for partition, held in reader.offsets().items():
            saved = self._store.position(f"{topic}/{partition}")
            if saved is not None and held.start <= saved <= held.stop:
                reader.next_offsets[partition] = saved
            elif saved is not None:
                log.error("%s has lost records that the store lacks, so its history has a gap", topic)
        return reader

    def _copy(self, topic: str, reader: TopicReader) -> bool:
        """Returns whether the topic had records."""
        if not (records := reader.poll(0)):
            return False
        kept = [record for record in records if record.value and not self._is_workers_own(record)]
        erased = [stay_id for record in records for stay_id in self._erased_by(topic, record)]
        with self._store.database.transaction():
            times = (record.timestamp_ms if record.timestamp_ms > 0 else now_ms() for record in kept)
            self._logs[topic].append(_stay_ids(kept), [record.value or b"" for record in kept], times)
            if erased:
                self._store.erase(erased)
            for partition in {record.partition for record in records}:
                self._store.save_position(f"{topic}/{partition}", reader.next_offsets[partition])
        if erased:
            self._store.database.scrub()
        return True

    def _is_workers_own(self, record: TopicRecord) -> bool:
        """A control record, or the copy of a message that a worker passed on to another partition."""
        headers = self._control_headers
        is_control = headers.for_control(record.partition)[0] in record.headers
        return bool(record.headers) and (is_control or headers.origin(record.headers) is not None)

    def _erased_by(self, topic: str, record: TopicRecord) -> Sequence[str]:
        """The events and the rows each tell of an erasure, as either topic may be copied later."""
        if topic == self._kafka.risk and b'"erased":true' in (record.value or b""):
            with suppress(ValueError):
                row, fields = read_row(record.value or b"")
                return [row.stay_id] if fields.get("erased") else []
        if record.headers:
            with suppress(UnreadableControl):
                control = self._control_headers.control(record.headers, record.value, record.partition)
                return control.stays or () if control else ()
        return ()


@contextmanager
def mirroring(
    kafka: Kafka,
    directory: Path,
    limits: AlertLimits,
    keep_days: int | None = None,
    timezone: str | None = None,
) -> Iterator[RunningMirror]:
    """Fill the store for the length of the block. `timezone` must be that of the workers."""
    with filling(directory, "ward", keep_days) as store:
        store.save_settings(timezone=timezone)
        save_limits(store, limits)
        mirror = Mirror(kafka, store)
        with in_thread(mirror.run, mirror.stopping) as check_copying, upkeep(store) as check_upkeep:

            def check() -> None:
                check_copying()
                check_upkeep()

            yield RunningMirror(store, check)
