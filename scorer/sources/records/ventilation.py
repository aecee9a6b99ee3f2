"""From scattered charting of devices, modes and procedures to one ventilation setting."""

from dataclasses import replace

import numpy as np

from scorer.sources.records.raw import named, raw_events
from windows.arrays import HOUR, NEVER, Array, Ints, Mask
from windows.intake import Labels, RawEvents

LAPSE = 14 * HOUR  # how long a charted state holds if nothing follows it

# What a row can say. `invasive` is a mode or setting, which a mask overrules; a `tube` is proof.
EVIDENCE = ("none", "noninvasive", "invasive", "tube", "extubated")
_SUPPORT = EVIDENCE[:3]
_SPAN = 1 << 44  # more milliseconds than any database's dates span


def moments(group: Array, time: Ints) -> Ints:
    """One number for a group and a time, which sorts by group and then by time."""
    return group.astype(np.int64) * _SPAN + time % _SPAN


def _latest_end(at: Ints, start: Ints, end: Ints) -> Ints:
    """At each moment, the furthest end among the intervals that have started."""
    order = np.argsort(start)
    reach = np.concatenate([[-1], np.maximum.accumulate(end[order])])
    return reach[np.searchsorted(start[order], at, "right")]


def resolve(evidence: RawEvents) -> RawEvents:
    """The support at each time when something was charted. Evidence with an `until` is a procedure."""
    stay, time, text = evidence.stay.indices, evidence.time, evidence.text
    assert text is not None
    at = moments(stay, time)
    until = np.full(len(time), NEVER) if evidence.until is None else evidence.until
    procedure = np.flatnonzero((until != NEVER) & (until > time) & ~named(text, "none", "extubated"))
    starts, ends = at[procedure], moments(stay[procedure], until[procedure])
    # A procedure's end ends the support, unless another goes on.
    final = procedure[_latest_end(ends, starts, ends) <= ends]
    stay, time = np.concatenate([stay, stay[final]]), np.concatenate([time, until[final]])
    distinct, first, which = np.unique(moments(stay, time), return_index=True, return_inverse=True)

    def said(word: str) -> Mask:
        return np.bincount(which[: len(at)][named(text, word)], minlength=len(distinct)) > 0

    extubated = said("extubated")
    extubated[which[len(at) :][named(text, "tube")[final]]] = True
    support = np.select(
        [said("tube") & ~extubated, said("noninvasive"), said("invasive") & ~extubated], [2, 1, 2], 0
    )
    holds = np.maximum(LAPSE, _latest_end(distinct, starts, ends) - distinct)
    settings = raw_events(stay[first], time[first], "ventilation", Labels(support, _SUPPORT))
    return replace(settings, until=np.where(support > 0, time[first] + holds, NEVER))
