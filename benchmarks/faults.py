"""Real workers under a messy feed and random faults; the risk topic must end as `msofa score` does.

python -m benchmarks.faults [--faults 50] [--seed 1] [--outage 60]      (takes about ten minutes)
python -m benchmarks.faults --broker HOST:PORT --restart COMMAND       (on Apache Kafka)
"""

import argparse
import random
import subprocess
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from scorer.kafka.embedded import EmbeddedBroker
from scorer.kafka.settings import Kafka
from scorer.kafka.topics import connect
from tests.support.faults import FAULTS, Drill, cut_off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--outage", type=float, default=60, help="seconds without a broker")
    parser.add_argument("--broker", help="Apache Kafka, in place of the embedded broker")
    parser.add_argument(
        "--restart", help="a shell command that restarts --broker; without it there is no outage"
    )
    parser.add_argument(
        "--session-seconds", type=float, help="default: 3, or 6 on --broker, which is Kafka's least"
    )
    parser.add_argument("--burst", type=int, default=10, help="messages that the feed sends at once")
    parser.add_argument("--pause", type=float, default=0.02, help="seconds between bursts")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    kinds = FAULTS[:-1] if options.broker and not options.restart else FAULTS
    faults = [*kinds, *chance.choices(FAULTS[:-1], [3, 1, 1, 2, 1], k=options.faults)][: options.faults]
    chance.shuffle(faults)
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        if options.broker:
            kafka = Kafka.from_options(options.broker, f"faults-{uuid.uuid4().hex[:12]}")
            connect(kafka, partitions=12)
            outage = partial(subprocess.run, options.restart, shell=True, check=True)
        else:
            broker = stack.enter_context(EmbeddedBroker())
            kafka, outage = broker.kafka, partial(cut_off, broker, options.outage)
        session_seconds = options.session_seconds or (6 if options.broker else 3)
        drill = Drill(kafka, options.seed, outage, session_seconds, options.burst, options.pause)
        problems = drill.run(faults, Path(folder), lambda fault: print(fault, file=sys.stderr))
    print(f"{len(faults)} faults: {dict(Counter(faults))}")
    print(
        f"{len(drill.sent):,} messages, {len(drill.rejects):,} rejected, {len(drill.latest_rows.rows):,} rows"
    )
    print(f"slowest exit on SIGTERM: {drill.slowest_stop:.1f} s")
    print(f"{len(problems)} wrong, missing, extra or tied rows", *problems[:10], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
