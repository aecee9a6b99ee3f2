"""`msofa serve` as a child process."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection
from typing import Any, Self
from urllib.parse import urlsplit

from scorer.errors import UnusableInput
from scorer.kafka.settings import Kafka
from scorer.runtime.child import ChildProcess


class WorkerFailed(UnusableInput):
    """The worker has ended, halted a partition, or never become ready."""


class WorkerProcess(ChildProcess):
    """`msofa serve` with these options. The end of a `with` block stops it."""

    def __init__(
        self, kafka: Kafka, options: Sequence[str], environment: Mapping[str, str] = os.environ
    ) -> None:
        arguments = ["serve", *options, "--broker", kafka.address, "--prefix", kafka.prefix]
        super().__init__(
            "scorer.cli.child", arguments, {**environment, "MSOFA_LOG_LEVEL": "info"}, keep_stderr=True
        )

    @property
    def url(self) -> str | None:
        return self.reported.get("url")

    @property
    def log(self) -> list[dict[str, Any]]:
        """The worker's last lines of log. A line that is not JSON has only a `message`."""
        return [_log_entry(line) for line in list(self.stderr)]

    def check(self) -> None:
        """Raise if the worker has ended or halted a partition."""
        if cause := self.reported.get("halted"):
            raise WorkerFailed(f"the worker halted: {cause}")
        if (status := self.exit_status()) is not None:
            # A crash reports nothing, so quote what Python or a C library wrote last.
            crash = [entry["message"] for entry in self.log if "level" not in entry]
            cause = self.reported.get("failure", crash[-1] if crash else "")
            raise WorkerFailed(cause or f"the worker ended with status {status}")

    def get(self, path: str) -> tuple[int, str]:
        """The status and text that the worker answers; status 0 while it does not listen."""
        if self.url:
            connection = HTTPConnection(urlsplit(self.url).netloc, timeout=30)
            with suppress(OSError):
                connection.request("GET", path, headers={"Connection": "close"})
                with connection.getresponse() as response:
                    return response.status, response.read().decode()
        return 0, ""

    def wait_until_ready(self, timeout: float = 300) -> None:
        deadline = time.monotonic() + timeout
        while self.get("/readyz")[0] != 200:
            self.check()
            if time.monotonic() > deadline:
                raise WorkerFailed(f"the worker was not ready after {timeout:g} s: {self.get('/readyz')[1]}")
            time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def _log_entry(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {"message": line.decode(errors="replace").strip()}
