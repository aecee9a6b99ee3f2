"""The workers' own records: as stored, and when damaged."""

import json
import logging
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from scorer.errors import UnusableInput
from scorer.runtime.logs import JsonLines
from scorer.worker import changelog
from scorer.worker.changelog import NewerFormat, checkpoints, stretches, written_before
from scorer.worker.checkpoints import CheckpointTurns
from scorer.worker.control import Control, ControlHeaders, MessageOrigin, UnreadableControl
from scorer.worker.faust_driver import Backlog
from scorer.worker.outputs import Outputs
from scorer.worker.partition import Fetched
from tests.scorer.worker.owners import CLUSTER, KAFKA, FetchedRecord, Log, Owner
from tests.support.workers import event
from windows.events import Reject

STORED, STORED_2 = (
    json.loads((Path(__file__).parent / f"stored/records-{n}.json").read_text()) for n in "12"
)
CHANGELOG, CHANGELOG_2 = (
    {key.encode(): value.encode() for key, value in stored["changelog"].items()}
    for stored in (STORED, STORED_2)
)
HEADERS = ControlHeaders.of("cluster", "msofa.events")


def headers(name):
    return [("traceparent", None), (STORED[name][0], STORED[name][1].encode())]


def test_records_of_format_1_are_read_and_written():
    value = json.dumps(STORED["control"]).encode()
    assert HEADERS.control(headers("control_header"), value, 2) == Control(
        control="model", model="msofa-0123456789"
    )
    assert HEADERS.control(headers("control_header"), value, 1) is None
    rerouted = HEADERS.control(headers("control_header"), json.dumps(STORED["rerouted"]).encode(), 2)
    assert rerouted == Control(control="rerouted")
    assert HEADERS.origin(headers("origin_header")) == MessageOrigin(3, 1742, 1709251200000)
    [(manifest, segments)] = checkpoints(CHANGELOG)
    assert segments == [b"an older owner's", b"first", b"second"]
    assert stretches(manifest.segments()) == manifest.stretches
    stored = json.loads(CHANGELOG[manifest.key])
    del stored["clock_offset"]  # nothing needs it now
    assert json.loads(manifest.model_dump_json(exclude_none=True)) == stored
    assert written_before(CHANGELOG, 90) == {b"5/8/0", b"5/8/1"}
    outputs = Outputs(KAFKA, CLUSTER)
    outputs.add_reject(Reject(0, "implausible", "why", "A"), 0, MessageOrigin(3, 1742, 0), b"{}")
    assert [json.loads(batch.values[0]) for batch in outputs.take()] == [STORED["reject"]]


def test_a_manifest_of_format_2_is_read_whole_and_is_what_a_worker_writes():
    [(manifest, segments)] = checkpoints(CHANGELOG_2)
    assert segments == [b"an older owner's", b"first", b"second"]
    assert json.loads(manifest.model_dump_json()) == json.loads(CHANGELOG_2[manifest.key])
    log, records = Log(), {}
    Owner(log, records, log.control("claim")).score().checkpoint()
    written = json.loads(records[b"0/manifest"])
    assert (written["format"], written.keys()) == (2, json.loads(CHANGELOG_2[manifest.key]).keys())


def test_a_newer_checkpoint_is_refused_and_a_partial_one_is_no_checkpoint():
    with pytest.raises(NewerFormat, match="format 3"):
        list(checkpoints(CHANGELOG | {b"95/manifest": b'{"format": 3}'}))
    for key in CHANGELOG:
        rest = {other: value for other, value in CHANGELOG.items() if other != key}
        assert not any(segments for _, segments in checkpoints(rest))


def test_damaged_records_never_crash_their_readers():
    chance = random.Random(3)

    def damaged(data):
        at = chance.randrange(len(data))
        return (
            data[:at]
            + chance.choice([b"", b" ", b"9" * 30, b"-", chance.randbytes(1)])
            + data[at + chance.randrange(3) :]
        )

    for _ in range(3000):
        name, value = headers("origin_header")[1]
        assert (origin := HEADERS.origin([(name, damaged(value))])) is None or min(origin) >= 0
        with suppress(UnreadableControl):
            assert HEADERS.control(
                headers("control_header"), damaged(json.dumps(STORED["control"]).encode()), 2
            )
        with suppress(NewerFormat):
            assert (
                len(list(checkpoints(CHANGELOG | {b"90/manifest": damaged(CHANGELOG[b"90/manifest"])}))) <= 1
            )


def test_a_long_lived_partition_keeps_a_short_changelog_in_small_parts(monkeypatch):
    monkeypatch.setattr(changelog, "PART_BYTES", 300)
    log, records = Log(), {}
    owner = Owner(log, records, log.control("claim"))
    for stay in "ABC":
        log.add(event(stay, 0, "admit").value)
    for hour in range(60):
        for stay in "ABC":
            log.add(event(stay, hour, "urine", 10).value)
        owner.score().checkpoint()
        for key in owner.owned.obsolete_keys:
            records.pop(key, None)
    [(manifest, segments)] = checkpoints(records)
    assert 1 <= len(segments) < 30
    assert len(records) == 1 + sum(segment.parts for segment in manifest.segments()) > 1 + len(segments)
    successor = Owner(log, records, log.control("claim"))
    assert successor.owned.position == owner.owned.position
    log.add(event("A", 60, "urine", 10).value)
    assert successor.score().published[KAFKA.risk][-1]["urine"] == 240


@pytest.mark.parametrize(
    ("before", "after", "halt_reason"),
    [
        (b'"partitions":1', b'"partitions":8', "had 8 partitions"),
        (b'"position":1', b'"position":99', "beyond"),
    ],
)
def test_a_checkpoint_of_other_input_halts(before, after, halt_reason):
    log, records = Log(), {}
    Owner(log, records, log.control("claim")).score().checkpoint()
    manifest = records[b"0/manifest"]
    assert (
        halt_reason
        in Owner(log, records | {b"0/manifest": manifest.replace(before, after)}, 1).owned.halt_reason
    )
    with pytest.raises(UnusableInput, match="scored under --rules mimic-code"):
        Owner(log, records | {b"0/manifest": manifest.replace(b"standard", b"mimic-code")}, 1)


def test_a_failure_is_logged_by_its_place_and_not_its_text():
    with pytest.raises(ValueError) as caught:
        float("creatinine 4.7")
    line = JsonLines().format(
        logging.makeLogRecord({"msg": "failed", "exc_info": (None, caught.value, None)})
    )
    assert json.loads(line)["error"] == "ValueError"
    assert "test_records.py" in line
    assert "creatinine" not in line


def test_in_a_backlog_every_partition_gets_its_turn_and_a_quiet_one_never_waits():
    lags, backlog = {0: 5_000_000, 1: 3, 2: 100_000, 3: 100_000, 4: 100_000}, Backlog()
    turns = [sorted(backlog.next_turn({at: Fetched(0, lag) for at, lag in lags.items()})) for _ in range(4)]
    assert turns == [[0, 1], [1, 2, 3], [1, 4], [0, 1]]


@pytest.mark.parametrize(
    ("partitions", "batch_seconds", "at_once"), [(32, 0.02, 4), (32, 0.75, 12), (32, 5, 32), (3, 0.02, 3)]
)
def test_partitions_are_checkpointed_in_turns_and_none_waits_much_longer(partitions, batch_seconds, at_once):
    turns, saved_at = CheckpointTurns(2), dict.fromkeys(range(partitions), 0)
    for now in np.arange(batch_seconds, 20, batch_seconds):
        if turn := turns.take(range(partitions), now):
            assert len(set(turn)) == len(turn) == at_once
            saved_at |= dict.fromkeys(turn, now)
            turns.last_ended = now
        assert now - min(saved_at.values()) < 2.2


@pytest.mark.parametrize("offsets", [[5, 6, 7], [5, 7, 9]])
def test_a_fetch_keeps_each_offset_and_counts_the_bytes_that_it_holds(offsets):
    fetched, contents = Fetched(5), [(b"abc", []), (None, [("name", b"x")]), (b"", [("n", None)])]
    fetched.add([FetchedRecord(offset, 1, *each) for offset, each in zip(offsets, contents, strict=True)])
    assert (fetched.offsets[0].tolist(), list(fetched.headers), fetched.size) == (offsets, [1, 2], 9)
