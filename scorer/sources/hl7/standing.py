"""The events of a feed that no later message has replaced or retracted. They wait in the router's file."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from scorer.interop.store import GatewayState
from scorer.interop.visits import Event
from scorer.io.json import dump_each
from scorer.sources.hl7.files import Sent
from windows.events import NO_ID

_AT_ONCE = 10_000
_SCHEMA = """
create table standing (time, stay, code, name, id, fields, place, sent, unique (time, stay, code, name))
"""


class Standing(NamedTuple):
    event: Event
    where: str  # of its message
    sent: int


def _key(event: Event) -> tuple[Any, ...]:
    return *event.key, event.id or event.fields.get("value", "")


class StandingEvents:
    def __init__(self, store: GatewayState) -> None:
        self._execute = store.execute
        self._execute(_SCHEMA)

    def take(self, sent: Sent, events: Sequence[Event]) -> None:
        for event, fields in zip(events, dump_each(one.fields for one in events), strict=True):
            if "retract" not in event.fields or event.id == NO_ID:  # the engine knows what that one hides
                row = *_key(event), event.id, fields, sent.where.encode(errors="replace"), sent.time
                self._execute("replace into standing values (?, ?, ?, ?, ?, ?, ?, ?)", row)
            else:
                query = "delete from standing where (time, stay, code, name) = (?, ?, ?, ?)"
                self._execute(query, _key(event))

    def batches(self) -> Iterator[list[Standing]]:
        """In the order in which they were last sent."""
        rows = self._execute("select stay, time, code, id, fields, place, sent from standing order by rowid")
        while batch := rows.fetchmany(_AT_ONCE):
            yield [
                Standing(Event(stay_id, time, code, name, orjson.loads(fields)), where.decode(), sent)
                for stay_id, time, code, name, fields, where, sent in batch
            ]
