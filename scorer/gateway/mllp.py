"""The MLLP listener: who may connect, the frames, and an answer to each."""

import asyncio
import ipaddress
import socket
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.events.fields import MAX_MESSAGE_BYTES
from scorer.gateway.context import GatewayContext
from scorer.gateway.dispatch import FAULT, Unavailable, log_fault
from scorer.interop.hl7.acknowledgement import BAD_CONTENT, BAD_STRUCTURE, FAILED, NOT_STORED, acknowledgement
from scorer.interop.hl7.mapping import read_message, resend_content
from scorer.interop.hl7.message import MAX_BYTES, read_header, read_segments
from scorer.interop.messages import Unreadable
from scorer.interop.router import explained
from scorer.runtime.http import LOOPBACK, cannot_listen, is_loopback
from scorer.store.store import now_ms

START, END = b"\x0b", b"\x1c"
MAX_CONNECTIONS = 1000
_FRAME_SECONDS = 120  # a sender may be silent for days between messages, but not within one

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _mutual_tls(cert: Path, key: Path, client_ca: Path) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UnusableInput(
            f"--mllp-cert, --mllp-key or --mllp-client-ca is unusable: {error.strerror}"
        ) from None
    context.verify_mode = ssl.CERT_REQUIRED
    return context


@dataclass(frozen=True)
class MllpListener:
    host: str = LOOPBACK
    port: int = 0
    allowed: tuple[_Network, ...] = ()
    tls: ssl.SSLContext | None = None

    def __post_init__(self) -> None:
        if not (is_loopback(self.host) or self.allowed or self.tls):
            raise UnusableInput(
                f"MLLP on {self.host!r} needs --mllp-allow, or --mllp-cert, --mllp-key and --mllp-client-ca"
            )
        if self.tls is None and any(network.prefixlen == 0 for network in self.allowed):
            raise UnusableInput("--mllp-allow must name the senders: a /0 network allows everyone")

    @classmethod
    def from_options(
        cls, host: str, port: int, allow: str, cert: Path | None, key: Path | None, client_ca: Path | None
    ) -> "MllpListener":
        try:
            allowed = tuple(ipaddress.ip_network(name) for name in allow.replace(",", " ").split())
        except ValueError as error:
            raise UnusableInput(f"--mllp-allow: {error}") from None
        if cert and key and client_ca:
            return cls(host, port, allowed, _mutual_tls(cert, key, client_ca))
        if cert or key or client_ca:
            raise UnusableInput("mutual TLS needs all of --mllp-cert, --mllp-key and --mllp-client-ca")
        return cls(host, port, allowed)

    def allows(self, peer: str) -> bool:
        address = ipaddress.ip_address(peer)
        address = getattr(address, "ipv4_mapped", None) or address
        return not self.allowed or any(address in network for network in self.allowed)


async def answer(context: GatewayContext, data: bytes) -> bytes | None:
    arrived, refusal = time.monotonic(), BAD_STRUCTURE
    try:
        segments = read_segments(data)
        header, refusal = segments[0], BAD_CONTENT
        findings = read_message(segments, context.codes, context.zone, now_ms(), context.identify)
        content = resend_content(data, header)
        left_out = ", ".join(map(explained, await context.accept("hl7", arrived, content, findings)))
    except Unreadable as problem:
        context.refuse("hl7", str(problem))
        return acknowledgement(read_header(data), refusal, str(problem))
    except Unavailable as failure:
        return acknowledgement(read_header(data), NOT_STORED, str(failure))
    except Exception as error:
        log_fault(error)
        return acknowledgement(read_header(data), FAILED, FAULT)
    return acknowledgement(header, text=left_out and f"left out: {left_out}", omissions=findings.omissions)


async def _frame(reader: asyncio.StreamReader) -> bytes | None:
    """The next message, or None if the data is not MLLP. An oversized message is cut, but stays oversized."""
    while (first := await reader.readexactly(1)) != START:
        # Nothing is skipped in search of a frame: a web page can put one in the body of its request.
        if first not in b"\r\n\0":
            return None
    kept = bytearray()
    async with asyncio.timeout(_FRAME_SECONDS):
        while True:
            try:
                rest = await reader.readuntil(END)
            except asyncio.LimitOverrunError as overrun:
                piece = await reader.readexactly(overrun.consumed)
                if len(kept) <= MAX_BYTES:
                    kept += piece
            else:
                if len(kept) > MAX_BYTES:
                    return bytes(kept)
                # A sender may give up a message and begin anew.
                return (bytes(kept) + rest[:-1]).rpartition(START)[2]


async def _serve_connection(
    context: GatewayContext, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    while (data := await _frame(reader)) is not None:
        if reply := await answer(context, data):
            writer.write(START + reply + END + b"\r")
            await writer.drain()
    context.metrics.refused_connections.inc()
    context.warn("framing", "a connection was closed, as it did not speak MLLP")


@asynccontextmanager
async def listening(context: GatewayContext, listener: MllpListener) -> AsyncIterator[int]:
    """Serve, and yield the port."""
    open_connections: set[asyncio.StreamWriter] = set()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("peername")
        try:
            if peer and listener.allows(peer[0]) and len(open_connections) < MAX_CONNECTIONS:
                open_connections.add(writer)
                with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
                    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                    await _serve_connection(context, reader, writer)
            elif peer:
                context.metrics.refused_connections.inc()
                why = "too many are open" if listener.allows(peer[0]) else "it is not in --mllp-allow"
                context.warn("sender", f"a connection from {peer[0]} was refused: {why}")
        finally:
            open_connections.discard(writer)
            writer.close()

    try:
        server = await asyncio.start_server(
            connected, listener.host, listener.port, limit=MAX_MESSAGE_BYTES, ssl=listener.tls
        )
    except OSError as error:
        raise cannot_listen(f"for MLLP on {listener.host}:{listener.port}", error) from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for writer in list(open_connections):
            writer.close()
