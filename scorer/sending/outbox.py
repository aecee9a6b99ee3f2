"""What one destination has been sent, and what waits for it. The store keeps both."""

import time
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter

from scorer.alerts.rules import Alert
from scorer.interop.identity import Identity
from scorer.sending.results import Result
from scorer.store.store import Store, now_ms

DESTINATIONS = ("mllp", "fhir", "webhook")
KEPT_SECONDS = 30 * 86400  # a stay is forgotten this long after its last result, so no older hour is sent
_STAY = "stay"
_EDITS = "edits of the outboxes"


class SentHour(NamedTuple):
    revision: int
    digest: str | None = None  # of what was said. Empty after a deletion; None if nothing was ever said
    window_end: datetime | None = None
    test: bool = False


@dataclass
class SentStay:
    """It is stored as JSON, with these field names."""

    hours: dict[int, SentHour] = field(default_factory=dict)
    alert: Alert | None = None  # the current one at the last look
    alerts: int = 0  # how many were queued
    identity: Identity | None = None  # as last used: the gateway forgets a stay that is cancelled
    changed_at: float = 0


_RESULT, _SENT_STAY = TypeAdapter(Result), TypeAdapter(SentStay)


class Outbox:
    """For one thread. Changes count once `save` has returned. Keys end in the stay's id, for erasure."""

    def __init__(self, store: Store, destination: str) -> None:
        self._store, self._name = store, f"send.{destination}"
        self._table = store.table(self._name)
        if store.setting(self._name) is None:
            with store.database.transaction():
                store.save_settings(**{self._name: now_ms()})
                store.save_position(self._name, store.risk.end())
        self.first_start_ms: int = store.setting(self._name)
        self.load()

    def _current_edition(self) -> object:
        return self._store.setting("erasures"), self._store.setting(_EDITS)

    def load(self) -> None:
        with self._store.database.snapshot():
            edition, values = self._current_edition(), self._store.table(self._name).latest_values()
            self.position = self._saved_position = self._store.position(self._name) or 0
        self._edition, self._count = edition, 0
        self._changes: dict[str, bytes | None] = {}
        self._stays: dict[str, bytes] = {}
        self.waiting: defaultdict[str, deque[tuple[str, Result]]] = defaultdict(deque)  # with their keys
        self.refused: defaultdict[str, dict[str, Result]] = defaultdict(dict)
        self.alerts = Counter[str]()  # how many wait, by stay
        for key, value in sorted(values.items()):
            number, _, stay_id = key.partition("/")
            if number == _STAY:
                self._stays[stay_id] = value
                continue
            self._count, result = int(number), _RESULT.validate_json(value)
            if result.refusal is None:
                self._queue(key, result)
            else:
                self.refused[stay_id][key] = result

    def save(self) -> bool:
        """Returns False if a command has changed the store meanwhile. The caller must then `load`."""
        if not self._changes and self.position == self._saved_position:
            return self._current_edition() == self._edition
        with self._store.database.transaction():
            if self._current_edition() != self._edition:  # an erased stay must not come back
                self._table.write((key, None) for key, value in self._changes.items() if value is None)
                return False
            self._table.write(self._changes.items())
            self._store.save_position(self._name, self.position)
        self._changes, self._saved_position = {}, self.position
        return True

    def stay(self, stay_id: str) -> SentStay:
        return _SENT_STAY.validate_json(self._stays[stay_id]) if stay_id in self._stays else SentStay()

    def set_stay(self, stay_id: str, stay: SentStay) -> None:
        stay.changed_at = time.time()
        self._changes[f"{_STAY}/{stay_id}"] = self._stays[stay_id] = _SENT_STAY.dump_json(stay)

    def add(self, result: Result) -> None:
        self._count, result.queued_at = self._count + 1, time.time()
        key = f"{self._count:012}/{result.stay_id}"
        self._changes[key] = _RESULT.dump_json(result)
        self._queue(key, result)

    def _queue(self, key: str, result: Result) -> None:
        self.waiting[result.stay_id].append((key, result))
        self.alerts[result.stay_id] += bool(result.alert)

    def settle(self, stay_id: str, refusal: str | None = None) -> None:
        """Take the stay's first result out of the queue. It replaces any refused version of itself."""
        key, result = self.waiting[stay_id].popleft()
        self.alerts[stay_id] -= bool(result.alert)
        if not self.waiting[stay_id]:
            del self.waiting[stay_id], self.alerts[stay_id]
        for older in self.refused_versions(result):
            del self.refused[stay_id][older]
            self._changes[older] = None
        self._changes[key] = None
        if refusal is not None:
            result.refusal, self.refused[stay_id][key] = refusal, result
            self._changes[key] = _RESULT.dump_json(result)

    def refused_versions(self, result: Result) -> dict[str, Result]:
        refused = self.refused.get(result.stay_id, {})
        return {key: one for key, one in refused.items() if one.hour == result.hour and one.id == result.id}

    def forget_old(self, now: float) -> int:
        """Returns how many refused results went with their stays."""
        dropped = 0
        for stay_id in self._stays.keys() - self.waiting.keys():
            if self.stay(stay_id).changed_at < now - KEPT_SECONDS:
                dropped += len(refused := self.refused.pop(stay_id, {}))
                self._changes |= dict.fromkeys([f"{_STAY}/{stay_id}", *refused])
                del self._stays[stay_id]
        return dropped


def drop_numbers(store: Store) -> None:
    """A start without `--identify` leaves no record number in the store."""
    is_changed = False
    for table in (store.table(f"send.{destination}") for destination in DESTINATIONS):
        kept = table.latest_values().items()
        stays = ((key, _SENT_STAY.validate_json(value)) for key, value in kept if key.startswith(_STAY))
        if changes := [
            (key, _SENT_STAY.dump_json(one, exclude={"identity"})) for key, one in stays if one.identity
        ]:
            table.write(changes)
            is_changed = True
    if is_changed:
        store.database.scrub()


def refused_results(store: Store, action: str) -> list[tuple[str, Result]]:
    """Each refused result, with its destination. `retry` queues them again, and `drop` deletes them."""
    found: list[tuple[str, Result]] = []
    with store.database.transaction():
        for destination in DESTINATIONS:
            table = store.table(f"send.{destination}")
            for key, value in sorted(table.latest_values().items()):
                if key.startswith(_STAY) or (result := _RESULT.validate_json(value)).refusal is None:
                    continue
                found.append((destination, result))
                if action != "list":
                    again = _RESULT.dump_json(result, exclude={"refusal"})
                    table.write([(key, again if action == "retry" else None)])
        if found and action != "list":
            store.save_settings(**{_EDITS: (store.setting(_EDITS) or 0) + 1})
    return found
