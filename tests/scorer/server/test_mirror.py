"""Filling a store from the topics."""

from dataclasses import replace

import pytest

from scorer.errors import UnusableInput
from scorer.server.mirror import mirroring
from scorer.store import history
from scorer.vocabulary.alert_limits import AlertLimits
from tests.support.drivers import OnKafka, stored_json
from tests.support.latest_rows import LatestRows, scored
from tests.support.waiting import until, wait_until_drained
from tests.support.workers import deliver, event


def test_each_record_is_copied_once_and_an_erasure_reaches_the_copy(kafka, tmp_path):
    topics, data = OnKafka(kafka), tmp_path / "data"
    first = [event("A", 0, "admit"), event("A", 1, "gcs", 9), event("erased stay", 0, "admit")]
    astray = [event("A", 2 + at, "map", 50 + at)._replace(key=None, partition=at) for at in range(4)]
    with topics.worker(clock="event") as worker:
        topics.deliver(first, worker)
        with mirroring(kafka, data, AlertLimits()) as mirror:
            until(lambda: history.revisions(mirror.store, "erased stay"))
        deliver(kafka, astray, worker)
        with mirroring(kafka, data, AlertLimits()) as mirror:
            topics.erase(["erased stay"])
            wait_until_drained(kafka, worker.check)
            store, rows = mirror.store, [row for row in topics.read("risk") if row["stay_id"] == "A"]
            until(lambda: stored_json(store.risk) == rows and len(stored_json(store.events)) == 6)
            assert history.stored_model(store, rows[0]["model"]).version == rows[0]["model"]
            assert len(history.stay_events(store, "A")) == 6
            mirror.check()
    other = replace(kafka, prefix=f"{kafka.prefix}-other")
    with pytest.raises(UnusableInput, match="other topics"), mirroring(other, data, AlertLimits()):
        pass
    assert LatestRows(rows).differences(scored(data, tmp_path)) == []
    assert not any(b"erased stay" in path.read_bytes() for path in data.iterdir())
