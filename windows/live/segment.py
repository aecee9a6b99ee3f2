"""The bytes of one segment of a partition's saved state.

A segment is the magic word, the format version (2 bytes), a CRC-32 of the rest (4), and then its parts,
each after its length (8): a JSON header, and the arrays and packed logs in the order of the class's fields.
"""

import json
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from windows.arrays import Array, Ints
from windows.live.state_table import STATE
from windows.log import Log

FORMAT_VERSION = 1
_MAGIC = b"msofa-state"
_PREFIX = struct.Struct(f"<{len(_MAGIC)}sHI")
_LENGTH = struct.Struct("<Q")


class SnapshotError(ValueError):
    """Saved state that cannot be restored whole."""


@dataclass(frozen=True)
class SnapshotSegment:
    """The first `header["whole"]` stays are whole. Of the others, the log has only the new events."""

    header: dict[str, Any]
    states: Array
    changed_from: Ints
    logs: Log
    memories: Log  # of the whole stays, as are the last rows
    last_rows: Log

    def to_bytes(self) -> bytes:
        parts = [json.dumps(self.header, separators=(",", ":")).encode(), self.states.tobytes()]
        parts.append(self.changed_from.astype("<i8").tobytes())
        for log in (self.logs, self.memories, self.last_rows):
            parts += [np.diff(log.offsets).astype("<u4").tobytes(), log.data.tobytes()]
        body = b"".join(piece for part in parts for piece in (_LENGTH.pack(len(part)), part))
        return _PREFIX.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> "SnapshotSegment":
        if len(data) <= _PREFIX.size or not data.startswith(_MAGIC):
            raise SnapshotError("the saved state is not a snapshot of msofa")
        _, version, checksum = _PREFIX.unpack_from(data)
        if version > FORMAT_VERSION:
            raise SnapshotError(f"the saved state has format {version}: it needs a newer msofa")
        body = memoryview(data)[_PREFIX.size :]
        if version < 1 or zlib.crc32(body) != checksum:
            raise SnapshotError("the saved state is damaged or cut short")
        parts = []
        while body:
            stop = _LENGTH.size + _LENGTH.unpack_from(body)[0]
            parts.append(body[_LENGTH.size : stop])
            body = body[stop:]
        logs = (
            Log(np.frombuffer(packed, np.uint8), np.cumsum([0, *np.frombuffer(sizes, "<u4").tolist()]))
            for sizes, packed in zip(parts[3::2], parts[4::2], strict=True)
        )
        states, changed_from = np.frombuffer(parts[1], STATE), np.frombuffer(parts[2], "<i8")
        return cls(json.loads(bytes(parts[0])), states, changed_from, *logs)
