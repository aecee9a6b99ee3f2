"""Which of several reports of one result or encounter holds, in a feed and in a file."""

from scorer.interop.messages import Reading, Status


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
