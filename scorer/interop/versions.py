"""Which of several reports of one result or encounter holds, in a feed and in a file."""

from functools import reduce
from typing import TypeVar

from scorer.interop.messages import Reading, Results, Status

_Origin = TypeVar("_Origin")


def is_outdated(issued: int, known_issued: int) -> bool:
    """Whether a version is older than the known one. An undated version (0) holds by order of arrival."""
    return 0 < issued < known_issued


def supersedes(new: Reading, issued: int, old: Reading, old_issued: int) -> bool:
    """Whether a second report of one result replaces the first."""
    if old.status == Status.WITHDRAWN != new.status:
        changed = old.value not in (None, new.value)
        if new.is_sampled:  # a device may give a resend a new time of issue
            return changed
        return issued > old_issued or (issued == old_issued and changed)
    return (new.status, issued) >= (old.status, old_issued)


def current_versions(versions: list[tuple[_Origin, Results]]) -> list[tuple[_Origin, Results]]:
    """Of all versions of one resource: the newest update, else the last of the top status at each time."""
    if updates := [one for one in versions if one[1].restates]:
        return [reduce(lambda old, new: old if is_outdated(new[1].issued, old[1].issued) else new, updates)]
    status = max(results.readings[0].status for _, results in versions)
    latest = {one[1].readings[0].time: one for one in versions if one[1].readings[0].status == status}
    return list(latest.values())
