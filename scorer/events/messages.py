"""Events as JSON objects: a Kafka message or a line of a file each."""

from collections.abc import Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from pydantic import ValidationError

from scorer.events.charted import as_charted
from scorer.events.fields import (
    MAX_MESSAGE_BYTES,
    Problems,
    check_readable,
    lapse_times,
    placing,
    time_problems,
)
from scorer.events.schema import MESSAGE, PLACEMENT, cause_of, details_of, id_text
from scorer.events.times import RepeatedHour, read_times
from scorer.rows.json import dump_each
from scorer.zones import time_zone
from windows.arrays import Floats
from windows.events import Details, Events
from windows.intake import MAX_ID_LENGTH, Checked, Labels, RawEvents, hash_ids

_Message = dict[str, Any]


def _stand_in(value: bytes) -> _Message:
    """Keeps a refused message's place, and names its stay if that much can be read."""
    try:
        stay_id = orjson.loads(value)["stay_id"]
    except (ValueError, TypeError, KeyError):
        stay_id = ""
    stay_id = str(stay_id)[:MAX_ID_LENGTH] if type(stay_id) in (str, int) else ""
    return {"stay_id": stay_id, "time": None, "code": ""}


def _validate(values: Sequence[bytes | None], problems: Problems) -> list[_Message]:
    """One by one: joined, a message could pose as two."""
    messages: list[_Message] = []
    validate, keep = MESSAGE.validate_json, messages.append
    for value in values:
        if value and len(value) <= MAX_MESSAGE_BYTES:
            try:
                keep(validate(value))
            except ValidationError as error:
                problems[len(messages)] = cause_of(error)
                keep(_stand_in(value))
        else:
            too_large = "too_large", f"{len(value or b''):,} bytes is over the limit of 1 MB"
            problems[len(messages)] = too_large if value else ("malformed", "the message is empty")
            keep(_stand_in(b""))
    return messages


def _labels(given: list[Any]) -> Labels:
    """Each distinct value is turned into text once, so 17 and "17" are joined afterwards."""
    spelt = Labels.of(given)
    joined = Labels.of([id_text(name) for name in spelt.names])
    return joined._replace(indices=joined.indices[spelt.indices])


def _values(given: list[Any]) -> tuple[Floats, Labels | None]:
    worded = [at for at, value in enumerate(given) if type(value) is str]
    if not worded:
        return np.array(given, float), None
    words = Labels.of(["", *(given[at] for at in worded)])
    indices = np.zeros(len(given), np.int32)
    indices[worded] = words.indices[1:]
    for at in worded:
        given[at] = None
    return np.array(given, float), words._replace(indices=indices)


def _details(values: Sequence[bytes | None], code: Labels, problems: Problems) -> dict[int, Details]:
    details = {}
    for at in placing(code):
        try:
            details[at] = details_of(PLACEMENT.validate_json(values[at] or b""))
        except ValidationError as error:
            problems[at] = cause_of(error)
    return details


def decode(
    values: Sequence[bytes | None], timezone: str | None, repeated: RepeatedHour = "reject"
) -> Checked:
    """Check each message alone. Times without an offset are in `timezone`, or rejected if that is None."""
    problems: Problems = {}
    messages = _validate(values, problems)
    used = set().union(*messages)

    def column(name: str) -> list[Any]:
        return list(map(dict.get, messages, repeat(name)))

    zone = None if timezone is None else time_zone(timezone)
    time = read_times(
        pa.array(map(itemgetter("time"), messages), pa.string(), size=len(messages)), zone, repeated
    )
    until = None
    if "until" in used:
        until = read_times(pa.array([text or None for text in column("until")], pa.string()), zone, repeated)
    code = Labels.of(column("code"))
    number, text = _values(column("value"))
    raw = RawEvents(
        stay=_labels(column("stay_id")),
        time=time.ms,
        code=code,
        number=number,
        text=text,
        unit=_labels(column("unit")) if "unit" in used else None,
        until=lapse_times(until),
        id=hash_ids(map(id_text, column("id"))) if "id" in used else None,
        version=np.array([given or 0 for given in column("version")], np.int64)
        if "version" in used
        else None,
        retract=np.array(column("retract"), bool) if "retract" in used else None,
        details=_details(values, code, problems),
    )
    return check_readable(raw, time_problems(time, until) | problems)


def encode(events: Events) -> list[bytes]:
    """Messages that `decode` to the same events. An id is replaced by its hash, as only that is kept."""
    charted = as_charted(events)
    required = (charted.pop(name).values for name in ("stay_id", "time", "code"))
    messages = [
        {"stay_id": stay_id, "time": time, "code": code}
        for stay_id, time, code in zip(*required, strict=True)
    ]
    for name, (positions, given) in charted.items():
        for at, value in zip(positions.tolist(), given, strict=True):
            messages[at][name] = value
    return dump_each(messages)
