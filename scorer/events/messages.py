"""Events as JSON objects: a Kafka message or a line of a file each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from scorer.events.charted import as_charted
from scorer.events.fields import Problems, check_readable, lapse_times, placing, time_problems
from scorer.events.objects import Cells, Objects
from scorer.events.schema import PLACEMENT, details_of
from scorer.events.times import RepeatedHour, Times, read_times
from scorer.rows.json import dump_each
from scorer.zones import time_zone
from windows.arrays import Array, Floats
from windows.events import Details, Events
from windows.intake import Checked, Labels, RawEvents, hash_ids


def _labels(cells: Cells) -> Labels:
    """Spellings of one text, such as 17 and "17", are joined."""
    joined = Labels.of([text or "" for text in cells.distinct])
    return Labels(joined.indices[cells.indices], joined.names)


def _whole_numbers(cells: Cells, kind: type) -> Array:
    return np.array([number or 0 for number in cells.distinct], kind)[cells.indices]


def _values(cells: Cells) -> tuple[Floats, Labels | None]:
    numbers = np.array([None if type(value) is str else value for value in cells.distinct], float)
    words = [value if type(value) is str else "" for value in cells.distinct]
    return numbers[cells.indices], _labels(cells._replace(distinct=words)) if any(words) else None


def _details(columns: dict[str, Cells], code: Labels, problems: Problems) -> dict[int, Details]:
    given, details = {name: columns[name] for name in PLACEMENT if name in columns}, {}
    for at in placing(code):
        details[at] = details_of({name: cells.at(at) for name, cells in given.items()})
        for cells in given.values():
            if at in cells.problems:
                problems.setdefault(at, cells.problems[at])
    return details


def decode(
    values: Sequence[bytes | None], timezone: str | None, repeated: RepeatedHour = "reject"
) -> Checked:
    """Check each message alone. Times without an offset are in `timezone`, or rejected if that is None."""
    objects, zone = Objects(values), None if timezone is None else time_zone(timezone)
    columns = objects.columns
    problems: Problems = {}
    for name in reversed(columns):  # the first field's problem holds
        if name not in PLACEMENT:
            problems |= columns[name].problems

    def times(cells: Cells) -> Times:
        texts = pa.array([text or None for text in cells.distinct], pa.string())
        return read_times(texts, zone, repeated).take(cells.indices)

    time, until = times(columns["time"]), times(columns["until"]) if "until" in columns else None
    code = _labels(columns["code"])
    number, text = _values(columns["value"]) if "value" in columns else (np.full(len(values), np.nan), None)
    raw = RawEvents(
        stay=_labels(columns["stay_id"]),
        time=time.ms,
        code=code,
        number=number,
        text=text,
        unit=_labels(columns["unit"]) if "unit" in columns else None,
        until=lapse_times(until),
        id=hash_ids(columns["id"].distinct)[columns["id"].indices] if "id" in columns else None,
        version=_whole_numbers(columns["version"], np.int64) if "version" in columns else None,
        retract=_whole_numbers(columns["retract"], bool) if "retract" in columns else None,
        details=_details(columns, code, problems),
    )
    return check_readable(raw, time_problems(time, until) | problems | objects.problems)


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
