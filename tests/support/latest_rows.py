"""The highest revision of each stay and hour on the risk topic, compared with `msofa score`."""

import json
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

from scorer.cli.main import app
from scorer.rows.risk_row import read_row, supersedes

Row = dict[str, Any]
Rows = dict[tuple[str, int], Row]


class LatestRows:
    def __init__(self, records: Iterable[Row] = ()) -> None:
        self.top: Rows = {}
        self.ties: list[tuple[Row, Row]] = []  # different rows with the highest revision so far
        self.add(records)

    def add(self, records: Iterable[Row]) -> None:
        for record in records:
            row, _ = read_row(json.dumps(record).encode())
            best = self.top.setdefault(key := (row.stay_id, row.hour), record)
            if row.revision == best["revision"] and record != best:
                self.ties.append((best, record))
            elif supersedes(row.revision, best["revision"]):
                self.top[key] = record

    @property
    def rows(self) -> Rows:
        return {key: row for key, row in self.top.items() if not row.get("withdrawn")}

    def differences(self, expected: Rows, ignore: Sequence[str] = ()) -> list[str]:
        rows = self.rows
        found = [f"missing {key}" for key in expected.keys() - rows.keys()]
        found += [f"extra {key}" for key in rows.keys() - expected.keys()]
        found += [f"tie {one} {other}" for one, other in self.ties]
        for key in rows.keys() & expected.keys():
            names = (rows[key].keys() | expected[key].keys()) - {"closed", "revision", *ignore}
            pairs = {
                name: (rows[key].get(name, "absent"), expected[key].get(name, "absent")) for name in names
            }
            if wrong := {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}:
                found.append(f"wrong {key}: {wrong}")
        return sorted(found)


def read_lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def scored(source: Path, folder: Path, *options: str) -> Rows:
    """What `msofa score` makes of a source."""
    with redirect_stderr(StringIO()):
        app(["score", str(source), "--out", str(folder / "scored.jsonl"), *options], standalone_mode=False)
    return {(row["stay_id"], row["hour"]): row for row in read_lines(folder / "scored.jsonl")}


def scored_messages(messages: Iterable[bytes], folder: Path, *options: str) -> Rows:
    (folder / "events.jsonl").write_bytes(b"\n".join(messages))
    return scored(folder / "events.jsonl", folder, *options)
