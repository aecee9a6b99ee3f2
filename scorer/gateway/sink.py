"""Where the gateway's events go: any sink, and the outbox that leads to Kafka."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import orjson

from scorer.interop.store import GatewayState

BROKER_TIMEOUT_SECONDS = 10


class Outgoing(NamedTuple):
    stay_id: str
    message: bytes
    code: str


class EventSink(Protocol):
    """Takes each batch in two steps, around one commit of the gateway's state.

    After a `sqlite3.OperationalError` or a `BrokerError` in either step, the senders are told to send again.
    """

    def stage(self, events: Sequence[Outgoing], changed: bool) -> None:
        """Called within the transaction. Unless the state has `changed`, a resend gives the same events."""

    async def deliver(self, events: Sequence[Outgoing]) -> None:
        """Called after the commit, and before the acknowledgements.

        After a failure or a start it is called without events, until it returns.
        """


class EventPublisher(Protocol):
    async def apublish(self, stay_ids: Sequence[str], messages: Sequence[bytes], timeout: float) -> None: ...


class PendingBatch:
    """Keeps a batch in the state file until the broker has it.

    The next batch deletes it, which spares a commit. A restart repeats it, and workers count it once.
    """

    def __init__(self, store: GatewayState, producer: EventPublisher) -> None:
        self._store, self.producer = store, producer
        self._is_stored = False
        self._failed: Sequence[Outgoing] = ()  # not stored. Trying them again shows when the broker is back

    def stage(self, events: Sequence[Outgoing], changed: bool) -> None:
        # Without a condition, SQLite would write to the disk even if the table is empty.
        self._store.execute("delete from outbox where true")
        self._is_stored = changed
        if changed:
            self._store.execute("insert into outbox values (?)", (b"\n".join(one.message for one in events),))

    async def deliver(self, events: Sequence[Outgoing]) -> None:
        if events:
            self._failed = () if self._is_stored else events
        else:  # they are read from the file, since a patient may have been erased from it meanwhile
            lines = b"\n".join(self._store.column("select messages from outbox")).splitlines()
            events = [Outgoing(orjson.loads(line)["stay_id"], line, "") for line in lines] or self._failed
        if events:
            stay_ids, messages, _ = zip(*events, strict=True)
            await self.producer.apublish(stay_ids, messages, BROKER_TIMEOUT_SECONDS)
        self._failed = ()
