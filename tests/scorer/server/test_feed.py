"""The ward page on the store, after a restart."""

import time

from scorer.store.store import now_ms
from scorer.vocabulary.alert_limits import AlertLimits
from scorer.ward.board import Board
from scorer.ward.feed import StoreFeed
from scorer.ward.page import WardPage
from tests.support.waiting import until
from tests.support.workers import event
from windows.arrays import DAY


def test_a_new_page_shows_what_one_that_read_every_record_would(on_store, monkeypatch):
    store = on_store.storage
    steps = [
        [
            event(stay, 0, *reading)
            for stay in ("ended", "back", "open")
            for reading in [("admit",), ("gcs", 14)]
        ],
        [event(stay, 12, "gcs", 5) for stay in ("ended", "back", "open")],
        [
            event("ended", 9, "discharge"),
            event("back", 9, "discharge", id="slip"),
            event("open", 1, "map", 50),
        ],
        [event("back", 9, "discharge", id="slip", retract=True)],
    ]
    monkeypatch.setattr("scorer.worker.store_driver.now_ms", lambda: now_ms() - 2 * DAY)
    with on_store.worker(clock="event") as worker:
        for messages in steps:
            on_store.deliver(messages, worker)
    whole = Board(AlertLimits())
    whole.read((record.value, record.time_ms / 1000) for record in store.risk.read(0)[0])
    whole.sweep(time.time())
    with WardPage(feed := StoreFeed(store, AlertLimits(), time.monotonic), 0) as page:
        until(lambda: feed.loaded)
        assert {stay.stay_id for stay in page.stays()} == {"back", "open"}
        assert page.stays() == whole.stays()
        with on_store.worker(clock="event") as worker:
            on_store.deliver([event("ended", 2, "platelets", 20)], worker)  # a late result
        page.catch_up()
        assert len(page.stays()) == 2
