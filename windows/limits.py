"""The time limits of stays and events, and how far back each rule looks. This loads no compiled code."""

from windows.arrays import DAY, HOUR, MINUTE, NEVER
from windows.catalogue import CATALOGUE, VASOACTIVES

LONGEST_STAY = 1000 * DAY
TOO_LONG = f"a stay may last at most {LONGEST_STAY // DAY:,} days"

KEPT_DAYS = 8  # how long a live stay keeps its data, from their arrival
ENDED_KEPT_FOR = 180 * DAY  # how long an ended stay waits for its hospital outcome
AHEAD_OF_ARRIVAL = 1 * HOUR
PARKED_AFTER = 72 * HOUR


FIO2_HOLDS = 4 * HOUR
FIO2_HOLDS_ON_SUPPORT = 24 * HOUR
PEEP_HOLDS = 24 * HOUR
GCS_PART_HOLDS = 6 * HOUR
SEDATION_CLEARS = 24 * HOUR
DRUG_COUNTS_AFTER = 60 * MINUTE
LONGEST_DRUG_BREAK = 5 * MINUTE
RATE_LAPSES = 24 * HOUR

ANTIBIOTIC_AFTER_CULTURE = 72 * HOUR
CULTURE_AFTER_ANTIBIOTIC = 24 * HOUR
ONSET_BEFORE_SUSPICION = 48 * HOUR
ONSET_AFTER_SUSPICION = 24 * HOUR

# How far before a window each code is read and kept. Its last events before that are kept too.
LOOKBACK = {
    "fio2": FIO2_HOLDS_ON_SUPPORT,
    "oxygen_flow": FIO2_HOLDS_ON_SUPPORT + FIO2_HOLDS,  # the flow at the time of that FiO2
    "weight": NEVER,  # each is judged by those before it
    **dict.fromkeys(("sedation", "ventilation"), SEDATION_CLEARS),
    **dict.fromkeys(("gcs_eye", "gcs_verbal", "gcs_motor", "refused"), GCS_PART_HOLDS),
    "peep": PEEP_HOLDS,
    **dict.fromkeys(VASOACTIVES, DRUG_COUNTS_AFTER + LONGEST_DRUG_BREAK),
    **dict.fromkeys(("chronic_disease", "coded_disease", "admission_diagnosis"), NEVER),  # lists
    **dict.fromkeys(("antibiotic", "culture", "screening_culture"), 2 * ANTIBIOTIC_AFTER_CULTURE),
    **dict.fromkeys(("admit", "transfer", "discharge", "hospital_outcome"), NEVER),
}

HELD_FOR = 4 * DAY  # how long a model keeps a variable that is no longer measured
HELD_REACH = HELD_FOR + 2 * DAY  # how old a reading in the longest held window can be
# A held window ends at its variable's last reading. So each code is also read and kept before that of these.
HELD_WITH: dict[str, tuple[str, ...]] = {
    name: (name,) for name, variable in CATALOGUE.items() if variable.kind == "measurement"
}
_GCS = ("gcs", "gcs_eye", "gcs_verbal", "gcs_motor")
HELD_WITH |= dict.fromkeys((*_GCS, "refused"), _GCS)
HELD_WITH |= dict.fromkeys(("fio2", "oxygen_flow"), ("fio2", "oxygen_flow", "pao2"))
HELD_WITH |= {"ventilation": ("pao2",), "irrigation": ("urine",), "sbp": ("sbp", "dbp")}
