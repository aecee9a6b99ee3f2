"""The Paediatric Index of Mortality (Shann et al., Intensive Care Med 1997), as log-odds of death."""

from windows.logistic import to_risk
from windows.rows import NUMBER
from windows.scores import first_hour as first
from windows.scores.declaration import Scale, ScoreTable
from windows.scores.spans import CHILDRENS_FIRST_HOUR
from windows.scores.terms import diagnosed

SPECIFIED = diagnosed("""
    cardiac_arrest_out_of_hospital severe_combined_immunodeficiency leukemia_or_lymphoma cerebral_hemorrhage
    cardiomyopathy_or_myocarditis hypoplastic_left_heart hiv iq_below_35 neurodegenerative
""")
TABLE = ScoreTable(
    CHILDRENS_FIRST_HOUR,
    first.fixed_pupils(2.357),
    first.elective(-1.552),
    first.ventilated(1.342),
    first.absolute_base_excess(0.071),
    first.fio2_over_pao2(0.415),
    first.systolic(lambda sbp: 0.021 * abs(sbp - 120)),
    first.diagnosis(lambda day: 1.826 * SPECIFIED(day)),
)
SCORE = Scale("PIM", 8, (TABLE,), constant=-4.873, kind=NUMBER, needs_a_measurement=False, risk=to_risk)
