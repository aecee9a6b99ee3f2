"""The Compose file's own commands and settings, run as processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tests.support.paths import ROOT
from tests.support.waiting import until

DEPLOY = ROOT / "deploy"
OURS = ("worker", "gateway", "ward")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def clean_environment():
    ours = ("MSOFA_", "HTTP_ADDRESS", "MLLP_ADDRESS")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def ask(url, token=None, body=None, **headers):
    """The status and text of the answer; status 0 if nothing listens."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with urlopen(Request(url, body, headers), timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return 0, ""


def settings_of(compose, name):
    """A service's environment, with the path outside the container for each secret that it is given."""
    service = compose["services"][name]
    files = {
        f"/run/secrets/{one['source']}": compose["secrets"][one["source"]]["file"]
        for one in service["secrets"]
    }
    return {
        key: files.get(value, value) for key, value in service["environment"].items() if value is not None
    }


@dataclass
class Service:
    url: str
    token: str | None
    mllp_port: int


@contextmanager
def running(compose, kafka, folder, tokens):
    """Worker, gateway and ward by name, once they are ready. Without `tokens`, they have none."""
    services, processes = {}, {}
    try:
        for name in OURS:
            # The embedded broker asks for no password.
            settings = {key: value for key, value in settings_of(compose, name).items() if "KAFKA" not in key}
            token = Path(settings["MSOFA_TOKEN_FILE"]).read_text() if tokens else None
            port, mllp_port = free_port(), free_port()
            settings |= {
                "MSOFA_TOKEN_FILE": settings["MSOFA_TOKEN_FILE"] if tokens else "",
                "MSOFA_BROKER": kafka.address,
                "MSOFA_HOST": "127.0.0.1",
                "MSOFA_PORT": str(port),
                "MSOFA_MLLP_PORT": str(mllp_port),
                "MSOFA_MLLP_ALLOW": "127.0.0.1",
                "MSOFA_ICU_LOCATIONS": "*ICU",
                "MSOFA_STATE": str(folder / "gateway.sqlite"),
            }
            command = [sys.executable, "-m", "scorer", *compose["services"][name]["command"]]
            processes[name] = subprocess.Popen(command, env=clean_environment() | settings)
            services[name] = Service(f"http://127.0.0.1:{port}", token, mllp_port)

        def ready():
            assert [name for name, process in processes.items() if process.poll() is not None] == []
            return all(ask(f"{service.url}/readyz")[0] == 200 for service in services.values())

        until(ready)
        yield services
    finally:
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            process.wait(30)


def post_events(gateway, events):
    body = "\n".join(json.dumps(event, default=str) for event in events).encode()
    status, answer = ask(
        f"{gateway.url}/events", gateway.token, body, **{"Content-Type": "application/x-ndjson"}
    )
    assert (status, json.loads(answer)["rejected"]) == (200, [])
