"""Reading one stay back from the store: its events, every revision of its rows, and the limits of a time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import orjson

from coefficients.model.file import from_json
from coefficients.model.model import Model
from scorer.errors import UnusableInput
from scorer.events.messages import decode
from scorer.rows.risk_row import RiskRow, read_row, supersedes
from scorer.store.log import StoredRecord
from scorer.store.store import MODEL_KEY, Store, now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from windows.events import Events

_QUOTED_BYTES = 2000  # of a message, in its reject


class Revision(NamedTuple):
    """One published record of a stay's hour."""

    row: RiskRow
    record: bytes
    published_ms: int


def revisions(store: Store, stay_id: str) -> list[Revision]:
    """Every record that was published for the stay, in order. Withdrawals are among them."""
    found = []
    for record in store.risk.of_stay(stay_id):
        with suppress(ValueError):  # anyone may write to a topic
            found.append(Revision(read_row(record.value)[0], record.value, record.time_ms))
    return found


def latest_by_hour(published: Iterable[Revision]) -> list[Revision]:
    """Each hour at its highest revision, oldest hour first, without the hours that were withdrawn."""
    hours: dict[int, Revision] = {}
    for revision in published:
        known = hours.get(revision.row.hour)
        if not known or supersedes(revision.row.revision, known.row.revision):
            hours[revision.row.hour] = revision
    return [hours[hour] for hour in sorted(hours) if not hours[hour].row.withdrawn]


def quoted(message: bytes) -> str:
    return message[:_QUOTED_BYTES].decode(errors="replace")


def accepted_messages(events: Sequence[StoredRecord], rejects: Iterable[StoredRecord]) -> list[bytes]:
    """A stay's messages, less those that came too late or too early for the live scoring to keep them."""
    from windows.live.lateness import FAR, REFUSALS  # loads the engine, which a ward server seldom needs

    not_kept = {detail for verdict, (_, detail) in REFUSALS.items() if verdict > FAR}
    refusals = (orjson.loads(reject.value) for reject in rejects)
    # By place, because a worker may repeat a reject.
    places = {
        (one["partition"], one["offset"]): one["message"] for one in refusals if one["detail"] in not_kept
    }
    refused, kept = Counter(places.values()), []
    for event in events:
        if refused and refused[text := quoted(event.value)] > 0:
            refused[text] -= 1
        else:
            kept.append(event.value)
    return kept


def stay_events(store: Store, stay_id: str) -> Events:
    """The events from which the stay's rows were computed."""
    with store.database.snapshot():
        events, rejects = store.events.of_stay(stay_id), store.rejects.of_stay(stay_id)
    return decode(accepted_messages(events, rejects), store.setting("timezone"), refusals=True).events


def stored_model(store: Store, version: str) -> Model:
    """The model that a row names."""
    if text := store.table("coefficients").latest_values().get(MODEL_KEY + version):
        return from_json(text)
    raise UnusableInput(f"{store.directory} holds no model {version}")


def save_limits(store: Store, limits: AlertLimits) -> None:
    """Note the limits of the page's marks, if they differ from the last ones."""
    if limits != limits_as_of(store, now := now_ms()) or not store.table("limits").latest_values():
        store.table("limits").write([(f"since {now}", orjson.dumps(limits))])


def limits_as_of(store: Store, as_of_ms: int) -> AlertLimits:
    """Before the first that were saved, those hold."""
    saved = list(store.table("limits").latest_values().items())
    held = saved[:1] + [entry for entry in saved if int(entry[0].removeprefix("since ")) <= as_of_ms]
    return AlertLimits(**orjson.loads(held[-1][1])) if held else AlertLimits()
