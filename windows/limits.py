"""The limits in time that a stay and its events are held to. Importing them loads no compiled code."""

from windows.arrays import DAY, HOUR

LONGEST_STAY = 1000 * DAY
TOO_LONG = f"a stay may last at most {LONGEST_STAY // DAY:,} days"

# How far a live event may be behind its stay's newest.
LATENESS = 48 * HOUR
INFECTION_LATENESS = 7 * DAY  # rows further behind than this can no longer change
OUTCOME_LATENESS = 180 * DAY

AHEAD_OF_ARRIVAL = 1 * HOUR
LONE_JUMP = 48 * HOUR  # how far one event alone may move the event clock
ADMIT_WAIT = 96 * HOUR
PARKED_AFTER = 72 * HOUR
