"""Events as JSON objects: a Kafka message or a line of a file each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorer.events.charted import as_charted
from scorer.events.fields import Problems, check_readable, lapse_times, placing, time_problems
from scorer.events.objects import as_columns
from scorer.events.schema import OPTIONAL, PLACEMENT, REQUIRED, placements, validated
from scorer.io.json import dump_each
from scorer.io.options import RepeatedHour, time_zone
from scorer.io.times import Times, read_times
from windows.arrays import Array, Floats
from windows.events import Events
from windows.intake import Checked, Labels, RawEvents, hash_ids


def _distinct(texts: list[str | None]) -> tuple[Array, pa.Array]:
    encoded = pa.array(texts, pa.string()).dictionary_encode("encode")
    return encoded.indices.to_numpy(), encoded.dictionary


def _labels(texts: list[str | None]) -> Labels:
    """Texts that differ only in outer spaces are one."""
    indices, distinct = _distinct(texts)
    spelt = distinct.fill_null("").to_pylist()
    if (names := list(map(str.strip, spelt))) == spelt and not distinct.null_count:
        return Labels(indices, names)
    joined = Labels.of(names)
    return Labels(joined.indices[indices], joined.names)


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


def decode(
    values: Sequence[bytes | None], timezone: str | None, repeated: RepeatedHour = "reject"
) -> Checked:
    """Check each message alone. Times without an offset are in `timezone`, or rejected if that is None."""
    problems: Problems = {}
    given, zone = as_columns(values, problems), None if timezone is None else time_zone(timezone)
    fields = {name: validated(name, given[name], problems) for name in REQUIRED | OPTIONAL if name in given}

    def times(name: str) -> Times:
        indices, distinct = _distinct(fields[name])
        return read_times(pc.if_else(pc.equal(distinct, ""), None, distinct), zone, repeated).take(indices)

    time, until = times("time"), times("until") if "until" in fields else None
    code = _labels(fields["code"])
    number, text = _values(fields.get("value") or [None] * len(values))
    placed = placing(code)
    said = {name: [given[name][at] for at in placed] for name in PLACEMENT if name in given}
    raw = RawEvents(
        stay=_labels(fields["stay_id"]),
        time=time.ms,
        code=code,
        number=number,
        text=text,
        unit=_labels(fields["unit"]) if "unit" in fields else None,
        until=lapse_times(until),
        id=hash_ids(name.strip() if name else "" for name in fields["id"]) if "id" in fields else None,
        version=np.array([one or 0 for one in fields["version"]], np.int64) if "version" in fields else None,
        retract=np.array(fields["retract"], bool) if "retract" in fields else None,
        details=placements(placed, said, problems),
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
