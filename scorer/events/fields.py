"""The checks that events in messages and events in tables share."""

from dataclasses import replace

import numpy as np

from scorer.events.everyday import check_everyday, rows_of, with_plain_codes
from scorer.io.times import EARLIEST, LATEST, Times
from scorer.vocabulary.words import BUILT_IN, Words
from windows.arrays import NEVER, Ints
from windows.events import Reject
from windows.intake import MAX_ID_LENGTH, Checked, Labels, RawEvents, with_refusals

MAX_MESSAGE_BYTES = 1_000_000

Problems = dict[int, tuple[str, str]]  # the reason and detail of each event that cannot be read


def placement_rows(code: Labels) -> list[int]:
    """The positions of the events that carry a ward, a bed and the like."""
    places = np.array([name.strip().lower() in ("admit", "transfer") for name in code.names], bool)
    return np.flatnonzero(places[code.indices]).tolist()


def time_problems(time: Times, until: Times | None) -> Problems:
    problems: Problems = {}
    for at in np.flatnonzero((time.ms < EARLIEST) | (time.ms >= LATEST)).tolist():
        cause = "is missing" if time.ms[at] == NEVER else "is not within the years 1900 to 2999"
        problems[at] = "bad_time", f"time {time.problems.get(at, cause)}"
    if until is not None:
        early = dict.fromkeys(np.flatnonzero(until.ms < EARLIEST).tolist(), "is before the year 1900")
        for at, cause in (early | until.problems).items():
            problems.setdefault(at, ("bad_time", f"until {cause}"))
    return problems


def lapse_times(until: Times | None) -> Ints | None:
    """Some systems write 9999-12-31 for a setting that has no end."""
    return None if until is None else np.where(until.ms >= LATEST, NEVER, until.ms)


def check_readable(
    raw: RawEvents, problems: Problems, refusals: bool = False, words: Words = BUILT_IN
) -> Checked:
    """Check the events. With `refusals`, a `refused` event stands for each rejected reading of an organ."""
    checked = _check_readable(raw, problems, words)
    return with_refusals(with_plain_codes(raw, words), checked) if refusals and checked.rejects else checked


def _check_readable(raw: RawEvents, problems: Problems, words: Words) -> Checked:
    """Run `intake.check` on the readable events, and add the unreadable ones to its rejects."""
    if not problems:
        return check_everyday(raw, words)
    kept = np.delete(np.arange(len(raw.time)), list(problems))
    details = {at: entry for at, entry in raw.details.items() if at not in problems}
    events, rejects, positions = check_everyday(rows_of(replace(raw, details=details), kept), words)
    rejects = [reject._replace(position=int(kept[reject.position])) for reject in rejects]
    rejects += [Reject(at, *why, raw.stay.at(at)[:MAX_ID_LENGTH] or None) for at, why in problems.items()]
    return Checked(events, sorted(rejects), kept[positions])
