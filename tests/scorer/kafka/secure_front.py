"""What the embedded broker lacks of a secured cluster, as a relay in front of it."""

import asyncio
import ctypes
import ssl
import struct
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress

USERNAME, PASSWORD = "scorer", "open sesame"
HANDSHAKE, API_VERSIONS, AUTHENTICATE = 17, 18, 36


async def _read(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _write(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)


def _with_sasl(answer, version):
    """An ApiVersions answer that also offers the two SASL requests."""
    head, rest = answer[:6], answer[6:]
    offers = [struct.pack(">3h", HANDSHAKE, 0, 1), struct.pack(">3h", AUTHENTICATE, 0, 0)]
    if head[4:] != bytes(2):  # an error: the client asks again in an older version
        return answer
    if version >= 3:
        return head + bytes([rest[0] + 2]) + b"\0".join([*offers, rest[1:]])
    return head + (int.from_bytes(rest[:4]) + 2).to_bytes(4) + b"".join([*offers, rest[4:]])


async def _sign_in(reader, writer, back_reader, back_writer):
    """Raises EOFError unless the client signs in before it asks for anything else."""
    while True:
        request = await _read(reader)
        (kind, version), correlation = struct.unpack_from(">2h", request), request[4:8]
        if kind == API_VERSIONS:
            _write(back_writer, request)
            _write(writer, _with_sasl(await _read(back_reader), version))
        elif kind == HANDSHAKE:
            _write(writer, correlation + struct.pack(">hih5s", 0, 1, 5, b"PLAIN"))
        elif kind == AUTHENTICATE and request.endswith(f"\0{USERNAME}\0{PASSWORD}".encode()):
            return _write(writer, correlation + struct.pack(">hhi", 0, -1, 0))
        elif kind != AUTHENTICATE:
            raise EOFError  # Kafka drops it without a word
        else:
            _write(writer, correlation + struct.pack(">hh14si", 58, 14, b"wrong password", 0))
            raise EOFError


@contextmanager
def secure_front(broker, certificate, key):
    """The embedded broker, advertised at a front that insists on mutual TLS and a SASL/PLAIN sign-in."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        back_reader, back_writer = await asyncio.open_connection(*broker.address.split(":"))
        with suppress(OSError, EOFError):
            await _sign_in(reader, writer, back_reader, back_writer)
            await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))
        writer.close()
        back_writer.close()

    async def serve():
        async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
            port.set_result(server.sockets[0].getsockname()[1])
            await asyncio.to_thread(ended.wait)

    port, ended = Future(), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    advertise = broker._library.rd_kafka_mock_broker_set_host_port
    advertise.argtypes = [ctypes.c_void_p, ctypes.c_int32, ctypes.c_char_p, ctypes.c_int]
    advertise(broker._cluster, 1, b"127.0.0.1", port.result())
    try:
        yield f"127.0.0.1:{port.result()}"
    finally:
        ended.set()
        thread.join()
