"""Live alerts against those of `msofa alerts`, and what the rules cost the ward server.

python -m benchmarks.alerts SOURCE
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from coefficients.model.file import load_model
from scorer.alerts.history import KEPT_HOURS, History
from scorer.alerts.rules import Alert, alerts_of, current_alert, is_news
from scorer.alerts.trends import trend_of
from scorer.io.json import encode
from scorer.io.options import ReadOptions
from scorer.replay.schedule import schedule
from scorer.rows.risk_row import read_row
from scorer.rows.scoring import plan_for, scored_rows, with_risk
from scorer.sources import read_source
from scorer.studies.alert_trial import past_stays
from scorer.vocabulary.alert_limits import AlertLimits
from windows.arrays import HOUR
from windows.live.stream_state import StreamState

LIMITS = AlertLimits()


def compare(source: Path, minutes: int) -> None:
    model = load_model(None)
    plan = plan_for(model)
    events = read_source(source, ReadOptions(codes=plan.codes, entry_times=True)).events
    stays = [stay for rows in scored_rows(events, plan, model) for stay in past_stays(rows)]
    finished = {stay.stay_id: alerts_of(stay.hours, LIMITS) for stay in stays}

    played, arrival = schedule(events, 500_000 * HOUR, beds=len(stays))
    stream, histories = StreamState(plan), defaultdict[str, History](History)
    sent: defaultdict[str, list[Alert]] = defaultdict(list)
    current: dict[str, Alert | None] = {}
    batches = np.split(np.arange(len(played)), np.flatnonzero(np.diff(arrival // (minutes * 60_000))) + 1)
    for revision, batch in enumerate(batches):
        stream.accept(played.take(batch), np.zeros(len(batch), int), arrival[batch])
        touched = set()
        for update in stream.flush():
            table = with_risk(update.rows, model).drop_columns("test")  # a replay marks its stays as tests
            table = table.append_column("revision", pa.repeat(revision, len(table)))
            for record in encode(table) if len(table) else ():
                row, fields = read_row(record)
                histories[row.stay_id].apply(row, fields, record, 0)
                touched.add(row.stay_id)
        for stay_id in touched:
            before, current[stay_id] = current.get(stay_id), current_alert(histories[stay_id].hours(), LIMITS)
            if (alert := current[stay_id]) and is_news(alert, before):
                sent[stay_id].append(alert)

    counts: Counter[str] = Counter()
    for stay_id, alerts in finished.items():
        for name, own, other in (("finished", alerts, sent[stay_id]), ("live", sent[stay_id], alerts)):
            counts[name] += len(own)
            counts[f"only {name}"] += sum(all(abs(a.hour - b.hour) > 1 for b in other) for a in own)
    print(f"alerts, with events arriving every {minutes} minutes: {dict(counts)}")

    records = [hour.record for history in histories.values() for hour in history.hours()][:2000]
    start = time.process_time()
    for record in records:
        read_row(record)
    parsing = (time.process_time() - start) / len(records)
    long_stays = [stay.hours[-KEPT_HOURS:] for stay in stays if len(stay.hours) >= KEPT_HOURS] * 50
    start = time.process_time()
    for hours in long_stays:
        alerts_of(hours, LIMITS)
        trend_of(hours, LIMITS.rise, LIMITS.sofa_rise)
    if long_stays:
        each = (time.process_time() - start) / len(long_stays)
        print(
            f"a stay of {KEPT_HOURS} hours: {each * 1e6:.0f} us, as long as parsing {each / parsing:.0f} rows"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="such as the MIMIC-III demo")
    parser.add_argument("--minutes", type=int, default=15, help="between batches of events")
    compare(**vars(parser.parse_args()))
