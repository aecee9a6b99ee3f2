"""Work that goes on in threads beside a server."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scorer.runtime.memory import release_unused
from scorer.store.database import StoreUnavailable
from scorer.store.store import Store, now_ms

Check = Callable[[], None]  # raises the error that has ended a thread, if one has

_PACK_SECONDS = 1
_RELEASE_SECONDS = 30
_EXPIRY_SECONDS = 3600

log = logging.getLogger(__name__)


@contextmanager
def in_thread(job: Callable[[], None], stopping: threading.Event) -> Iterator[Check]:
    """Run the job for the length of the block. It must return once `stopping` is set."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(job)
        try:
            yield lambda: running.result() if running.done() else None
        finally:
            stopping.set()


@contextmanager
def upkeep(store: Store) -> Iterator[Check]:
    """Pack the store's logs, and delete the stays that are past their time."""
    stopping = threading.Event()

    def keep_up() -> None:
        release_at = expire_at = time.monotonic() + _RELEASE_SECONDS
        failing = False
        while not stopping.wait(_PACK_SECONDS):
            try:
                while store.pack() and not stopping.is_set():
                    pass
                if time.monotonic() >= expire_at:
                    for _ in store.expire(now_ms()):
                        if stopping.wait(0.01):  # the other writers get their turn
                            return
                    expire_at = time.monotonic() + _EXPIRY_SECONDS
                failing = False
            except StoreUnavailable as error:
                if not failing:
                    log.warning("the store's upkeep waits", extra={"cause": str(error)})
                failing = True
            if time.monotonic() >= release_at:
                release_at = time.monotonic() + _RELEASE_SECONDS
                release_unused()

    with in_thread(keep_up, stopping) as check:
        yield check
