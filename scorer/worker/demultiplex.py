"""Telling a fetch's control records from its messages, and dropping messages that were rerouted twice."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from scorer.worker.control import Control, ControlHeaders, Origin, UnreadableControl
from scorer.worker.fetching import Fetched
from scorer.worker.partition import Shard
from windows.arrays import Ints

_REPEAT = -1


class Run(NamedTuple):
    """Messages in a row, and the control record after them, if any."""

    shard: Shard
    values: list[bytes | None]
    origins: Ints  # where each message first reached the broker: a row for each field of `Origin`
    position: int  # the offset after the messages, which is the control record's
    control: Control | None = None
    time: int = 0


def runs(shard: Shard, fetched: Fetched, marks: ControlHeaders) -> Iterator[Run]:
    """Ends early, and says so in the shard, at a later owner's claim or at a record that it cannot read."""
    values, start = fetched.values, 0
    origins = np.full((len(Origin._fields), len(values)), shard.partition)
    routes, offsets, timestamps = origins
    if values:
        offsets[:], timestamps[:] = np.concatenate(fetched.offsets), np.concatenate(fetched.timestamps)

    def messages_before(stop: int) -> tuple[list[bytes | None], Ints]:
        if (kept := routes[start:stop] != _REPEAT).all():
            return values[start:stop], origins[:, start:stop]
        return list(compress(values[start:stop], kept)), origins[:, start:stop][:, kept]

    for at, headers in fetched.headers.items():
        if origin := marks.origin(headers):
            # Whoever reroutes does so in order, but starts again from its last checkpoint after a crash.
            if origin.offset > shard.rerouted.get(origin.partition, -1):
                shard.rerouted[origin.partition] = origin.offset
                routes[at], offsets[at], timestamps[at] = origin
            else:
                routes[at] = _REPEAT
            continue
        offset = int(offsets[at])
        try:
            control = marks.control(headers, values[at], shard.partition)
        except UnreadableControl as error:
            control, shard.trouble = None, f"{error} (offset {offset})"
        if control and control.control == "claim" and offset > shard.epoch:
            shard.ousted = True
        if shard.ousted or shard.trouble:
            yield Run(shard, *messages_before(at), offset)
            return
        if control:
            yield Run(shard, *messages_before(at), offset, control, int(timestamps[at]))
            if shard.trouble:  # the control record could not be applied
                return
            start = at + 1
    yield Run(shard, *messages_before(len(values)), fetched.position)
