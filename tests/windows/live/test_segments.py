import random
from pathlib import Path

import numpy as np
import pytest

from tests.windows.building import event, file_rows
from tests.windows.live.feeding import Feed
from windows.live.stream_state import SnapshotError, StreamState
from windows.log import Log, in_log_order, new_records
from windows.plan import Plan
from windows.rules import Rules

STORED = Path(__file__).parent / "format-1"


def history():
    """Synthetic batches; `format-1` holds the segments saved after each. Neither may change."""
    return [
        [
            event(0, "admit", ward="East", bed="1"),
            event(0, "admit", stay="B"),
            event(0, "map", 50, stay="waits"),
        ],
        [
            event(1, "gcs", 9),
            event(1, "creatinine", 310, "umol/L", id="c", version=2),
            event(1, "weight", 71.25),
        ],
        [event(2, "norepinephrine", 7.125, "ug/min", until=90), event(3, "discharge", "alive", stay="B")],
        [event(40, "culture"), event(41, "antibiotic"), event(41.00001, "platelets", 1 / 3 + 40)],
        [event(80, "gcs_verbal", "intubated"), event(80, "gcs_eye", 1), event(80, "gcs_motor", 1)],
        [event(81, "map", 30, id="m", version=5, retract=True), event(82, "transfer", bed="2")],
    ]


def saved_feed():
    feed = Feed()
    for batch in history():
        feed.send(*batch)
        feed.save()
    return feed


def test_stored_segments_of_format_1_open_whole():
    feed = Feed()
    feed.segments = [path.read_bytes() for path in sorted(STORED.glob("*.segment"))]
    feed.restart()
    assert tuple(feed.stream.counts()) == (1, 1, 0, 1)
    later = [event(81, "map", 30, id="m", version=4), event(40, "bilirubin", 3), event(95, "tick")]
    later += [event(0, "admit", stay="waits"), event(9, "hospital_outcome", "dead", stay="B")]
    feed.send(*later)
    expected = file_rows([each for batch in history() for each in batch] + later)
    assert feed.rows().keys() == {*(("A", hour) for hour in range(40, 96)), ("waits", 0), ("B", 3)}
    assert feed.rows() == {key: expected[key] for key in feed.rows()}


def test_a_missing_segment_is_loud():
    segments = saved_feed().segments
    assert len(segments) > 2
    for missing in range(len(segments) - 1):
        stream = StreamState(Plan())
        with pytest.raises(SnapshotError, match="incomplete"):
            stream.restore(0, segments[:missing] + segments[missing + 1 :])
        assert sum(stream.counts()) == 0


def test_any_damage_is_loud():
    rng, (*older, last) = random.Random(0), saved_feed().segments
    for _ in range(300):
        at = rng.randrange(len(last))
        damaged = last[:at] + rng.choice([b"", bytes([last[at] ^ rng.randint(1, 255)]) + last[at + 1 :]])
        with pytest.raises(SnapshotError):
            StreamState(Plan()).restore(0, [*older, damaged])


def test_state_saved_under_other_rules_is_refused():
    with pytest.raises(SnapshotError, match="standard, not mimic-code"):
        StreamState(Plan(Rules.parse("mimic-code"))).restore(0, saved_feed().segments)


@pytest.mark.parametrize("stays", [1, 20])
def test_the_chain_stays_about_twice_the_state(stays):
    feed = Feed()
    feed.send(*(event(0, "admit", stay=str(stay)) for stay in range(stays)))
    for hour in range(150):
        feed.send(
            *(
                event(hour + part / 8, "map", 70 + part, stay=str(stay))
                for stay in range(stays)
                for part in range(8)
            )
        )
        feed.save()
    chain = sum(map(len, feed.segments))
    feed.save(whole=True)
    assert chain < (3 if stays > 1 else 6) * len(feed.segments[0])


def test_packing_loses_nothing():
    rng, count = np.random.default_rng(0), 20_000
    time = (
        rng.integers(-(2**45), 2**47, count)
        // rng.choice([1, 1000, 60_000], count)
        * rng.choice([1, 1000], count)
    )
    value = np.round(rng.standard_normal(count) * 10.0 ** rng.integers(0, 14, count)) / 10.0 ** rng.integers(
        0, 6, count
    )
    records = new_records(rng.integers(0, 50, count), rng.integers(20, 26, count), time // 1000, value + 0.0)
    records["id"], records["version"] = rng.integers(-(2**63), 2**63, (2, count))
    records["flags"] = rng.integers(0, 4, count)
    records["until"][::3] = records["time"][::3] + rng.integers(0, 2**40, count)[::3]
    log = Log.empty(50)
    for part in np.array_split(records, 7):
        log = Log.join(log.with_records(in_log_order(part)).split())
    assert sorted(log.records().tolist()) == sorted(records.tolist())
