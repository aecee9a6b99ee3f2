"""Removing stays from the store, whether or not a server is running on it."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from scorer.errors import UnusableInput
from scorer.server.scoring import ScoringOptions
from scorer.store.database import StoreInUse, locked
from scorer.store.store import Store
from scorer.worker.store_driver import StoreWorker

_PATIENCE_SECONDS = 300


def erase_stays(directory: Path, stay_ids: Collection[str]) -> None:
    """Return once no file of the store, and no running server, holds anything of these stays.

    That covers events, rows, rejects, checkpoints and training data. The gateway's tables are not changed.
    """
    with Store(directory) as store:
        if store.setting("model") is None:  # no worker has scored this store
            store.erase(stay_ids)
        else:
            store.request_erasure(stay_ids)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while store.requested_erasures():
            with suppress(StoreInUse), locked(directory):
                options = ScoringOptions.saved(store)
                worker = StoreWorker(store, options.settings())
                worker.stopping.set()  # so that a full disk is an error, and is not waited out
                worker.recover(options.model)
                worker.erase_requested()
            if time.monotonic() > deadline:
                raise UnusableInput(f"the server on {directory} has not erased the stays yet: see its log")
            time.sleep(0.05)
        store.database.scrub()
