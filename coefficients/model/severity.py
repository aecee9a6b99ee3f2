"""What "worse" means for each variable behind SOFA."""

from typing import NamedTuple

from windows.arrays import Array, Mask
from windows.catalogue import DRUGS


class Severity(NamedTuple):
    """Four values of a variable, from well to ill."""

    normal: float  # stands for an unmeasured value: 0 points in SOFA, and inside the adult reference range
    healthy: float  # the last value that is no finding
    failed: float  # where its organ gets 4 points
    extreme: float

    @property
    def sign(self) -> int:
        """1 if higher is worse, and -1 if lower is."""
        return 1 if self.extreme > self.normal else -1


# The dose of norepinephrine that 1 ug/kg/min stands for (Goradia et al., J Crit Care 2021). That formula
# has no dobutamine, which counts like dopamine, as in the vasoactive-inotropic score (Gaies et al. 2010).
NOREPINEPHRINE_EQUIVALENT = {"norepinephrine": 1.0, "epinephrine": 1.0, "dopamine": 0.01, "dobutamine": 0.01}

# The limits are SOFA's cut points, with these exceptions. A PaO2 of 80 is the low end of its reference
# range. 840 mL of urine is oliguria (0.5 mL/kg/h) at 70 kg. A P/F ratio under 100 takes a PaO2 of
# 40, an FiO2 of 80, or a share of each. Ventilation and MAP cannot give 4 points alone.
SEVERITY = {
    "pao2": Severity(95.0, 80.0, 40.0, 25.0),
    "fio2": Severity(21.0, 21.0, 80.0, 100.0),
    "ventilated": Severity(0.0, 0.0, 1.0, 1.0),
    "platelets": Severity(250.0, 150.0, 20.0, 2.0),
    "bilirubin": Severity(0.6, 1.19, 12.0, 40.0),
    "creatinine": Severity(0.9, 1.19, 5.0, 12.0),
    "urine": Severity(2000.0, 840.0, 200.0, 0.0),
    "gcs": Severity(15.0, 15.0, 5.0, 3.0),
    "map": Severity(80.0, 70.0, 40.0, 25.0),
    **{
        drug: Severity(0.0, 0.0, 0.1 / NOREPINEPHRINE_EQUIVALENT[drug], 1 / NOREPINEPHRINE_EQUIVALENT[drug])
        for drug in DRUGS
    },
    "pf_ratio": Severity(450.0, 400.0, 100.0, 40.0),
}
# A model's column with the worst value of 24 h, if it is not named like the variable.
WORST_COLUMN = {"pf_ratio": "pf_ratio_min"}


def is_healthy(variable: str, values: Array) -> Mask:
    """A null is healthy, unless it is an unknown dose."""
    scale = SEVERITY[variable]
    beyond = scale.sign * (values - scale.healthy)
    healthy: Mask = beyond <= 0 if variable in DRUGS else ~(beyond > 0)
    return healthy
