"""The codes that events carry, as declared in `catalogue.toml`."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Literal


@dataclass(frozen=True)
class Variable:
    """A code that events may carry. The head of `catalogue.toml` describes the fields."""

    name: str
    number: int
    kind: Literal["marker", "fact", "measurement", "setting", "drug"]
    unit: str = ""
    unit_required: bool = False
    own_unit: str = ""
    units: dict[str, float | list[float]] = field(default_factory=dict)
    range: list[float] = field(default_factory=list)
    positive: bool = False
    whole: bool = False
    fraction: bool = False
    monitor: bool = False
    words: dict[str, float] = field(default_factory=dict)

    @property
    def word_of(self) -> dict[float, str]:
        """The word for each number. Of several spellings, the first is taken."""
        return {number: word for word, number in reversed(self.words.items())}

    @property
    def own_unit_factor(self) -> float:
        """What turns a value kept in `own_unit` into `unit`."""
        factor = self.units.get(self.own_unit, 1.0)
        assert not isinstance(factor, list)
        return factor


CATALOGUE = {
    name: Variable(name, **entry)
    for name, entry in tomllib.loads((files("windows") / "catalogue.toml").read_text("utf-8")).items()
}
BY_NUMBER = {variable.number: variable for variable in CATALOGUE.values()}
NUMBER = {name: variable.number for name, variable in CATALOGUE.items()}

DRUGS = ("norepinephrine", "epinephrine", "dopamine", "dobutamine")
VASOACTIVES = (*DRUGS, "vasopressin", "phenylephrine", "other_vasoactive")
ORGANS = ("respiration", "coagulation", "liver", "cardiovascular", "cns", "renal")
_BESIDES_DRUGS = ("pao2", "fio2", "ventilated", "platelets", "bilirubin", "creatinine", "urine", "gcs", "map")
RAW_VARIABLES = (*_BESIDES_DRUGS, *DRUGS)
INFUSIONS = (*VASOACTIVES, "sedation")
ADULT_AGE = 16

# Values that stand for a word.
UNKNOWN_DOSE = -1.0
AT_A_RATE = CATALOGUE["sedation"].words["running"]  # of an infusion that has no dose
INTUBATED = CATALOGUE["gcs_verbal"].words["intubated"]
NONINVASIVE = CATALOGUE["ventilation"].words["noninvasive"]
INVASIVE = CATALOGUE["ventilation"].words["invasive"]
