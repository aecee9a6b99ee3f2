"""Decides which events a live stay accepts, in the order of the log, and moves its clock."""

from typing import Any

import numpy as np

from windows.arrays import ALWAYS, NEVER, Array, Ints, Mask
from windows.catalogue import NUMBER
from windows.compiled import kernel
from windows.events import RETRACTED
from windows.limits import (
    AHEAD_OF_ARRIVAL,
    INFECTION_LATENESS,
    LATENESS,
    LONE_JUMP,
    LONGEST_STAY,
    OUTCOME_LATENESS,
    TOO_LONG,
)
from windows.live.state_table import NO_ROUTE, SEVERAL_ROUTES
from windows.log import code_mask

ALLOWED_LATENESS = np.full(256, LATENESS)
ALLOWED_LATENESS[code_mask(["antibiotic", "culture", "screening_culture"])] = INFECTION_LATENESS
ALLOWED_LATENESS[NUMBER["hospital_outcome"]] = OUTCOME_LATENESS

ACCEPTED, _TOO_LATE, _CLOSED, _AHEAD, _TOO_LONG, _WRONG_PARTITION = range(6)
REFUSALS = {
    _TOO_LATE: ("too_late", "it is further behind the stay's newest event than its code allows"),
    _CLOSED: ("too_late", "the stay has been silent for too long to take events from that time"),
    _AHEAD: ("ahead_of_time", "it is timed more than an hour after its arrival"),
    _TOO_LONG: ("stay_too_long", TOO_LONG),
    _WRONG_PARTITION: ("wrong_partition", "the stay's other events came on another partition"),
}
_ADMIT, _DISCHARGE, _TICK, _OUTCOME = (
    NUMBER[code] for code in ("admit", "discharge", "tick", "hospital_outcome")
)


@kernel
def check_lateness(
    records: Array,
    partition: Ints,
    route: Ints,
    arrived: Ints,
    admits_a_test: Mask,
    states: Array,
    partitions: Ints,
    allowed_lateness: Ints,
    wall_clock: bool,
    first_event_admits: bool,
) -> Array:
    """A verdict for each record, whose `stay` is a slot. The states take in those that are accepted."""
    verdicts = np.zeros(len(records), np.uint8)
    for index in range(len(records)):
        event, arrival = records[index], arrived[index]
        stay, time, code, retracts = states[event.stay], event.time, event.code, event.flags & RETRACTED > 0
        admits = code == _ADMIT and not retracts
        on_wall = wall_clock and not stay.test and not admits_a_test[index]
        start = stay.admit if stay.admit != ALWAYS else stay.earliest
        started = start != NEVER
        awaited = admits and stay.admit_wanted
        # Between routes there is no order: a newer event may have overtaken this one on its way.
        in_order = stay.route == NO_ROUTE or stay.route == route[index]
        newest = stay.newest if in_order else stay.confirmed
        lateness = newest - (time if awaited else max(time, stay.admit))
        allowed = INFECTION_LATENESS if awaited else allowed_lateness[code]

        if partitions[event.stay] != partition[index]:
            verdicts[index] = _WRONG_PARTITION
        elif on_wall and time > arrival + AHEAD_OF_ARRIVAL:
            verdicts[index] = _AHEAD
        elif started and lateness > allowed:
            verdicts[index] = _TOO_LATE
        elif code == _OUTCOME:
            if stay.heard == ALWAYS:
                stay.created = stay.heard = arrival
        elif max(time, stay.admit) < stay.floor:
            verdicts[index] = _CLOSED
        elif (started and not awaited and abs(time - start) > LONGEST_STAY) or (
            on_wall and arrival - time > LONGEST_STAY
        ):
            verdicts[index] = _TOO_LONG
        else:
            if stay.heard == ALWAYS:
                stay.created = arrival
            stay.heard = max(stay.heard, arrival)
            stay.route = route[index] if in_order else SEVERAL_ROUTES
            if admits_a_test[index] and not stay.test:
                stay.test = True
                if wall_clock:  # which it followed until now
                    stay.clock = max(stay.newest, stay.held)
            if code == _ADMIT:
                settled = started and newest - start > LATENESS
                if admits:
                    _admit(stay, time, started, settled, on_wall)
                else:
                    _retract_admit(stay, time, settled)
            if not retracts:
                stay.furthest = max(stay.furthest, time)
                if admits or first_event_admits:
                    stay.earliest = min(stay.earliest, time)
                _move_clock(stay, time, code, arrival, on_wall, not started and first_event_admits)
    return verdicts


@kernel
def _admit(stay: Any, time: int, started: bool, settled: bool, on_wall: bool) -> None:
    former = stay.admit
    if not stay.admit_wanted and time != former:
        stay.next_admit = min(stay.next_admit, max(former, time))
    # Once a stay's first hours are settled they are trimmed, so no later admission may reopen them.
    stay.admit = time if stay.admit_wanted and not settled else min(former, time)
    if not on_wall and former != stay.admit and former - max(stay.clock, stay.admit) <= LONE_JUMP:
        _reach(stay, former, _ADMIT)  # from now on it is an event like any other
    stay.admit_wanted = False
    if not started:  # only now can the events that waited be told from a device's wrong clock
        if stay.clock - time > LONGEST_STAY:
            stay.clock = stay.newest = stay.noted = stay.confirmed = ALWAYS
        if stay.furthest - time > LONGEST_STAY:
            stay.furthest = ALWAYS
        if stay.held - max(stay.clock, time) <= LONE_JUMP:
            _reach(stay, stay.held, stay.held_code)


@kernel
def _retract_admit(stay: Any, time: int, settled: bool) -> None:
    if time <= stay.admit or settled:  # else the admission stands, and no later admit may take its place
        stay.admit_wanted = True
    if time == stay.admit and stay.next_admit != NEVER and not settled:
        stay.admit, stay.next_admit = stay.next_admit, NEVER
    elif time == stay.next_admit:
        stay.next_admit = NEVER


@kernel
def _move_clock(stay: Any, time: int, code: int, arrival: int, on_wall: bool, starts: bool) -> None:
    if on_wall and code == _DISCHARGE:
        _reach(stay, time, code)
    elif on_wall:
        stay.clock = max(stay.clock, min(time, arrival))
        if code != _TICK and code != _ADMIT:
            stay.newest = max(stay.newest, time)
        else:  # in case the stay turns out to be a test
            stay.held, stay.held_code = max(stay.held, min(time, arrival)), code
    elif code == _ADMIT and time == stay.admit:
        return  # it counts for as long as it is the admission, so a mistyped one leaves the clock as it was
    elif starts or time - max(stay.clock, stay.admit) <= LONE_JUMP:
        _reach(stay, time, code)
    elif abs(time - stay.held) <= LONE_JUMP and (time != stay.held or code != stay.held_code):
        _reach(stay, time, code)
        _reach(stay, stay.held, stay.held_code)
    else:
        stay.held, stay.held_code = time, code


@kernel
def _reach(stay: Any, time: int, code: int) -> None:
    stay.clock = max(stay.clock, time)
    if code != _TICK and code != _ADMIT:  # a mistyped admission must not make its correction too late
        stay.newest = max(stay.newest, time)
