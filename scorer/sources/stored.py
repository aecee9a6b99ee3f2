"""The store of `msofa run` as a source: the events that the live scoring took."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scorer.io.options import ReadOptions
from scorer.sources.source import Source
from scorer.store.database import database_path

_AT_ONCE = 50_000


def recognises(path: Path) -> bool:
    return database_path(path).is_file()


def form(path: Path, options: ReadOptions) -> str:
    return "store"


def read(path: Path, options: ReadOptions) -> Source:
    # Every folder is shown to `recognises`, and these are slow to import.
    from scorer.sources.events_file import read_messages
    from scorer.store.history import accepted_messages
    from scorer.store.store import Store

    refused = 0

    def batches() -> Iterator[tuple[str, list[int], list[bytes]]]:
        nonlocal refused
        stay_ids = sorted(
            stay_id for stay_id in store.events.newest_times() if not wanted or stay_id in wanted
        )
        stays = zip(store.events.of_stays(stay_ids), store.rejects.of_stays(stay_ids), strict=True)
        batch, given = list[bytes](), 0
        for done, (events, rejects) in enumerate(stays, 1):
            batch += (messages := accepted_messages(events, rejects))
            refused += len(events) - len(messages)
            if batch and (len(batch) >= _AT_ONCE or done == len(stay_ids)):
                yield "event", list(range(given + 1, given + len(batch) + 1)), batch
                batch, given = [], given + len(batch)

    wanted = options.charted_stays
    with Store(path) as store, store.database.snapshot():
        zone, rules = store.setting("timezone") or options.timezone, store.setting("rules")
        source = read_messages(path.resolve().name, batches(), replace(options, timezone=zone))
    if refused:
        source.notes.append(
            f"{refused:,} events are left out, as the live scoring rejected them for their time"
        )
    if rules not in (None, "standard"):
        source.notes.append(f"the live rows were scored under --rules {rules}")
    return source
