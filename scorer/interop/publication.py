"""Remembers the published events, so that a later change becomes a correction or a retraction."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import orjson

from scorer.interop.store import GatewayState
from scorer.interop.visits import Event
from windows.arrays import NEVER
from windows.events import NO_ID

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_VERSIONS_PER_MS = 1000  # far more than can be sent, and still exact as a JSON number
_RECORD = "replace into published values (?, ?, ?, ?, ?, ?, ?)"


@lru_cache(maxsize=4096)
def iso(time: int) -> str:
    text = (_EPOCH + timedelta(milliseconds=time)).isoformat(timespec="milliseconds")
    return text.removesuffix("+00:00").removesuffix(".000") + "Z"


def message_of(event: Event) -> dict[str, object]:
    named = {"id": event.id} if event.id else {}
    return {"stay_id": event.stay_id, "time": iso(event.time), "code": event.code} | event.fields | named


class Publication:
    def __init__(self, store: GatewayState) -> None:
        self._store = store
        self._version: int = store.fact("version")
        self._events: list[Event] = []

    def send(self, event: Event) -> None:
        """An event with an id gets a version, so that no repeat of an older one can replace it."""
        if event.id:
            self._version += 1
            fields = event.fields | {"version": self._version}
            event = Event(event.stay_id, event.time, event.code, event.id, fields)
        self._events.append(event)

    def retract(self, event: Event) -> None:
        self.send(event._replace(id=event.id or NO_ID, fields={"retract": True}))

    def restate(self, scope: str, wanted: Iterable[Event], expires: int | None, since: int = -NEVER) -> None:
        """Publish what is needed for the scope to hold exactly the wanted events from `since` on."""
        execute = self._store.execute
        query = "select time, stay, code, id, fields from published where scope = ? and time >= ?"
        rows = execute(query, (scope, since))
        published = {(time, stay, code): (name, fields) for time, stay, code, name, fields in rows}
        for event in wanted:
            key, content = event.key, (event.id, orjson.dumps(event.fields))
            if event.time >= since and published.pop(key, None) != content:
                execute(_RECORD, (scope, *key, *content, expires))
                self.send(event)
        for (time, stay_id, code), (name, _) in published.items():
            query = "delete from published where (scope, time, stay, code) = (?, ?, ?, ?)"
            execute(query, (scope, time, stay_id, code))
            self.retract(Event(stay_id, time, code, name, {}))

    def repeat(self, scope: str) -> None:
        query = "select stay, time, code, id, fields from published where scope = ?"
        for stay_id, time, code, name, fields in self._store.execute(query, (scope,)).fetchall():
            self.send(Event(stay_id, time, code, name, orjson.loads(fields)))

    def take(self) -> list[Event]:
        """The pending events: admissions first, then by time."""
        events, self._events = self._events, []
        if len(events) < 2:
            return events
        withdrawn = {event.key for event in events if "retract" in event.fields}
        return sorted(events, key=lambda one: (one.code != "admit" or one.key in withdrawn, one.time))

    def outrun(self, now: int) -> None:
        """Continue from the clock, so that a state from a backup never gives a version twice."""
        self._version = max(self._version, now * _VERSIONS_PER_MS)
        self.save_version()

    def save_version(self) -> None:
        self._store.set_fact("version", self._version)
