"""A replay must not add its events to other stays of the same ids, least of all to real patients'."""

from datetime import datetime

import orjson

from scorer.errors import UnusableInput
from scorer.kafka.reader import TopicReader
from scorer.kafka.settings import Kafka
from windows.arrays import HOUR, SECOND, hour_ending
from windows.catalogue import NUMBER
from windows.events import Events


def refuse_clashes(kafka: Kafka, events: Events) -> None:
    """The same test stay at the same times is no clash: its repeated events count once."""
    admits = events.take(events.code == NUMBER["admit"])
    keys = [events.stay_ids[stay].encode() for stay in admits.stay.tolist()]
    planned = set(zip(keys, hour_ending(admits.time).tolist(), strict=True))
    unchecked = set(keys)
    with TopicReader(kafka, kafka.risk) as reader:
        for messages in reader.catch_up():
            for message in messages:
                if (key := message.key) is None or key not in unchecked:
                    continue
                row = orjson.loads(message.value or b"")
                if row.get("withdrawn"):
                    continue
                end = round(datetime.fromisoformat(row["window_end"]).timestamp() * SECOND)
                if not row["test"] or (key, end - row["hour"] * HOUR) not in planned:
                    raise UnusableInput(
                        f"{kafka.risk} already has a stay {row['stay_id']!r}, which this would change: "
                        "give it ids of its own with --stay-prefix"
                    )
                unchecked.remove(key)
