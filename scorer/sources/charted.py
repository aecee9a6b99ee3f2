"""The origins of the readings in HL7 and FHIR files, whose events come long after their messages are read."""

import re
from collections.abc import Callable

from scorer.interop.messages import Reading, Status, Subject
from scorer.io.options import ReadOptions
from scorer.sources.origins import Origins, ReadingOrigin
from windows.arrays import NEVER

_FILE_AND_PLACE = re.compile(r"(.*?)(?: (\w+ [0-9]+))?", re.DOTALL)
_EXPLAINED = {
    "not_blood": "its specimen is not blood",
    "not_arterial": "its specimen is venous or capillary",
    "no_specimen": "it names no arterial specimen",
    "not_systemic": "it is not systemic",
    "flagged_invalid": "its device flagged it as invalid",
    "bad_value": "its value cannot be read",
    "bolus": "it is a bolus, and no rate",
}


def origin_at(where: str, item: str = "", value: str = "", unit: str = "", label: str = "") -> ReadingOrigin:
    """`where` is as in a reject: a file's name, and perhaps "message 17" or "line 17"."""
    parts = _FILE_AND_PLACE.fullmatch(where)
    assert parts
    return ReadingOrigin(parts[1], parts[2] or "", item, value, unit, label)


def as_read(where: str, reading: Reading) -> ReadingOrigin:
    """For a reading that was put together from several items, such as a pump's."""
    value = f"{reading.value:g}" if isinstance(reading.value, float) else reading.value or ""
    return origin_at(where, reading.code, value, reading.unit)


class ChartedReadings:
    """Collects readings with their origins. Once the stays are known, it finds an event's origin."""

    def __init__(self) -> None:
        self.origins = Origins()
        self._readings: list[tuple[Subject, Reading, ReadingOrigin, str]] = []
        self._found: dict[tuple[object, ...], ReadingOrigin] = {}

    def add(self, subject: Subject, reading: Reading, origin: ReadingOrigin, left_out: str = "") -> None:
        if reading.time is not None:
            why = (
                "it was withdrawn"
                if reading.status is Status.WITHDRAWN
                else _EXPLAINED.get(left_out, left_out)
            )
            self._readings.append((subject, reading, origin, why))

    def assign(self, stays_of: Callable[[Subject, Reading], list[str]], options: ReadOptions) -> None:
        wanted = options.charted_stays
        for subject, reading, origin, why in self._readings:
            for stay_id in stays_of(subject, reading):
                if wanted is not None and stay_id not in wanted:
                    continue
                key = stay_id, reading.code, reading.time
                if why:
                    origin = origin._replace(stay_id=stay_id, time=reading.time or NEVER, code=reading.code)
                    self.origins.leave_out(self.origins.add([origin]), why)
                else:
                    self._found[key] = self._found[*key, reading.value] = origin

    def origin(self, stay_id: str, code: str, time: int, value: object, where: str) -> ReadingOrigin:
        """The last report with this value, else the last at this time, else only `where`."""
        key = stay_id, code, time
        return self._found.get((*key, value)) or self._found.get(key) or origin_at(where, code)
