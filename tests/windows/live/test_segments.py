import random
from pathlib import Path

import numpy as np
import pytest

from tests.windows.building import at, checked, event, file_rows
from tests.windows.live.feeding import Feed
from windows.live.stream_state import SnapshotError, StreamState
from windows.log import Log, in_log_order, new_records
from windows.plan import Plan
from windows.rules import Rules

HERE, DAY = Path(__file__).parent, 24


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


def aged_history():
    """Synthetic (hour, batch), each followed by a clock record and a save. It may not change.

    `format-1-aged` and `format-2` hold the segments that were needed after the last.
    """
    for hour in range(0, 301, 12):
        batch = [event(0, "admit", stay=stay, ward="East", unrecorded=("rrt",)) for stay in STAYS if not hour]
        batch += [event(0, "gcs_verbal", 2, stay=stay) for stay in STAYS if not hour]
        for stay in (stay for stay, last in STAYS.items() if 0 < hour <= last):
            batch += [event(hour - ago, "platelets", 160 - hour / 3, stay=stay, id="p") for ago in (6, 0)]
            batch += [event(hour, "gcs_verbal", "intubated", stay=stay), event(hour, "gcs_eye", 1, stay=stay)]
        if hour == 48:
            batch += [event(48, "discharge", "alive", stay="ended")]
        if hour == 300:
            batch += [LONE, event(300, "map", 50, stay="waits")]
        yield hour, batch


STAYS = {"long": 300, "held": 288, "ended": 48, "parked": 96}  # and the hour of each one's last result
LONE = event(400, "map", 50, stay="held")


def stored(folder):
    return [path.read_bytes() for path in sorted((HERE / folder).glob("*.segment"))]


def saved_feed():
    feed = Feed()
    for batch in history():
        feed.send(*batch)
        feed.save()
    return feed


def test_stored_segments_of_format_1_open_whole():
    feed = Feed()
    feed.segments = stored("format-1")
    feed.restart()
    assert tuple(feed.stream.counts()) == (1, 1, 0, 1)
    later = [event(81, "map", 30, id="m", version=4), event(40, "bilirubin", 3), event(95, "tick")]
    later += [event(0, "admit", stay="waits"), event(9, "hospital_outcome", "dead", stay="B")]
    feed.send(*later)
    expected = file_rows([each for batch in history() for each in batch] + later)
    assert feed.rows().keys() == {*(("A", hour) for hour in range(40, 96)), ("waits", 0), ("B", 3)}
    assert feed.rows() == {key: expected[key] for key in feed.rows()}


@pytest.mark.parametrize("folder", ["format-1-aged", "format-2"])
def test_stored_stays_that_were_trimmed_held_ended_and_parked_open_whole(folder):
    feed, history = Feed(), [each for _, batch in aged_history() for each in batch]
    for hour, batch in aged_history():
        feed.acceptance.check(batch, [at(hour)] * len(batch), [None] * len(batch))
    feed.published = file_rows(
        [each for each in history if each["stay"] != "waits" and (each is not LONE or folder == "format-2")]
    )
    feed.segments = stored(folder)
    for _ in range(2):  # the second time, from what this version has saved
        feed.restart()
        assert tuple(feed.stream.counts()) == (2, 1, 1, 1)
        feed.save()
    feed.advance(301)
    assert feed.column("hour", "held")[-1] == 400

    later = [event(140, "culture", stay="long"), event(141, "antibiotic", stay="long")]
    later += [event(264, "platelets", 10, stay="long", id="p"), event(299, "admit", stay="waits")]
    later += [event(301, "map", 60, stay="parked"), event(301, "map", 60, stay="held")]
    assert feed.send(*later, arrived=301) == []
    gone = [event(12, "platelets", 10, stay=stay, id="p") for stay in STAYS]
    assert feed.send(*gone, arrived=301) == ["too_late"] * 4
    for day in (13, 14, 22, 23, 100):
        feed.advance(day * DAY)
        feed.save()
    feed.restart()
    outcomes = [event(100 * DAY, "hospital_outcome", "dead", stay=stay) for stay in STAYS]
    feed.send(*outcomes, arrived=100 * DAY)
    rows, expected = feed.rows(), file_rows(history + later + outcomes)
    if folder != "format-2":  # format 1 has only this row of the stay, without the columns added since
        last, whole = rows.pop(("ended", 48)), expected.pop(("ended", 48))
        assert {name: value for name, value in last.items() if value is not None}.items() <= whole.items()
        shown = "sofa", "platelets", "ward", "unrecorded", "outcome", "hospital_outcome"
        assert [last[name] for name in shown] == [3, 144, "East", ["rrt"], "alive", "dead"]
    assert len(feed.sent) == 4 and rows == expected


def test_a_result_whose_id_format_1_had_dropped_cannot_be_corrected():
    stream = StreamState(Plan(), "event")
    stream.restore(0, stored("format-1-aged"))
    correction = checked([event(240, "platelets", 200, stay="long", id="p")]).events
    assert [each.reason for each in stream.accept(correction, np.zeros(1), np.array([at(301)]))] == [
        "too_late"
    ]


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
