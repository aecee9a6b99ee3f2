"""How far before a window each rule looks. A live stay keeps, and a recomputation reads, no more."""

from windows.arrays import HOUR, MINUTE, NEVER
from windows.catalogue import DRUGS

FIO2_HOLDS = 4 * HOUR
FIO2_HOLDS_ON_SUPPORT = 24 * HOUR
PEEP_HOLDS = 24 * HOUR
GCS_PART_HOLDS = 6 * HOUR
SEDATION_CLEARS = 24 * HOUR
DRUG_COUNTS_AFTER = 60 * MINUTE
LONGEST_DRUG_BREAK = 5 * MINUTE

ANTIBIOTIC_AFTER_CULTURE = 72 * HOUR
CULTURE_AFTER_ANTIBIOTIC = 24 * HOUR
ONSET_BEFORE_SUSPICION = 48 * HOUR
ONSET_AFTER_SUSPICION = 24 * HOUR

# Besides these, every code keeps its last events from before the look-back.
LOOKBACK = {
    "fio2": FIO2_HOLDS_ON_SUPPORT,
    "sedation": SEDATION_CLEARS,
    **dict.fromkeys(("gcs_eye", "gcs_verbal", "gcs_motor"), GCS_PART_HOLDS),
    "peep": PEEP_HOLDS,
    **dict.fromkeys(
        (*DRUGS, "vasopressin", "phenylephrine", "other_vasoactive"), DRUG_COUNTS_AFTER + LONGEST_DRUG_BREAK
    ),
    **dict.fromkeys(("chronic_disease", "coded_disease", "admission_diagnosis"), NEVER),  # lists
    **dict.fromkeys(("antibiotic", "culture", "screening_culture"), 2 * ANTIBIOTIC_AFTER_CULTURE),
    **dict.fromkeys(("admit", "transfer", "discharge", "hospital_outcome"), NEVER),
}
