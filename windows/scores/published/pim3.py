"""PIM3 (Straney et al., Pediatr Crit Care Med 2013), as log-odds of death."""

import numpy as np

from windows.arrays import Floats
from windows.logistic import to_risk
from windows.rows import NUMBER
from windows.scores import first_hour as first
from windows.scores.declaration import Scale, ScoreTable
from windows.scores.spans import CHILDRENS_FIRST_HOUR, Span
from windows.scores.terms import diagnosed

VERY_HIGH_RISK = diagnosed("""
    cardiac_arrest cardiac_arrest_out_of_hospital severe_combined_immunodeficiency leukemia_or_lymphoma
    marrow_transplant liver_failure
""")
HIGH_RISK = diagnosed("""
    cerebral_hemorrhage cardiomyopathy_or_myocarditis hypoplastic_left_heart neurodegenerative
    necrotizing_enterocolitis
""")
LOW_RISK = diagnosed("""
    asthma bronchiolitis croup obstructive_sleep_apnea diabetic_ketoacidosis seizure_disorder
""")


def highest_tier(day: Span) -> Floats:
    return np.select(
        [VERY_HIGH_RISK(day) == 1, HIGH_RISK(day) == 1], [1.6225, 1.0725], -2.1766 * LOW_RISK(day)
    )


TABLE = ScoreTable(
    CHILDRENS_FIRST_HOUR,
    first.fixed_pupils(3.8233),
    first.elective(-0.5378),
    first.ventilated(0.9763),
    first.absolute_base_excess(0.0671),
    first.fio2_over_pao2(0.4214, unknown=0.23),
    first.systolic(lambda sbp: -0.0431 * sbp + 0.1716 * sbp**2 / 1000),
    first.recovery(bypass=-1.2246, cardiac=-0.8762, noncardiac=-1.5164),
    first.diagnosis(highest_tier),
)
SCORE = Scale("PIM3", 10, (TABLE,), constant=-1.7928, kind=NUMBER, needs_a_measurement=False, risk=to_risk)
