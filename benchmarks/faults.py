"""Real workers under a messy feed and random faults; the risk topic must end as `msofa score` does.

python -m benchmarks.faults [--faults 50] [--seed 1] [--outage 60]      (takes about ten minutes)
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from scorer.kafka.embedded import EmbeddedBroker
from tests.support.faults import FAULTS, Drill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--outage", type=float, default=60, help="seconds without a broker")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    faults = [*FAULTS, *chance.choices(FAULTS[:-1], [3, 1, 1, 2, 1], k=options.faults)][: options.faults]
    chance.shuffle(faults)
    with EmbeddedBroker() as broker, tempfile.TemporaryDirectory() as folder:
        drill = Drill(broker.kafka, options.seed, broker, options.outage)
        problems = drill.run(faults, Path(folder), lambda fault: print(fault, file=sys.stderr))
    print(f"{len(faults)} faults: {dict(Counter(faults))}")
    print(
        f"{len(drill.sent):,} messages, {len(drill.rejects):,} rejected, {len(drill.last_word.rows):,} rows"
    )
    print(f"slowest exit on SIGTERM: {drill.slowest_stop:.1f} s")
    print(f"{len(problems)} wrong, missing, extra or tied rows", *problems[:10], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
