"""In a finished source, an `admit` after that id's discharge starts a stay of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from windows.arrays import ALWAYS, NEVER, Ints, Mask
from windows.catalogue import NUMBER
from windows.events import Events
from windows.log import Log, code_mask

_BOUNDS = code_mask(["admit", "discharge"])
_OF_ONE_STAY = code_mask(["admit", "discharge", "transfer", "hospital_outcome"])
_OF_THE_PATIENT = code_mask(["age", "sex", "height", "weight"])

Gap = tuple[int, int]  # a discharge and the admission that follows it


def _gaps(admits: list[int], discharges: list[int]) -> list[Gap]:
    """A discharge before the only admission is taken for a wrong time, unless another discharge follows."""
    gaps: list[Gap] = []
    for discharge in discharges:
        if gaps and discharge <= gaps[-1][1]:
            continue
        began = admits[0] < discharge or discharges[-1] > admits[0] > discharge
        if began and (back := next((admit for admit in admits if admit >= discharge), None)) is not None:
            gaps.append((discharge, back))
    return gaps


def _belongs(code: Ints, time: Ints, before: Gap, after: Gap) -> Mask:
    """Which events are of the stay between two gaps. A reading within a gap counts for both its stays."""
    (left, admitted), (_, back) = before, after
    discharge = code == NUMBER["discharge"]
    of_one_stay = np.where(discharge, (time > admitted) & (time <= back), (time >= admitted) & (time < back))
    of_any = ((time > left) | (time >= admitted) | _OF_THE_PATIENT[code]) & (time < back)
    return np.where(_OF_ONE_STAY[code], of_one_stay, of_any)


def split_readmissions(events: Events, all_ids: Sequence[str]) -> tuple[Events, list[str]]:
    """The events with each readmission as a stay named like `A#2`, and those new names.

    No new name is one of `all_ids`, the ids of the whole source.
    """
    bounds = events.take(np.flatnonzero(_BOUNDS[events.code]))
    repeated = np.bincount(bounds.stay, minlength=len(events.stay_ids)) > 2
    if not repeated.any():
        return events, []
    log = Log.of(bounds.take(repeated[bounds.stay]))
    admits, discharges = log.read(NUMBER["admit"]), log.read(NUMBER["discharge"])
    candidates = np.flatnonzero(repeated[events.stay])
    candidates = candidates[np.argsort(events.stay[candidates], kind="stable")]
    offsets = np.searchsorted(events.stay[candidates], np.arange(len(events.stay_ids) + 1))

    ids, taken = list(events.stay_ids), set(all_ids)
    stays_put, moved, moved_to = np.ones(len(events), bool), [], []
    for stay in np.flatnonzero(repeated).tolist():
        times = (of.time[of.offsets[stay] : of.offsets[stay + 1]].tolist() for of in (admits, discharges))
        admitted, discharged = times
        if not admitted or not (gaps := _gaps(admitted, discharged)):
            continue
        own = candidates[offsets[stay] : offsets[stay + 1]]
        code, time = events.code[own], events.time[own]
        stays_put[own] = _belongs(code, time, (ALWAYS, ALWAYS), gaps[0])
        for number, (before, after) in enumerate(zip(gaps, [*gaps[1:], (NEVER, NEVER)], strict=True), 2):
            name = f"{ids[stay]}#{number}"
            while name in taken:
                name += "#"
            moved.append(own[_belongs(code, time, before, after)])
            moved_to.append(np.full(len(moved[-1]), len(ids), np.int32))
            ids.append(name)
            taken.add(name)
    if not moved:
        return events, []
    split = events.take(np.concatenate([np.flatnonzero(stays_put), *moved]))
    stay_of = np.concatenate([events.stay[stays_put], *moved_to])
    return replace(split, stay_ids=ids, stay=stay_of), ids[len(events.stay_ids) :]
