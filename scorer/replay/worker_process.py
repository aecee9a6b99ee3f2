"""`msofa serve` as a child process."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection
from typing import Any, Self
from urllib.parse import urlsplit

from scorer.errors import UnusableInput
from scorer.kafka.settings import Kafka


class WorkerFailed(UnusableInput):
    pass


class WorkerProcess:
    def __init__(
        self, kafka: Kafka, options: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self.log: deque[dict[str, Any]] = deque(maxlen=1000)
        self.url: str | None = None
        self._halted: str | None = None
        command = [sys.executable, "-P", "-m", "scorer.cli.child", "serve", *options]
        self.process = subprocess.Popen(
            [*command, "--broker", kafka.address, "--prefix", kafka.prefix],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**(os.environ if environment is None else environment), "MSOFA_LOG_LEVEL": "info"},
            start_new_session=True,  # Ctrl-C is for the parent, which then stops it in good order
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                try:
                    entry = dict(json.loads(line))
                except (ValueError, TypeError):
                    entry = {"message": line.decode(errors="replace").strip().removeprefix("msofa: ")}
                self.log.append(entry)
                self.url = entry.get("url", self.url)
                if entry["message"] == "partition halted":
                    self._halted = entry["cause"]

    def check(self) -> None:
        """Raise if the worker has ended or given up on a partition."""
        if self._halted:
            raise WorkerFailed(f"the worker halted: {self._halted}")
        if (status := self.process.poll()) is not None:
            self._reader.join()
            last: dict[str, Any] = next(
                (entry for entry in reversed(self.log) if entry.get("level", "critical") == "critical"), {}
            )
            cause = " ".join(str(last[name]) for name in ("message", "error", "trace") if name in last)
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

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()
        finally:
            assert self.process.stdin
            self.process.stdin.close()
            self._reader.join(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
