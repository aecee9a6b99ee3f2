"""Turns charted devices, modes and procedures into `ventilation` and `high_flow` events."""

from dataclasses import replace

import numpy as np

from scorer.sources.database.raw import join, named, raw_events, take
from scorer.sources.database.stays import StayIndex
from scorer.vocabulary.words import SUPPORT_HOLDS_MS
from windows.arrays import NEVER, Ints, Mask
from windows.intake import Labels, RawEvents

# What a row can say. `invasive` comes from a mode or setting, and a mask overrules it. `tube` is proof.
EVIDENCE = ("none", "noninvasive", "invasive", "tube", "extubated", "high_flow")
_SUPPORT = EVIDENCE[:3]


def _latest_end(at: Ints, start: Ints, end: Ints) -> Ints:
    """At each moment, the furthest end among the intervals that have started."""
    order = np.argsort(start)
    reach = np.concatenate([[-1], np.maximum.accumulate(end[order])])
    return reach[np.searchsorted(start[order], at, "right")]


def resolve(evidence: RawEvents, stays: StayIndex) -> RawEvents:
    """The support at each time when something was charted. Evidence with an `until` is a procedure."""
    stay, time, text = evidence.stay.indices, evidence.time, evidence.text
    assert text is not None
    at = stays.moment(stay, time)
    until = np.full(len(time), NEVER) if evidence.until is None else evidence.until
    procedure = np.flatnonzero((until != NEVER) & (until > time) & named(text, *_SUPPORT[1:], "tube"))
    starts, ends = at[procedure], stays.moment(stay[procedure], until[procedure])
    # A procedure's end ends the support, unless another goes on.
    final = procedure[_latest_end(ends, starts, ends) <= ends]
    stay, time = np.concatenate([stay, stay[final]]), np.concatenate([time, until[final]])
    distinct, which = np.unique(stays.moment(stay, time), return_inverse=True)

    def charted(word: str) -> Mask:
        return np.bincount(which[: len(at)][named(text, word)], minlength=len(distinct)) > 0

    extubated = charted("extubated")
    extubated[which[len(at) :][named(text, "tube")[final]]] = True
    support = np.select(
        [charted("tube") & ~extubated, charted("noninvasive"), charted("invasive") & ~extubated], [2, 1, 2], 0
    )
    holds = np.maximum(SUPPORT_HOLDS_MS, _latest_end(distinct, starts, ends) - distinct)
    stay, time = stays.stay_and_time(distinct)
    settings = raw_events(stay, time, "ventilation", Labels(support, _SUPPORT))
    settings = replace(settings, until=np.where(support > 0, time + holds, NEVER))
    return join([settings, _high_flow(stay, time, charted("high_flow") & (support == 0))])


def _high_flow(stay: Ints, time: Ints, on: Mask) -> RawEvents:
    """High flow is not ventilation, so it has its own code. The next charted state of the stay ends it."""
    was_on = np.zeros_like(on)
    was_on[1:] = on[:-1] & (stay[1:] == stay[:-1])
    settings = raw_events(stay, time, "high_flow", on.astype(float))
    return take(replace(settings, until=np.where(on, time + SUPPORT_HOLDS_MS, NEVER)), on | was_on)
