"""Telling a fetch's control records from its messages, and dropping messages that were rerouted twice."""

from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scorer.worker.control import Control, Marks, UnreadableControl
from scorer.worker.fetching import Fetched, Record
from scorer.worker.shard import Shard
from windows.arrays import Ints

_REPEAT = -1


class Run(NamedTuple):
    """Messages in a row, and the control record after them, if any."""

    shard: Shard
    messages: list[Record]
    routes: Ints  # the partition that each message first came to
    timestamps: Ints  # and when
    position: int  # the offset after the messages, which is the control record's
    control: Control | None = None
    time: int = 0


def runs(shard: Shard, fetched: Fetched, marks: Marks) -> Iterator[Run]:
    """Ends early, and says so in the shard, at a later owner's claim or at a record that it cannot read."""
    records, start = fetched.records, 0
    routes = np.full(len(records), shard.partition)
    timestamps = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))

    def messages_before(stop: int) -> tuple[list[Record], Ints, Ints]:
        kept = routes[start:stop] != _REPEAT
        messages = records[start:stop] if kept.all() else list(compress(records[start:stop], kept))
        return messages, routes[start:stop][kept], timestamps[start:stop][kept]

    for at in [at for at, record in enumerate(records) if record.headers]:
        record = records[at]
        if origin := marks.origin(record.headers):
            # Whoever reroutes does so in order, but starts again from its last checkpoint after a crash.
            if origin.offset > shard.rerouted.get(origin.partition, -1):
                shard.rerouted[origin.partition] = origin.offset
                routes[at], timestamps[at] = origin.partition, origin.arrived
            else:
                routes[at] = _REPEAT
            continue
        try:
            control = marks.control(record.headers, record.value, shard.partition)
        except UnreadableControl as error:
            control, shard.trouble = None, f"{error} (offset {record.offset})"
        if control and control.control == "claim" and record.offset > shard.epoch:
            shard.ousted = True
        if shard.ousted or shard.trouble:
            yield Run(shard, *messages_before(at), record.offset)
            return
        if control:
            yield Run(shard, *messages_before(at), record.offset, control, record.timestamp)
            if shard.trouble:  # the control record could not be applied
                return
            start = at + 1
    yield Run(shard, *messages_before(len(records)), fetched.position)
