"""PIM2 (Slater et al., Intensive Care Med 2003), as log-odds of death."""

from windows.logistic import to_risk
from windows.rows import NUMBER
from windows.scores import first_hour as first
from windows.scores.declaration import Scale, ScoreTable
from windows.scores.spans import CHILDRENS_FIRST_HOUR
from windows.scores.terms import diagnosed

HIGH_RISK = diagnosed("""
    cardiac_arrest cardiac_arrest_out_of_hospital severe_combined_immunodeficiency leukemia_or_lymphoma
    cerebral_hemorrhage cardiomyopathy_or_myocarditis hypoplastic_left_heart hiv liver_failure
    neurodegenerative
""")
LOW_RISK = diagnosed("asthma bronchiolitis croup obstructive_sleep_apnea diabetic_ketoacidosis")
RECOVERY, BYPASS = -1.0244, 0.7507

TABLE = ScoreTable(
    CHILDRENS_FIRST_HOUR,
    first.fixed_pupils(3.0791),
    first.elective(-0.9282),
    first.ventilated(1.3352),
    first.absolute_base_excess(0.104),
    first.fio2_over_pao2(0.2888),
    first.systolic(lambda sbp: 0.01395 * abs(sbp - 120)),
    first.recovery(noncardiac=RECOVERY, cardiac=RECOVERY, bypass=RECOVERY + BYPASS),
    first.diagnosis(lambda day: 1.6829 * HIGH_RISK(day) - 1.577 * LOW_RISK(day)),
)
SCORE = Scale("PIM2", 9, (TABLE,), constant=-4.8841, kind=NUMBER, needs_a_measurement=False, risk=to_risk)
