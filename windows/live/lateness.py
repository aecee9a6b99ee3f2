"""Decides which events a live stay accepts, in the order of the log."""

import numpy as np

from windows.arrays import ALWAYS, Array, Ints, Mask
from windows.catalogue import NUMBER
from windows.compiled import kernel
from windows.events import RETRACTED
from windows.limits import AHEAD_OF_ARRIVAL, KEPT_DAYS, LONGEST_STAY, TOO_LONG

# A stay keeps the events with the first three verdicts.
ACCEPTED, PERHAPS_FAR, FAR, _TOO_LATE, _AHEAD, _TOO_LONG, _WRONG_PARTITION = range(7)
REFUSALS = {
    FAR: ("stay_too_long", f"{TOO_LONG}, so the event counts only if the admission is corrected"),
    _TOO_LATE: ("too_late", f"the stay's data from that time is gone: data is kept for {KEPT_DAYS} days"),
    _AHEAD: ("ahead_of_time", "it is timed more than an hour after its arrival"),
    _TOO_LONG: ("stay_too_long", TOO_LONG),
    _WRONG_PARTITION: ("wrong_partition", "the stay's other events came on another partition"),
}
_ADMIT, _OUTCOME, _ANTIBIOTIC, _CULTURE, _SCREENING = (
    NUMBER[code] for code in ("admit", "hospital_outcome", "antibiotic", "culture", "screening_culture")
)


@kernel
def check_lateness(
    records: Array,
    partition: Ints,
    arrived: Ints,
    admits_a_test: Mask,
    states: Array,
    partitions: Ints,
    wall_clock: bool,
    first_event_admits: bool,
) -> Array:
    """A verdict for each record, whose `stay` is a slot. The states note the records that are kept."""
    verdicts = np.zeros(len(records), np.uint8)
    for index in range(len(records)):
        event, arrival = records[index], arrived[index]
        stay, time, code = states[event.stay], event.time, event.code
        on_wall = wall_clock and not stay.test_admit_seen and not admits_a_test[index]
        trimmed = stay.floor > ALWAYS  # from then on, the admission cannot change
        gone = time < stay.floor
        if gone and code in (_ANTIBIOTIC, _CULTURE, _SCREENING):
            gone = max(time, stay.admitted) < stay.floor - stay.infection_grace_ms
        elif code == _ADMIT and first_event_admits:  # it would move the start, which needs all the data
            gone = trimmed

        if partitions[event.stay] != partition[index]:
            verdicts[index] = _WRONG_PARTITION
        elif on_wall and time > arrival + AHEAD_OF_ARRIVAL:
            verdicts[index] = _AHEAD
        elif code == _OUTCOME:  # it changes only the last row, whose data never goes
            if stay.heard == ALWAYS:
                stay.heard = arrival
        elif (on_wall and arrival - time > LONGEST_STAY) or (
            trimmed and abs(time - stay.admitted) > LONGEST_STAY
        ):
            verdicts[index] = _TOO_LONG
        elif gone:
            verdicts[index] = _TOO_LATE
        else:
            stay.heard, stay.at_rest = max(stay.heard, arrival), False
            stay.new_from, stay.new_to = min(stay.new_from, time), max(stay.new_to, time)
            stay.test_admit_seen |= admits_a_test[index]
            if not event.flags & RETRACTED:
                if code == _ADMIT or first_event_admits:
                    stay.earliest = min(stay.earliest, time)
                if max(stay.new_to, stay.last_end) - min(stay.new_from, stay.earliest) > LONGEST_STAY:
                    verdicts[index] = PERHAPS_FAR  # only the log can tell
    return verdicts
