"""A mapped table's rows of drugs and devices, as doses and as the periods in which they ran."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorer.interop.values import dose_of_flow, strength_in
from scorer.sources.database.collector import Sink
from scorer.sources.database.infusions import LAPSE
from scorer.sources.database.raw import join, map_names, named, of_kind, renamed, take, with_name
from scorer.sources.database.stays import StayIndex
from scorer.vocabulary.words import SUPPORT_HOLDS_MS, quantity_in
from windows.arrays import NEVER, Array, Floats, Ints, Mask
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.intake import Labels, RawEvents
from windows.limits import RATE_LAPSES
from windows.units import conversion

_ANY_DRUG = DRUGS[0]  # all have the same units


class RunningRows(NamedTuple):
    """Rows of things that run. A row with no `until` holds until the next row of its line."""

    raw: RawEvents
    line: Array  # tells a stay's infusions apart
    stops: Mask
    starts: Mask  # its status says that it runs


def mg_per_ml(text: str, is_stated: bool = False) -> float:
    """A product's name may give an ampoule's strength. A stated concentration is that of the infusion.

    >>> mg_per_ml("Dopamine 400 mg/250 mL"), mg_per_ml("1.6 mg/mL"), mg_per_ml("1.6 mg/mL", True)
    (1.6, nan, 1.6)
    """
    if strength := strength_in([text]):
        return strength[0]
    as_rate = is_stated and quantity_in(_ANY_DRUG, re.sub(r"(?i)/ ?ml$", "/min", text.strip()))
    how = as_rate and re.search(r"(?i)/ ?ml$", text.strip()) and conversion(_ANY_DRUG, as_rate[1])
    return as_rate[0] * how.factor / 1000 if as_rate and how and as_rate[0] > 0 else np.nan


def _replaced_units(unit: Labels, rows: Mask, others: Labels) -> Labels:
    indices = np.where(rows, unit.indices.astype(np.int32) + len(unit.names), unit.indices)
    return Labels(indices, [*unit.names, *others.names])


def as_doses(raw: RawEvents, strength: Floats, weight: Floats) -> RawEvents:
    """Turn a flow into a mass by the mg in one mL, and a rate per patient into one per kg by the weight."""
    assert raw.unit is not None

    def of_mass(flow: str) -> str:
        dose = dose_of_flow(_ANY_DRUG, 1, [flow.replace(" ", "")], (1, "mg"))
        return dose[1][0] if dose else ""

    drug, masses = of_kind(raw.code, "drug"), renamed(raw.unit, of_mass)
    flows = drug & map_names(masses, bool) & (strength > 0)
    number = np.where(flows, raw.number * strength, raw.number)
    unit = _replaced_units(raw.unit, flows, masses)
    per_patient = map_names(unit, lambda name: bool((how := conversion(_ANY_DRUG, name)) and how.own_unit))
    weighed = drug & per_patient & (weight > 1) & (weight <= CATALOGUE["weight"].range[1])
    unit = _replaced_units(unit, weighed, renamed(unit, "{}/kg".format))
    return replace(raw, number=number / np.where(weighed, weight, 1), unit=unit)


def _next_bag(raw: RawEvents, begins: Mask, stays: StayIndex) -> Ints:
    """For each row of a vasopressor, when its drug next begins on any line of the stay."""
    stay, found = raw.stay.indices, np.full(len(raw.time), NEVER)
    for code in DRUGS:
        own = named(raw.code, code)
        if len(heads := np.flatnonzero(own & begins)):
            moments = stays.moment(stay, raw.time)
            heads = heads[np.argsort(moments[heads])]
            after = heads[np.minimum(np.searchsorted(moments[heads], moments[own], "right"), len(heads) - 1)]
            later = (stay[after] == stay[own]) & (raw.time[after] > raw.time[own])
            found[own] = np.where(later, raw.time[after], NEVER)
    return found


def _periods(charting: RunningRows, stays: StayIndex, stops_are_charted: bool) -> tuple[RawEvents, Mask]:
    """The rows that run, each with its end; and which of those end only because they lapse."""
    order = np.lexsort((charting.raw.time, charting.line, charting.raw.stay.indices))
    raw, line, stops, starts = take(charting.raw, order), *(column[order] for column in charting[1:])
    assert raw.until is not None and raw.text is not None and raw.unit is not None
    stay, time = raw.stay.indices, raw.time
    new_line = np.append(True, (stay[1:] != stay[:-1]) | (line[1:] != line[:-1]))
    new_time = new_line | np.append(True, time[1:] != time[:-1])
    moment, heads = np.cumsum(new_time) - 1, np.flatnonzero(new_time)
    stopped, started = (np.bincount(moment, flags) > 0 for flags in (stops, starts))
    goes_on = np.append(~new_line[heads[1:]], False)
    following = np.where(goes_on, np.roll(time[heads], -1), NEVER)[moment]
    stop_follows = (goes_on & np.roll(stopped, -1))[moment]

    infused = named(raw.code, *INFUSIONS)
    lapse = np.select([infused, named(raw.code, "ventilation")], [RATE_LAPSES, SUPPORT_HOLDS_MS], LAPSE)
    lapses = (
        (raw.until == NEVER) & (following - time > lapse) & ~(stop_follows & (stops_are_charted | ~infused))
    )
    # A line that is never stopped ends when another product or order of its drug takes over.
    takeover = _next_bag(raw, ~stops & (new_line | np.roll(stops, 1)), stays)
    replaced = lapses & (takeover - time <= lapse)
    following, lapses = np.where(replaced, takeover, following), lapses & ~replaced
    until = np.where(raw.until != NEVER, raw.until, np.where(lapses, time + lapse, following))
    # A rate beside a stop is a new bag if the charting goes on, and otherwise the old bag's last rate.
    new_bag = (goes_on & started)[moment] | stop_follows | (following - time <= LAPSE)
    runs = ~stops & ((raw.until != NEVER) | ~stopped[moment] | new_bag)

    # A row that only says that the drug runs keeps the rate before it.
    rateless = named(raw.text, "unknown") & (raw.until == NEVER) & ~new_line & ~np.roll(lapses, 1)
    before = np.maximum.accumulate(np.where(rateless, 0, np.arange(len(time))))
    before = np.where(runs[before] & (raw.number[before] > 0), before, np.arange(len(time)))
    text = with_name(raw.text, before != np.arange(len(time)), "")
    unit = Labels(raw.unit.indices[before], raw.unit.names)
    raw = replace(raw, until=until, number=raw.number[before], text=text, unit=unit)
    return take(raw, runs), lapses[runs]


def _stand_alone(raw: RawEvents, stays: StayIndex) -> Mask:
    """Which rows of vasopressors overlap no other row of their drug."""
    assert raw.until is not None
    alone = np.zeros(len(raw.time), bool)
    for code in DRUGS:
        rows = np.flatnonzero(named(raw.code, code))
        start, end = (stays.moment(raw.stay.indices[rows], time[rows]) for time in (raw.time, raw.until))
        begun = np.searchsorted(np.sort(start), end)
        alone[rows] = begun - np.searchsorted(np.sort(end), start, "right") == 1
    return alone


def _lead_to(raw: RawEvents, alone: Mask, lapses: Mask) -> Mask:
    """Which rows follow each other, with no gap and no overlap, up to one that lapses."""
    assert raw.until is not None
    stay, code = raw.stay.indices, raw.code.indices
    joined = (raw.until[:-1] == raw.time[1:]) & (stay[:-1] == stay[1:]) & (code[:-1] == code[1:])
    is_last = np.append(~(joined & alone[:-1] & alone[1:]), True)[: len(stay)]
    leads: Mask = (lapses & alone)[is_last][np.cumsum(is_last) - is_last]
    return leads


def add_periods(sink: Sink, parts: Sequence[RunningRows], stops_are_charted: bool) -> None:
    """A dose that was never stopped is given no end, so that the rows name it when it lapses."""
    raws, *columns = zip(*parts, strict=True)
    charting = RunningRows(join(raws), *map(np.concatenate, columns))
    if len(charting.line):
        raw, lapses = _periods(charting, sink.stays, stops_are_charted)
        assert raw.until is not None
        alone = _stand_alone(raw, sink.stays) & sink.stays.covers(raw.stay.indices, raw.time)
        as_charted = _lead_to(raw, alone, lapses)
        sink.add_unfiltered(take(replace(raw, until=np.where(lapses, NEVER, raw.until)), as_charted))
        sink.add(take(raw, ~as_charted))
