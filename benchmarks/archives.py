"""`msofa score` on a synthetic HL7 archive and FHIR export, each beside a peer that only parses it.

python -m benchmarks.archives [STAYS ...]
"""

import json
import random
import sys
import tempfile
from itertools import product
from pathlib import Path

from benchmarks.records import run
from tests.support import hospital_messages as hospital

HOURS = 48
UNITS = {"8478-0": "mm[Hg]", "8480-6": "mm[Hg]", "8867-4": "/min", "59408-5": "%"}  # read every hour


def write_hl7(stays: int, path: Path) -> None:
    chance = random.Random(0)
    with path.open("w", newline="") as out:
        for hour, stay in product(range(HOURS), range(stays)):
            who = {"patient": f"P{stay}", "visit": f"V{stay}", "bed": f"ICU^^{stay}"}
            if hour == 0:
                out.write(hospital.adt("A01", 0, **who))
            readings = (
                hospital.obx(f"{code}^^LN", chance.randint(60, 99), unit, "R") for code, unit in UNITS.items()
            )
            out.write(hospital.oru(hour, *readings, **who))
            if hour == HOURS - 1:
                out.write(hospital.adt("A03", HOURS, **who))


def write_fhir(stays: int, path: Path) -> None:
    chance = random.Random(0)
    with path.open("w") as out:
        for stay in range(stays):
            who = {"subject": {"reference": f"Patient/{stay}"}}
            readings = (
                hospital.observation(hour, chance.randint(60, 99), code, unit, f"{stay}.{hour}.{code}", **who)
                for hour, (code, unit) in product(range(HOURS), UNITS.items())
            )
            for resource in (
                hospital.encounter(0, HOURS, ("ICU", 0, HOURS), name=f"V{stay}", **who),
                *readings,
            ):
                print(json.dumps(resource), file=out)


# File name: its writer, the peer's module, and how that parses the file.
FORMS = {
    "feed.hl7": (write_hl7, "hl7", "for text in hl7.split_file(file.read()): hl7.parse(text)"),
    "export.ndjson": (write_fhir, "json", "for text in file: json.loads(text)"),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for stays, name in product(map(int, sys.argv[1:] or (10, 1000)), FORMS):
            (write, peer, parsing), path = FORMS[name], Path(folder, name)
            write(stays, path)
            options = "--icu-locations=ICU", "--out", Path(folder, "rows.parquet")
            seconds, megabytes = run([sys.executable, "-m", "scorer", "score", path, *options], 1)
            script = f"import {peer}; file = open({str(path)!r}, newline='')\n{parsing}"
            theirs, _ = run([sys.executable, "-c", script], 1)
            print(
                f"{name:14}{stays * HOURS * len(UNITS):11,} readings {seconds:6.1f} s {megabytes:5.0f} MB   "
                f"{peer} {theirs:6.1f} s   ratio {seconds / theirs:.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
