"""Recognises a message that was taken before, under the present code map or under another."""

from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from scorer.interop.messages import Findings, Message, Results
from scorer.interop.store import GatewayState
from scorer.vocabulary.codes import CodeMap

_CODED = (b"OBX", b"RXA", b'"code"')  # each could add one to a message's unmapped codes


class Sending(NamedTuple):
    """What identifies a message, and the way in which it was read."""

    name: str
    reading: str = ""
    content: bytes = b""
    former_maps: tuple[int, ...] = ()

    @classmethod
    def of(cls, content: bytes, codes: CodeMap, findings: Findings) -> "Sending":
        # What could not be mapped the first time is not a mere resend once it can.
        reading = f"{codes.fingerprint} {len(findings.unmapped)}"
        # Once its sender is named as live, a training message is a new one: it is about another patient.
        is_test = findings.unmapped and any(one.kind == "sender" for one in findings.unmapped)
        return cls(
            blake2b(content, salt=b"test" if is_test else b"").hexdigest(),
            reading,
            content,
            codes.former_fingerprints,
        )

    def former_names(self) -> Iterator[str]:
        """The names that 0.1.0 may have stored. They held its map and how many codes that lacked."""
        name = blake2b(self.content).hexdigest()
        for count in range(1 + sum(map(self.content.count, _CODED))):
            yield from (f"{name} {fingerprint} {count}" for fingerprint in self.former_maps)


def _can_count_twice(message: Message) -> bool:
    return not isinstance(message, Results) or any(reading.code == "urine" for reading in message.readings)


class Resends:
    """A row of the table `messages` is the digest of a message's name, followed by how it was read."""

    def __init__(self, store: GatewayState) -> None:
        self._store = store
        self._digest = lru_cache(1)(store.digest)  # `seen` and `remember` ask for the same one
        self._former_until: int = store.fact("former names until") or 0

    def seen(self, sending: Sending, messages: list[Message], now: int) -> Literal["same", "other"] | None:
        """Whether the message was taken before, and if so whether with the same code map."""
        store, digest = self._store, self._digest(sending.name)
        if rows := store.column(
            "select digest from messages where digest between ? and ?", digest, digest + "~"
        ):
            return "same" if digest + sending.reading in rows else "other"
        if now <= self._former_until and any(map(_can_count_twice, messages)):
            query = "select 1 from messages where digest = ?"
            if any(store.one(query, store.digest(name)) for name in sending.former_names()):
                return "other"
        return None

    def remember(self, sending: Sending, expires: int | None) -> None:
        row = self._digest(sending.name) + sending.reading, expires
        self._store.execute("insert into messages values (?, ?)", row)
