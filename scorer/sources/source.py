"""What every reader of a source returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scorer.sources.origins import LeftOut, Origins
from scorer.sources.spool import EventSpool
from windows.events import Events
from windows.log import code_mask


class SourceReject(NamedTuple):
    """A part of the input that was left out, and why."""

    where: str  # such as "line 17" or "labevents"
    reason: str
    detail: str
    stay_id: str | None = None


def rejects_table(rejects: Sequence[SourceReject]) -> pa.Table:
    schema = pa.schema(dict.fromkeys(SourceReject._fields, pa.string()))
    return pa.table({name: [getattr(one, name) for one in rejects] for name in schema.names}, schema=schema)


@dataclass(frozen=True)
class Source:
    """A source that was read. `parts` gives its events in bounded memory, and `events` all at once."""

    name: str  # for model files and reports, so never a path
    stored: Events | EventSpool
    rejects: list[SourceReject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know about this reading
    # The source's own ids, by column and then by stay, such as `own_ids["hadm_id"]["30057454"]`.
    own_ids: Mapping[str, Mapping[str, int | str]] = field(default_factory=dict)
    origins: Origins = field(default_factory=Origins)  # empty unless `ReadOptions.origins` asks for them
    code_counts: Mapping[str, int] = field(default_factory=dict)  # the events of each code, once validated
    timezone: str | None = None  # of the charted times, if a map may have named it

    @property
    def stay_ids(self) -> Sequence[str]:
        """In the order of the rows. A stay whose events were all rejected may be among them."""
        return self.stored.stay_ids

    def parts(self) -> Iterator[Events]:
        """The events in one or more parts. Each part holds whole stays, and has its own `stay_ids`."""
        return iter([self.stored]) if isinstance(self.stored, Events) else self.stored.parts()

    @cached_property
    def events(self) -> Events:
        """All events in memory, which a full-size database does not fit in."""
        return Events.concat(list(self.parts()))

    def only(self, *codes: str) -> Events:
        """All events of some rare codes, such as `age` and `discharge`. It reads every part."""
        wanted = code_mask(codes)
        return Events.concat([part.take(np.flatnonzero(wanted[part.code])) for part in self.parts()])

    def left_out(self) -> list[LeftOut]:
        """With `ReadOptions.origins`, the readings that gave no event, each with the reason."""
        return self.origins.left_out(self.events)
