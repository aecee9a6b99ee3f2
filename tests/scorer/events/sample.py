"""A small synthetic events file, and ways to compare what is read from it."""

import csv
import io
import json
from pathlib import Path

from scorer.events.messages import encode
from scorer.io.options import ReadOptions
from scorer.sources import events_file

CLEAN = Path(__file__).with_name("synthetic_events.csv")
HEADER = "stay_id,time,code,value,unit\n"


def clean_rows():
    return list(csv.reader(io.StringIO(CLEAN.read_text("utf-8"))))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_dicts(events):
    return [json.loads(message) for message in encode(events)]


def accepted(source):
    """Without the `refused` events, which only stand for rejects."""
    return [event for event in as_dicts(source.events) if event["code"] != "refused"]


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return events_file.read(path, ReadOptions(**options))


def assert_clean(source):
    assert source.rejects == []
    assert as_dicts(source.events) == as_dicts(read(CLEAN).events)
