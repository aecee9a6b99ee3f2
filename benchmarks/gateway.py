"""Observations a second through `msofa gateway`, each stored by the embedded broker. The feed is synthetic.

The peers do far less: python-hl7's MLLP server only parses and acknowledges, and fhir.resources only
validates, in this process or, for one row, behind the gateway's HTTP library.
Run as `python -m benchmarks.gateway [--seconds N] [--beds N] [--only TEXT] [--run]`.
With `--run` the feed goes to `msofa run`, which has no broker, and scores the events in the same process.
"""

import argparse
import asyncio
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen

import orjson

START = int(time.time()) - 86_400
VITALS = {"147842": 80, "150033": 120, "150034": 70, "150035": 85, "150456": 97, "151562": 16, "150364": 37}
LABS = {
    "2160-0": (1.1, "mg/dL"),
    "1975-2": (0.9, "mg/dL"),
    "777-3": (200, "10*3/uL"),
    "2951-2": (140, "mmol/L"),
}
LABS |= {"2823-3": (4.1, "mmol/L"), "2345-7": (110, "mg/dL"), "2524-7": (1.4, "mmol/L")}
MLLP_PEER = """
import asyncio, hl7.mllp
async def serve(reader, writer):
    try:
        while True:
            writer.writemessage((await reader.readmessage()).create_ack())
    except asyncio.IncompleteReadError:
        pass
async def main():
    server = await hl7.mllp.start_hl7_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())
"""
HTTP_PEER = """
import asyncio, uvloop
from aiohttp import web
from fhir.resources.R4B.observation import Observation
async def validate(request):
    Observation.model_validate_json(await request.read())
    return web.Response(body=b"{}")
async def main():
    runner = web.ServerRunner(web.Server(validate, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()
uvloop.run(main())
"""


def _hl7(kind: str, bed: int, second: int, *segments: str) -> bytes:
    stamp = time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(START + second))
    lines = [
        f"MSH|^~\\&|BENCH|HOSP|||{stamp}||{kind}|{bed}-{second}|P|2.6",
        f"PID|||{bed}^^^HOSP^MR||Synthetic^Patient||19600101|F",
        f"PV1||I|ICU^{bed}",
        *(segment.replace("NOW", stamp) for segment in segments),
    ]
    return b"\x0b" + "\r".join(lines).encode() + b"\r\x1c\r"


def monitor(bed: int, second: int) -> bytes:
    items = (f"OBX|1|NM|{code}^^MDC|1.1.1.1|{value}||||||R" for code, value in VITALS.items())
    return _hl7("ORU^R01", bed, second, f"OBR|1||{second}|182777000^monitoring of patient^SCT|||NOW", *items)


def lab(bed: int, second: int) -> bytes:
    items = (f"OBX|1|NM|{code}^^LN||{value}|{unit}|||||F" for code, (value, unit) in LABS.items())
    return _hl7("ORU^R01", bed, second, f"OBR|1||{bed}-{second}|P^Panel^L|||NOW", *items)


def _post(path: str, content: object) -> bytes:
    body = orjson.dumps(content)
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def _iso(second: float) -> str:
    return datetime.fromtimestamp(START + second, UTC).isoformat(timespec="milliseconds")


def observation(bed: int, second: float) -> dict[str, Any]:
    return {
        "resourceType": "Observation",
        "id": f"{bed}-{second}",
        "status": "final",
        "code": {
            "coding": [{"system": "http://loinc.org", "code": "8478-0", "display": "Mean blood pressure"}]
        },
        "subject": {"identifier": {"value": f"{bed}"}},
        "effectiveDateTime": _iso(second),
        "valueQuantity": {
            "value": 85,
            "unit": "mmHg",
            "system": "http://unitsofmeasure.org",
            "code": "mm[Hg]",
        },
    }


def single(bed: int, second: int) -> bytes:
    return _post("/fhir", observation(bed, second))


def bundle(bed: int, second: int) -> bytes:
    entries = [{"resource": observation(bed, second + part / 100)} for part in range(100)]
    return _post("/fhir", {"resourceType": "Bundle", "type": "batch", "entry": entries})


def events(bed: int, second: int) -> bytes:
    one = {"stay_id": f"{bed}", "code": "map", "value": 85}
    return _post("/events", [one | {"time": _iso(second + part / 100)} for part in range(100)])


class Load(NamedTuple):
    name: str
    build: Callable[[int, int], bytes]
    observations: int  # in each message
    senders: int  # each waits for its acknowledgement
    peer_server: str = ""

    @property
    def is_mllp(self) -> bool:
        return self.build in (monitor, lab)


LOADS = (
    Load("MLLP, monitors", monitor, len(VITALS), 16, MLLP_PEER),
    Load("MLLP, monitors", monitor, len(VITALS), 1, MLLP_PEER),
    Load("MLLP, final labs", lab, len(LABS), 16, MLLP_PEER),
    Load("MLLP, final labs", lab, len(LABS), 1, MLLP_PEER),
    Load("FHIR, Bundles", bundle, 100, 4),
    Load("FHIR, Bundles", bundle, 100, 1),
    Load("FHIR, singly", single, 1, 64),
    Load("FHIR, singly, the peer over HTTP too", single, 1, 64, HTTP_PEER),
    Load("events", events, 100, 4),
)


async def _send(port: int, messages: Iterator[bytes], until: float) -> int:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    sent = 0
    while time.perf_counter() < until and (message := next(messages, None)):
        writer.write(message)
        if message.startswith(b"\x0b"):
            assert b"MSA|AA" in await reader.readuntil(b"\x1c\r")
        else:
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
        sent += 1
    writer.close()
    return sent


async def _drive(port: int, messages: list[bytes], senders: int, seconds: float) -> tuple[int, float]:
    began, queue = time.perf_counter(), iter(messages)
    sent = await asyncio.gather(*(_send(port, queue, began + seconds) for _ in range(senders)))
    return sum(sent), time.perf_counter() - began


@contextmanager
def _process(*arguments: str) -> Iterator[str]:
    """Yields its first line."""
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def _counters(port: int) -> tuple[float, float]:
    """Events that were stored, and the gateway's CPU seconds."""
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        text = response.read().decode()
    names = r"msofa_gateway_events_total\S*", "process_cpu_seconds_total"
    taken, cpu = (sum(map(float, re.findall(rf"^{name} (\S+)", text, re.MULTILINE))) for name in names)
    return taken, cpu


def _validation_rate(seconds: float) -> float:
    from fhir.resources.R4B.observation import Observation

    text, count = orjson.dumps(observation(0, 0)), 0
    Observation.model_validate_json(text)
    began = time.perf_counter()
    while time.perf_counter() < began + seconds:
        Observation.model_validate_json(text)
        count += 1
    return count / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--beds", type=int, default=200)
    parser.add_argument("--only", default="")
    parser.add_argument("--run", action="store_true")
    options = parser.parse_args()
    seconds_used = itertools.count(1)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if options.run:
            command = ["run", "--data", folder, "--gateway-port", "0", "--ward-port", "0"]
        else:
            broker = stack.enter_context(_process("-m", "scorer", "broker"))
            command = ["gateway", "--broker", broker, "--state", str(Path(folder) / "state.sqlite")]
        listening = ["--port", "0", "--mllp-port", "0", "--icu-locations", "*"]
        started = stack.enter_context(_process("-m", "scorer", *command, *listening))
        mllp_port, http_port = map(int, re.findall(r":(\d+)", started))
        admissions = [_hl7("ADT^A01", bed, 0) for bed in range(options.beds)]
        count, took = asyncio.run(_drive(mllp_port, admissions, 16, 600))
        print(f"{count:,} admissions at {count / took:,.0f}/s\n")
        print("| load | obs. a message | senders | obs./s | obs. a CPU second | peer, obs./s | ratio |")
        print("|---|---|---|---|---|---|---|")
        for load in (one for one in LOADS if options.only in one.name):
            most = int(options.seconds * min(100_000 / load.observations, 10_000))
            slots = ((bed, second) for second in seconds_used for bed in range(options.beds))
            messages = list(itertools.starmap(load.build, itertools.islice(slots, most)))
            before, port = _counters(http_port), mllp_port if load.is_mllp else http_port
            count, took = asyncio.run(_drive(port, messages, load.senders, options.seconds))
            taken, cpu = (after - first for first, after in zip(before, _counters(http_port), strict=True))
            assert taken == count * load.observations, "not every observation became an event"
            if load.peer_server:
                with _process("-c", load.peer_server) as peer_port:
                    asyncio.run(_drive(int(peer_port), messages[:50], 1, options.seconds))  # to warm it up
                    answered, peer_took = asyncio.run(
                        _drive(int(peer_port), messages, load.senders, options.seconds / 3)
                    )
                peer = answered * load.observations / peer_took
            else:
                peer = _validation_rate(options.seconds / 3) if load.build is not events else 0
            against = f"{peer:,.0f} | {taken / took / peer:.1f}" if peer else " | "
            rates = f"{taken / took:,.0f} | {taken / cpu:,.0f}"
            print(f"| {load.name} | {load.observations} | {load.senders} | {rates} | {against} |", flush=True)


if __name__ == "__main__":
    main()
