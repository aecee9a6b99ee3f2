"""A partition's checkpoints on the compacted changelog topic.

Each checkpoint adds a segment, in parts that fit a Kafka message, and then a manifest that lists the
segments which recovery needs. Every key holds its writer's epoch, so an old owner overwrites nothing.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

FORMAT = 2  # so that a worker of 0.1.0 halts, rather than discard snapshots that it cannot read
PART_BYTES = 800_000

_KEY = re.compile(rb"([0-9]{1,19})/(?:manifest|[0-9]{1,19}/[0-9]{1,9})")


class ChangelogSegment(NamedTuple):
    """Where the data of one save is on the changelog."""

    epoch: int
    number: int
    parts: int

    def part_keys(self) -> Iterator[bytes]:
        return (b"%d/%d/%d" % (self.epoch, self.number, part) for part in range(self.parts))


class SegmentRange(NamedTuple):
    """Segments in a row with one writer and one number of parts, so that a manifest stays short."""

    epoch: int
    first: int
    last: int
    parts: int


def stretches(segments: Iterable[ChangelogSegment]) -> list[SegmentRange]:
    found = []
    for (epoch, parts), group in groupby(segments, attrgetter("epoch", "parts")):
        alike = list(group)
        found.append(SegmentRange(epoch, alike[0].number, alike[-1].number, parts))
    return found


class Manifest(BaseModel, frozen=True):
    """The record that completes a checkpoint."""

    format: Literal[1, 2] = 2
    epoch: int  # the offset of its writer's claim
    position: int  # the first input offset that the segments do not cover
    partitions: int  # of the input topic, which decides where a stay lives
    topic_id: str | None = None  # of the input topic; 0.1.0 and brokers before Kafka 2.8 give none
    rules: str
    model: str  # the version in service at `position`
    older_models: list[str] = Field(default_factory=list)  # those whose hours can still be revised
    rerouted: dict[int, int] = Field(default_factory=dict)  # by origin: the last offset taken from there
    stretches: list[SegmentRange] = Field(default_factory=list)

    @property
    def key(self) -> bytes:
        return b"%d/manifest" % self.epoch

    def segments(self) -> Iterator[ChangelogSegment]:
        for epoch, first, last, parts in self.stretches:
            yield from (ChangelogSegment(epoch, number, parts) for number in range(first, last + 1))


class NewerFormat(Exception):
    """A later version of the worker wrote this checkpoint."""


class _Versioned(BaseModel):
    format: int


def split(data: bytes) -> list[bytes]:
    return [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]


def written_before(records: Mapping[bytes, bytes], epoch: int) -> set[bytes]:
    """The keys of earlier owners."""
    return {key for key in records if (match := _KEY.fullmatch(key)) and int(match[1]) < epoch}


def checkpoints(records: Mapping[bytes, bytes]) -> Iterator[tuple[Manifest, list[bytes] | None]]:
    """Each owner's last manifest, the latest owner's first, with its segments or None if any is missing."""
    manifests = []
    for key, value in records.items():
        if key.endswith(b"/manifest"):
            try:
                if (written := _Versioned.model_validate_json(value).format) > FORMAT:
                    raise NewerFormat(f"its checkpoint has format {written}, and this worker reads {FORMAT}")
                manifests.append(Manifest.model_validate_json(value))
            except ValidationError:
                continue  # as good as missing
    for manifest in sorted(manifests, key=lambda manifest: -manifest.epoch):
        try:
            segments = [b"".join(map(records.__getitem__, each.part_keys())) for each in manifest.segments()]
        except KeyError:
            segments = None
        yield manifest, segments
