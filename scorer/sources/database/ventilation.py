"""Turns charted devices, modes and procedures into `ventilation` and `high_flow` events."""

from dataclasses import replace

import numpy as np

from scorer.sources.database.raw import join, map_names, raw_events, take
from scorer.sources.database.stays import StayIndex
from scorer.vocabulary.words import SUPPORT_HOLDS_MS
from windows.arrays import NEVER, Ints, Mask
from windows.catalogue import NUMBER
from windows.events import Events
from windows.intake import Labels, RawEvents

# What a row can say. `invasive` comes from a mode or setting, and a mask overrules it. `tube` is proof.
EVIDENCE = ("none", "noninvasive", "invasive", "tube", "extubated", "high_flow")
_SUPPORT = EVIDENCE[:3]
_INDEX = {word: at for at, word in enumerate(EVIDENCE)}


def _latest_end(at: Ints, start: Ints, end: Ints) -> Ints:
    """At each moment, the furthest end among the intervals that have started."""
    order = np.argsort(start)
    reach = np.concatenate([[-1], np.maximum.accumulate(end[order])])
    return reach[np.searchsorted(start[order], at, "right")]


def packed(evidence: RawEvents, stays: StayIndex) -> Events:
    """Rows with a word of `EVIDENCE`, in a form that can wait on disk. The value is the word's index."""
    assert evidence.text is not None
    word = map_names(evidence.text, lambda name: _INDEX.get(name.strip().lower(), -1), float)
    code, flags = np.full(len(word), NUMBER["ventilation"], np.uint8), np.zeros(len(word), np.uint8)
    stay = evidence.stay.indices.astype(np.int32)
    return Events(stays.names, stay, evidence.time, code, word, flags, evidence.until, origin=evidence.origin)


def resolve(evidence: Events, stays: StayIndex) -> RawEvents:
    """The support at each time when something was charted. Evidence with an `until` is a procedure."""

    def says(*words: str) -> Mask:
        return np.isin(evidence.value, [_INDEX[word] for word in words])

    stay, time, until = evidence.stay, evidence.time, evidence.column("until")
    at = stays.moment(stay, time)
    procedure = np.flatnonzero((until != NEVER) & (until > time) & says(*_SUPPORT[1:], "tube"))
    starts, ends = at[procedure], stays.moment(stay[procedure], until[procedure])
    # A procedure's end ends the support, unless another goes on.
    final = procedure[_latest_end(ends, starts, ends) <= ends]
    stay, time = np.concatenate([stay, stay[final]]), np.concatenate([time, until[final]])
    distinct, which = np.unique(stays.moment(stay, time), return_inverse=True)

    def charted(word: str) -> Mask:
        return np.bincount(which[: len(at)][says(word)], minlength=len(distinct)) > 0

    extubated = charted("extubated")
    extubated[which[len(at) :][says("tube")[final]]] = True
    support = np.select(
        [charted("tube") & ~extubated, charted("noninvasive"), charted("invasive") & ~extubated], [2, 1, 2], 0
    )
    holds = np.maximum(SUPPORT_HOLDS_MS, _latest_end(distinct, starts, ends) - distinct)
    stay, time = stays.stay_and_time(distinct)
    settings = raw_events(stay, time, "ventilation", Labels(support, _SUPPORT))
    settings = replace(settings, until=np.where(support > 0, time + holds, NEVER))
    if evidence.origin is not None:  # of the rows at one time, one that agrees with the result comes last
        level = np.select([says("tube", "invasive"), says("noninvasive")], [2, 1], 0)
        agrees = np.append(level, np.zeros(len(final))) == support[which]
        order, origin = np.argsort(agrees, kind="stable"), np.empty(len(distinct), np.int64)
        origin[which[order]] = np.append(evidence.origin, evidence.origin[final])[order]
        settings = replace(settings, origin=origin)
    return join([settings, _high_flow(settings, charted("high_flow") & (support == 0))])


def _high_flow(support: RawEvents, on: Mask) -> RawEvents:
    """High flow is not ventilation, so it has its own code. The next charted state of the stay ends it."""
    stay, time = support.stay.indices, support.time
    was_on = np.zeros_like(on)
    was_on[1:] = on[:-1] & (stay[1:] == stay[:-1])
    settings = replace(raw_events(stay, time, "high_flow", on.astype(float)), origin=support.origin)
    return take(replace(settings, until=np.where(on, time + SUPPORT_HOLDS_MS, NEVER)), on | was_on)
