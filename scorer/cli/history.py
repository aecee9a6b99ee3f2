"""`msofa history`"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scorer.cli.options import DataOption
from scorer.errors import UnusableInput
from scorer.runtime.text import aligned, printable

if TYPE_CHECKING:
    from scorer.rows.risk_row import RiskRow
    from scorer.server.review import StayAsShown

_ORGAN_HEADINGS = ("resp", "coag", "liver", "circ", "cns", "renal")


def _time_ms(text: str, timezone: str | None) -> int:
    import pyarrow as pa

    from scorer.io.options import time_zone
    from scorer.io.times import read_times

    times = read_times(pa.array([text]), time_zone(timezone) if timezone else None)
    if times.problems:
        raise UnusableInput(f"--as-of: {times.problems[0]}")
    return int(times.ms[0])


def _iso(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if time else "-"


def _scores(row: "RiskRow") -> list[str]:
    points = ("-" if points is None else str(points) for points in (row.sofa, *row.subscores()))
    return ["-" if row.risk is None else f"{row.risk:.1%}", *points]


def _heading(review: "StayAsShown") -> list[str]:
    summary, newest = review.summary, review.hours[-1].row
    flags = ("test", "discharged", "high", "rising", "stale", "overdue", "sepsis3")
    lines = [
        f"stay {summary.stay_id}, as shown at {_iso(datetime.fromtimestamp(review.as_of_ms / 1000, UTC))}",
        f"ward {summary.ward or '-'}, bed {summary.bed or '-'}, hour {summary.hour}",
        "risk {}, SOFA {}".format(*_scores(newest)) + f", model {summary.model}",
        f"marks: {', '.join(flag for flag in flags if getattr(summary, flag)) or 'none'}",
    ]
    return lines + [f"alert in hour {alert.hour}: {alert.text}" for alert in summary.alerts]


def history(
    stay: Annotated[str, typer.Argument(help="The stay's id.", show_default=False)],
    data: DataOption,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-03-08T22:15+01:00. Default: now.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of a TIME without an offset. Default: the server's.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Also write those rows whole: .csv, .jsonl or .parquet.")
    ] = None,
) -> None:
    """Show a stay as the ward page showed it at a past time, and which hours have changed since."""
    from scorer.io.output import check_output
    from scorer.server.review import review_stay, write_rows
    from scorer.store.store import Store, now_ms

    if out:
        check_output(out)
    with Store(data) as store:
        as_of_ms = now_ms() if as_of is None else _time_ms(as_of, timezone or store.setting("timezone"))
        review = review_stay(store, stay, as_of_ms)
        if out:
            write_rows(store, review, out)
    lines = [["hour", "window_end", "risk", "sofa", *_ORGAN_HEADINGS, "published", "since then"]]
    for row, _, published_ms in review.hours:
        now = review.now.get(row.hour)
        since = "risk {}, SOFA {}".format(*_scores(now)) if now else "withdrawn"
        published = _iso(datetime.fromtimestamp(published_ms / 1000, UTC))
        unchanged = now and _scores(now) == _scores(row)
        lines.append(
            [str(row.hour), _iso(row.window_end), *_scores(row), published, "" if unchanged else since]
        )
    print(*map(printable, _heading(review)), "", *aligned(lines), sep="\n")
