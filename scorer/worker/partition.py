"""An input partition that this worker owns. Its stays are in the census."""

from dataclasses import dataclass, field

from scorer.worker.changelog import Segment


@dataclass
class Shard:
    partition: int
    epoch: int  # the offset of this worker's claim
    position: int  # the next offset to apply
    model: str
    rerouted: dict[int, int] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    obsolete_keys: set[bytes] = field(default_factory=set)  # still on the changelog, but in no use
    saved: int | None = None  # the position of this owner's last manifest
    committed: int | None = None  # the last offset committed under this epoch
    end: int = 0  # the partition's end offset, when last seen
    clock: int = 0  # the last time that a control record told
    clock_offset: int = -1  # where that record is
    confirmed: bool = False  # its `rerouted` has been applied
    awaited: int = 0  # the offset of the last control record that this worker wrote
    ousted: bool = False  # a later claim was met
    trouble: str | None = None  # why it cannot go on

    @property
    def revision(self) -> int:
        """Rows are a function of the log up to here, so equal revisions mean equal rows."""
        return self.position - 1
