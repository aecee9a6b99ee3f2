"""The rules that HL7 and FHIR share for an observation: whether it counts, and what is said if not."""

import re
from collections.abc import Sequence, Set

from scorer.interop.clock import Clock
from scorer.interop.messages import Findings, Omission, Part, Reading, Status
from scorer.interop.values import UNRECOGNISED_UNIT, number_in, written_quantity
from scorer.vocabulary.codes import Meaning
from scorer.vocabulary.words import as_events
from windows.catalogue import CATALOGUE, DRUGS, INFUSIONS
from windows.intake import rejection
from windows.limits import AHEAD_OF_ARRIVAL
from windows.units import conversion

PRESSURES = ("sbp", "dbp", "map")
VESSELS = frozenset({"arterial", "not_arterial"})
_GASES = ("pao2", "paco2", "sao2", "ph", "base_excess")
_AT_THE_BEDSIDE = ("fio2", "oxygen_flow", "urine", "peep", "aa_gradient")
OF_BLOOD = frozenset(
    name
    for name, variable in CATALOGUE.items()
    if variable.kind == "measurement" and not (variable.monitor or variable.whole or variable.words)
    if name not in _AT_THE_BEDSIDE
)
_RANGE = re.compile(r"([0-9.]+) ?[-–] ?([0-9.]+)")
_WORSE_END = {
    **dict.fromkeys(("pao2", "platelets", "urine", "map", "sbp", "dbp", "spo2"), min),
    **dict.fromkeys(("gcs", "gcs_eye", "gcs_verbal", "gcs_motor"), min),
    **dict.fromkeys(("fio2", "oxygen_flow", "bilirubin", "creatinine"), max),
}


def specimen_fault(meaning: Meaning, label: Set[str], specimen: Set[str], order: Set[str]) -> str | None:
    """Why a result of blood does not count, given the qualifiers of its label, its specimen and its order.

    The order's name is the weakest evidence: a creatinine clearance has a result of urine and one of serum.
    """
    stated = label | specimen
    if "fluid" in label or ("fluid" in specimen and "blood" not in specimen):
        return "not_blood"
    if "fluid" in order and not {"blood", "arterial", "not_arterial"} & (stated | order):
        return "not_blood"
    if meaning.code not in _GASES:
        return None
    said = VESSELS & stated or (set() if order >= VESSELS else VESSELS & order)  # one order may serve both
    if "not_arterial" in said:
        return "not_arterial"  # a venous gas taken for an arterial one would score as respiratory failure
    return "no_specimen" if meaning.arterial and not said else None


def within_range(code: str, low: float | None, high: float | None) -> float | None:
    """A result given as a range counts as its worse end, or as its middle where neither end is worse."""
    if low is None or high is None:
        return high if low is None else low
    if low > high:
        return None
    return _WORSE_END[code](low, high) if code in _WORSE_END else (low + high) / 2


def written_result(code: str, text: str, units: list[str]) -> tuple[float | None, list[str]]:
    """The value and the unit of a text that is a range, or a number with a unit that no other contradicts."""
    if code in _WORSE_END and (ends := _RANGE.fullmatch(text)):
        low, high = map(number_in, ends.groups())
        return None if low is None or high is None else within_range(code, low, high), units
    found, stated = written_quantity(code, [text]), {conversion(code, unit) for unit in units if unit}
    return found if found and (not stated or conversion(code, found[1][0]) in stated) else (None, units)


def is_single_dose(code: str, units: Sequence[str]) -> bool:
    """Whether a drug's unit is a mass, as of a push. An hour's volume in mL may still be an infusion's."""
    return code in INFUSIONS and any(conversion(DRUGS[0], f"{unit}/min") for unit in units if unit)


def refusal_of(reading: Reading) -> list[Reading]:
    """The marker that tells a row of a reading that could not be used, if the reading is an input of SOFA."""
    if reading.time is None or reading.code not in CATALOGUE["refused"].words:
        return []
    item, device = f"refused {reading.item}", reading.device
    return [Reading("refused", reading.time, reading.code, "", Status.FINAL, reading.order, item, device)]


def name_if_rejected(reading: Reading, part: Part, clock: Clock, findings: Findings) -> None:
    """Tell the sender of a reading that a worker will reject. It is published, so that the row tells too."""
    for code, value in as_events(reading.code, reading.value):
        if found := rejection(code, value, reading.unit):
            reason, detail = found
            detail = detail.replace(repr(UNRECOGNISED_UNIT), "this unit")
            findings.omissions.append(Omission(part, reason, detail))
            return
    if clock.now and reading.time and reading.time > clock.now + AHEAD_OF_ARRIVAL:
        findings.omissions.append(Omission(part, "ahead_of_time", "its time is over an hour in the future"))
