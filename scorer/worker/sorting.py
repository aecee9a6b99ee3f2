"""Telling a fetch's control records from its messages, and dropping messages that were rerouted twice."""

from collections.abc import Iterator
from typing import NamedTuple

from scorer.worker.control import Control, Marks, UnreadableControl
from scorer.worker.fetching import Fetched, Record
from scorer.worker.shard import Shard


class Run(NamedTuple):
    """Messages in a row, and the control record after them, if any."""

    shard: Shard
    messages: list[Record]
    position: int  # the offset after the messages, which is the control record's
    control: Control | None = None
    time: int = 0


def runs(shard: Shard, fetched: Fetched, marks: Marks) -> Iterator[Run]:
    """Ends early, and says so in the shard, at a later owner's claim or at a record that it cannot read."""
    records = fetched.records
    messages: list[Record] = []
    start = 0
    for at in [at for at, record in enumerate(records) if record.headers]:
        record = records[at]
        if origin := marks.origin(record.headers):
            # Whoever reroutes does so in order, but starts again from its last checkpoint after a crash.
            if origin.offset > shard.rerouted.get(origin.partition, -1):
                shard.rerouted[origin.partition] = origin.offset
            else:
                messages += records[start:at]
                start = at + 1
            continue
        try:
            control = marks.control(record.headers, record.value, shard.partition)
        except UnreadableControl as error:
            control, shard.trouble = None, f"{error} (offset {record.offset})"
        if control and control.control == "claim" and record.offset > shard.epoch:
            shard.ousted = True
        if shard.ousted or shard.trouble:
            yield Run(shard, messages + records[start:at], record.offset)
            return
        if control:
            yield Run(shard, messages + records[start:at], record.offset, control, record.timestamp)
            if shard.trouble:  # the control record could not be applied
                return
            messages, start = [], at + 1
    yield Run(shard, messages + records[start:] if start else records, fetched.position)
