"""Whatever the batching, and wherever an owner is cut off, the highest revision is the right row."""

import json
import random
from datetime import timedelta

import pytest

from scorer.worker.control import ControlHeaders, MessageOrigin
from scorer.worker.outputs import home_partitions
from tests.scorer.worker.owners import ARCHIVE, HEADERS, KAFKA, Log, Owner
from tests.support.latest_rows import LatestRows
from tests.support.messy_feed import wave
from tests.support.workers import START, event


@pytest.mark.parametrize(("seed", "clock"), [(0, "event"), (1, "wall"), (2, "wall")])
def test_owners_that_crash_and_linger_agree_with_one_that_does_not(seed, clock):
    chance, log, changelog, owners = random.Random(seed), Log(), {}, []
    messages = wave(seed, stays=4)
    hour = 0
    for number, message in enumerate(messages):
        if not message.refused:
            sent = json.loads(message.value)["time"]
            hour = max(hour, (START.fromisoformat(sent) - START) / timedelta(hours=1))
        log.add(message.value, hour=hour)
        if chance.random() < 0.02:
            log.control("clock", hour)
        if chance.random() < 0.02:
            log.control("rerouted", hour)  # as 0.1.0 wrote them
        if chance.random() < 0.005:
            log.control("model", hour, model=chance.choice(list(ARCHIVE)))
        if not number or chance.random() < 0.01:
            owners.append(Owner(log, changelog, log.control("claim", hour), clock))
            owners[-1].checkpoint()
        for owner in owners[-2:]:  # the one before the last has not noticed its end
            if chance.random() < 0.08 and not owner.owned.fenced:
                owner.score(chance.choice([1, 3, 20, 100]))
                if chance.random() < 0.2 and not owner.owned.fenced:
                    owner.checkpoint()
    owners[-1].score()

    steady = Owner(log, {}, len(log), clock).score()
    expected = LatestRows(steady.published[KAFKA.risk]).rows
    published = [row for owner in owners for row in owner.published[KAFKA.risk]]
    latest = LatestRows(sorted(published, key=lambda row: row["revision"]))
    assert len(owners) > 2
    assert latest.differences(expected) == []
    assert all(latest.rows[key]["closed"] == row["closed"] for key, row in expected.items())


@pytest.mark.parametrize("woken", [False, True], ids=["before its crash", "after its partition moved"])
def test_a_passing_row_that_only_the_old_owner_could_see_does_not_stand(woken):
    log, changelog = Log(), {}
    old = Owner(log, changelog, log.control("claim"))
    for message in (event("A", 0, "admit"), event("A", 1, "gcs", 15)):
        log.add(message.value)
    old.score().checkpoint()
    if woken:
        new = Owner(log, changelog, log.control("claim")).score()
        log.add(event("A", 1, "gcs", 15).value)
        new.score()
    slip = log.add(event("A", 1, "gcs", 3, id="slip").value)
    log.add(event("A", 1, "gcs", id="slip", retract=True).value)
    latest = LatestRows(old.score(slip + 1 - old.owned.position).published[KAFKA.risk])
    if not woken:
        assert latest.rows["A", 1]["sofa"] == 4
        new = Owner(log, changelog, log.control("claim"))
    latest.add(new.score().published[KAFKA.risk])
    assert latest.rows["A", 1]["sofa"] == 0


def test_a_message_that_was_rerouted_twice_counts_once_and_is_reported_at_its_origin():
    log = Log()
    owner = Owner(log, {}, log.control("claim"))
    log.add(event("A", 0, "admit").value)
    first, correction = (event("A", 1, "gcs", value, id="x").value for value in (3, 15))
    for offset, value in [
        (7, first),
        (8, correction),
        (7, first),
        (9, event("A", -9000 * 24, "map", 50).value),
    ]:
        log.add(value, HEADERS.for_origin(MessageOrigin(3, offset, log[0].timestamp)))
    assert LatestRows(owner.score().published[KAFKA.risk]).rows["A", 1]["gcs"] == 15
    assert [(each["partition"], each["offset"]) for each in owner.published[KAFKA.rejects]] == [(3, 9)]


def test_a_rerouted_message_is_judged_by_its_first_arrival_though_the_broker_stamps_it_anew():
    astray, home, at = Log(), Log(), int(home_partitions(["A"], 2)[0])
    for message in (event("A", 0, "admit"), event("A", 1, "gcs", 15), event("A", 70, "gcs", 3)):
        astray.add(message.value, hour=1)
    for value, headers in Owner(astray, {}, 3, "wall", 1 - at, partitions=2).score().passed_on:
        home.add(value, headers, hour=72)
    published = Owner(home, {}, 3, "wall", at, partitions=2).score().published
    assert [(each["reason"], each["offset"]) for each in published[KAFKA.rejects]] == [("ahead_of_time", 2)]
    assert LatestRows(published[KAFKA.risk]).rows["A", 1]["gcs"] == 15


def test_another_topics_control_record_is_only_a_bad_message_and_a_newer_one_halts():
    log = Log()
    owner = Owner(log, {}, log.control("claim"))
    log.control("claim", control_headers=ControlHeaders.of("a mirrored cluster", KAFKA.events))
    newer = log.add(b'{"format": 2, "control": "clock"}', HEADERS.for_control(0))
    log.add(event("A", 0, "admit").value)
    owner.score()
    assert [each["reason"] for each in owner.published[KAFKA.rejects]] == ["malformed"]
    assert not owner.owned.fenced
    assert "upgrade this worker" in owner.owned.halt_reason
    assert (owner.owned.position, owner.published[KAFKA.risk]) == (newer, [])


def test_a_switch_to_a_model_that_is_not_in_the_archive_halts():
    log = Log()
    owner = Owner(log, {}, log.control("claim"))
    log.control("model", model="msofa-0123456789")
    log.add(event("A", 0, "admit").value)
    assert "msofa-0123456789 cannot be read" in owner.score().owned.halt_reason
    assert owner.published[KAFKA.risk] == []
