"""The product's own events, posted as one JSON object, an array, or one a line."""

from math import isnan
from typing import Any

import numpy as np
import orjson

from scorer.events.charted import as_charted
from scorer.events.fields import MAX_MESSAGE_BYTES
from scorer.events.messages import decode
from scorer.events.schema import PLACEMENT, field_named
from scorer.gateway.sink import Outgoing
from scorer.interop.messages import Unreadable
from scorer.interop.publication import iso
from scorer.io.json import dump_each
from scorer.io.numbers import message_number
from scorer.vocabulary.words import BUILT_IN, Words
from windows.arrays import NEVER
from windows.catalogue import BY_NUMBER, Variable
from windows.events import Reject

# The broker's limit counts the key and the framing too, and a record that it refuses holds up all others.
_LARGEST = MAX_MESSAGE_BYTES - 2000


def _split(body: bytes) -> list[bytes]:
    try:
        whole = orjson.loads(body)
    except orjson.JSONDecodeError:
        return [line for line in body.splitlines() if line.strip()]
    return dump_each(whole) if isinstance(whole, list) else [body]


def _is_json(text: bytes) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _is_plain(fields: dict[str, Any], variable: Variable, words: Words) -> bool:
    """Whether a worker, which has no site's file, reads the event as it stands."""
    value, unit = fields.get("value"), fields.get("unit", "")
    if words.unit(unit) != BUILT_IN.unit(unit):
        return False
    is_known = (
        not isinstance(value, str) or value.lower() in variable.words or not isnan(message_number(value))
    )
    return is_known and fields["code"].strip().lower() == variable.name


def read_events(
    body: bytes, timezone: str | None, words: Words = BUILT_IN
) -> tuple[list[Outgoing], list[Outgoing], list[dict[str, Any]]]:
    """Three lists: the events that pass the worker's checks, without unknown fields; a `refused` event for
    each rejected reading of an organ, so that the rows name it; and the causes of the rejects.
    """
    texts = _split(body)
    events, rejects, positions = decode(texts, timezone, refusals=True, words=words)
    if not len(events) and body.strip() != b"[]" and not any(map(_is_json, texts)):
        raise Unreadable("the body is not a JSON object, an array of them, or one a line")
    outgoing, refusals, rejected = [], [], {one.position for one in rejects}
    columns = (
        column.tolist()
        for column in (positions, events.stay, events.code, events.time, events.column("until"))
    )
    for row, (at, stay, number, time, until) in enumerate(zip(*columns, strict=True)):
        variable, stay_id = BY_NUMBER[number], events.stay_ids[stay]
        if at in rejected:
            code = BY_NUMBER[int(events.value[row])].name
            (message,) = dump_each(
                [{"stay_id": stay_id, "time": iso(time), "code": "refused", "value": code}]
            )
            refusals.append(Outgoing(stay_id, message, "refused"))
            continue
        unused = () if variable.name in ("admit", "transfer") else PLACEMENT
        fields = {
            name: value
            for key, value in orjson.loads(texts[at]).items()
            if value is not None and (name := field_named(key)) and name not in unused
        }
        fields |= {"stay_id": stay_id, "time": iso(time), "until": None if until == NEVER else iso(until)}
        if not _is_plain(fields, variable, words):  # everyday words may be free text, or stand for two events
            checked = as_charted(events.take(np.array([row])))
            fields |= {name: next(iter(checked[name].values), None) for name in ("code", "value", "unit")}
        if variable.kind == "marker" and not variable.words:  # whose value is free text, and unused
            fields["value"] = fields["unit"] = None
        (message,) = dump_each([{name: value for name, value in fields.items() if value is not None}])
        if len(message) > _LARGEST:
            rejects.append(Reject(at, "too_large", "with its key, the event is over the limit of 1 MB"))
        else:
            outgoing.append(Outgoing(stay_id, message, variable.name))
    causes = [{"index": one.position, "reason": one.reason, "detail": one.detail} for one in rejects]
    return outgoing, refusals, causes
