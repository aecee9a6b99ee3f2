"""A child process and its parent, joined by two pipes.

The child reports facts on its stdout, one JSON object a line. The parent sends heartbeats to the child's
stdin. That pipe closes when the parent ends, even by `kill -9`, so no child outlives its parent.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

_is_child = False


class ChildProcess:
    """Runs `python -m module arguments`. `reported` holds the latest value of each fact that it reports.

    With `keep_stderr`, the child's last lines go to `stderr` and not to the parent's own stderr.
    """

    def __init__(
        self,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        niceness: int | None = None,
        keep_stderr: bool = False,
    ) -> None:
        self.reported: dict[str, Any] = {}
        self.stderr: deque[bytes] = deque(maxlen=1000)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if keep_stderr else None,
            env=environment,
            # A new session or group keeps Ctrl-C from the child. Linux ignores a new session's niceness.
            start_new_session=niceness is None,
            process_group=None if niceness is None else 0,
        )
        if niceness is not None:
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self.process.pid, os.nice(0) + niceness)
        pipes = ((self.process.stdout, self._take_report), (self.process.stderr, self.stderr.append))
        self._readers = [threading.Thread(target=_read, args=pipe, daemon=True) for pipe in pipes if pipe[0]]
        for reader in self._readers:
            reader.start()

    def _take_report(self, line: bytes) -> None:
        with suppress(ValueError, TypeError):  # a child that is killed may leave half a line
            self.reported |= json.loads(line)

    def exit_status(self) -> int | None:
        """None while the child runs. Once it has ended, `reported` holds its last report."""
        if (status := self.process.poll()) is not None:
            for reader in self._readers:
                reader.join(1)
        return status

    def send_heartbeat(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            os.write(self.process.stdin.fileno(), b".")

    def stop(self, grace_seconds: float = 10) -> int:
        """Send SIGTERM, kill the child if it still runs after `grace_seconds`, and return its status."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_seconds)
        self.process.kill()
        self.process.wait()
        assert self.process.stdin
        self.process.stdin.close()
        return self.exit_status() or 0


def _read(pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
    with pipe:
        for line in pipe:
            take(line)


class ParentProcess:
    """The child's end of the pipes. It turns `report` on, and calls `on_end` when the parent has ended."""

    def __init__(self, on_end: Callable[[], object]) -> None:
        global _is_child
        _is_child = True
        self._heard_at = time.monotonic()
        threading.Thread(target=self._listen, args=[on_end], daemon=True).start()

    def _listen(self, on_end: Callable[[], object]) -> None:
        while os.read(0, 4096):
            self._heard_at = time.monotonic()
        on_end()

    def wait_for_heartbeat(self, within_seconds: float) -> None:
        """Block for as long as the last heartbeat is older than `within_seconds`."""
        while time.monotonic() - self._heard_at > within_seconds:
            time.sleep(0.1)


def report(**facts: object) -> None:
    """Tell these facts to the parent. Does nothing in a process that no `ChildProcess` started."""
    if _is_child:
        with suppress(BrokenPipeError):
            os.write(1, json.dumps(facts).encode() + b"\n")
