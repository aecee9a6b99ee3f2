"""One JSON object a line on stderr. Nothing here may hold a stay's id or a clinical value."""

import json
import logging
import sys
import time
import traceback
from datetime import UTC, datetime

_BUILT_IN = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}
_REPEAT_SECONDS = 10


def log_fields(record: logging.LogRecord) -> dict[str, object]:
    fields: dict[str, object] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
    }
    fields |= {name: value for name, value in record.__dict__.items() if name not in _BUILT_IN}
    if record.exc_info and (error := record.exc_info[1]):
        # An exception's text may quote the value that caused it, so only its type and place are logged.
        fields["error"] = type(error).__name__
        places = traceback.extract_tb(error.__traceback__)
        fields["trace"] = " > ".join(f"{place.filename}:{place.lineno}" for place in places)
    return fields


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(log_fields(record), default=str)


class _RateLimit(logging.Filter):
    """The Kafka client reports every retry, ten times a second, for as long as a broker is away."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), time.monotonic()
        if not record.name.startswith("scorer"):
            if now - self._last.get(place, -_REPEAT_SECONDS) < _REPEAT_SECONDS:
                return False
            self._last[place] = now
        return True


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonLines())
    handler.addFilter(_RateLimit())
    # The libraries stay at warnings whatever the level: below that, they log the contents of records.
    logging.basicConfig(
        level=max(logging.WARNING, logging.getLevelName(level.upper())), handlers=[handler], force=True
    )
    logging.getLogger("scorer").setLevel(level.upper())
    # Faust logs under the module name of our subclasses.
    logging.getLogger("scorer.worker.faust_driver").setLevel(logging.WARNING)
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # a large batch makes its timers late
    logging.captureWarnings(True)
