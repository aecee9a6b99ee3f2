"""`msofa gateway` as a process, and a plain MLLP sender."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.request import urlopen

from tests.support.kafka import broker_options


def command(kafka, *options):
    ports = ["--port", "0", "--mllp-port", "0"]
    return [sys.executable, "-m", "scorer", "gateway", *broker_options(kafka), *ports, *map(str, options)]


@contextmanager
def running(kafka, folder, *options, **environment):
    environment = os.environ | {"XDG_STATE_HOME": str(folder), "MSOFA_ICU_LOCATIONS": "*"} | environment
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(
            command(kafka, *options), stdout=subprocess.PIPE, stderr=log, env=environment
        )
    try:
        started = re.search(r":(\d+), FHIR at (.*)/fhir", process.stdout.readline().decode())
        assert started, (folder / "log").read_text()
        yield SimpleNamespace(process=process, port=int(started[1]), url=started[2])
    finally:
        process.kill()
        process.wait()
        process.stdout.close()


def conflicts(gateway):
    with urlopen(gateway.url + "/metrics") as response:
        lines = response.read().decode().splitlines()
    return {
        one.split('"')[1] for one in lines if one.startswith("msofa_gateway_state_c") and one.endswith(" 1.0")
    }


def frame(message):
    return b"\x0b" + message.encode() + b"\x1c\r"


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


def replies(connection, count=1):
    """The acknowledgement codes; fewer if the connection is closed."""
    received = b""
    try:
        while received.count(b"\x1c\r") < count and (more := connection.recv(65536)):
            received += more
    except TimeoutError:
        raise
    except OSError:
        pass
    return [code.decode() for code in re.findall(rb"\rMSA\|(\w+)", received)]


def exchange(port, *messages):
    with connect(port) as connection:
        connection.sendall(b"".join(map(frame, messages)))
        return replies(connection, len(messages))
