"""Control records, which workers write into their own input so that rows depend only on that log."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from scorer.kafka.aiokafka_private import Headers

FORMAT = 1
CONTROL_HEADER = "msofa-control"
ORIGIN_HEADER = "msofa-origin"


class Control(BaseModel, frozen=True):
    """A `claim` marks where a new owner took the partition over, and stops every earlier owner there.

    Like `clock` and `model`, it also tells the time, by its Kafka timestamp.
    A partition starts with the model that its first claim names, and only a `model` record changes that.
    An `erase` makes the owner forget `stays`, and tell the readers of the risk topic to do so.
    Only version 0.1.0 wrote `rerouted`, which is passed over.
    """

    format: Literal[1] = 1
    control: Literal["claim", "clock", "model", "erase", "rerouted"]
    model: str | None = Field(default=None, pattern="[0-9a-f]{10}$")  # a version
    stays: tuple[str, ...] | None = None

    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


class UnreadableControl(Exception):
    """A control record is damaged, or of a newer format."""


class MessageOrigin(NamedTuple):
    """Where a message stood before it was sent on to its stay's partition."""

    partition: int
    offset: int
    arrived: int  # the broker stamps the copy with a time of its own


@dataclass(frozen=True)
class ControlHeaders:
    """The headers that tell the workers' records from a sender's.

    They name the cluster and topic, so a record that is mirrored to another cluster does not act there.
    """

    scope: bytes

    @classmethod
    def of(cls, cluster_id: str, topic: str) -> "ControlHeaders":
        return cls(f"{cluster_id}/{topic}".encode())

    def for_control(self, partition: int) -> Headers:
        return [(CONTROL_HEADER, b"%b %d" % (self.scope, partition))]

    def for_origin(self, origin: MessageOrigin) -> Headers:
        return [(ORIGIN_HEADER, b"%b %d %d %d" % (self.scope, *origin))]

    def control(self, headers: Headers, value: bytes | None, partition: int) -> Control | None:
        if self.for_control(partition)[0] not in headers:
            return None
        try:
            return Control.model_validate_json(value or b"")
        except ValidationError:
            raise UnreadableControl(
                f"a control record is not of format {FORMAT}: upgrade this worker"
            ) from None

    def origin(self, headers: Headers) -> MessageOrigin | None:
        for name, value in headers:
            if name == ORIGIN_HEADER and (match := self._origin.fullmatch(value or b"")):
                return MessageOrigin(*map(int, match.groups()))
        return None

    @cached_property
    def _origin(self) -> re.Pattern[bytes]:
        return re.compile(re.escape(self.scope) + rb" ([0-9]{1,18})" * len(MessageOrigin._fields))
