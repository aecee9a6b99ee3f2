"""`msofa explain` beside `msofa score` on the MIMIC-IV demo: python -m benchmarks.explain"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.paths import DATA


def best_seconds(*arguments: str | Path) -> float:
    """The first of the runs also fills the caches."""
    taken = []
    for _ in range(4):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "scorer", *arguments], check=True, capture_output=True)
        taken.append(time.perf_counter() - started)
    return min(taken)


def main() -> None:
    demo = DATA / "mimic-iv-demo"
    with tempfile.TemporaryDirectory() as folder:
        scoring = best_seconds("score", demo, "--out", Path(folder) / "rows.parquet")
    explaining = best_seconds("explain", demo, "--stay", "32587226", "--hour", "37")
    print(f"explain: {explaining:.2f} s, which is {explaining / scoring:.2f} of scoring every stay")


if __name__ == "__main__":
    main()
