"""Quick SOFA (Singer et al., JAMA 2016), from the latest observations. Two points are positive."""

from windows.bands import Bands
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import ADULTS_NOW
from windows.scores.terms import GCS_CODES, latest, latest_consciousness

NOT_ALERT = Bands("0 |1| 1")
LOW_GCS = {"below-15": Bands("1 |15| 0"), "below-14": Bands("1 |14| 0")}  # by the rule `qsofa_gcs`

TABLE = ScoreTable(
    ADULTS_NOW,
    latest("respiratory_rate", "0 |22| 1"),
    latest("sbp", "1 |>100| 0"),
    Term(
        "gcs",
        lambda now: latest_consciousness(now, NOT_ALERT, LOW_GCS[now.hours.rules.qsofa_gcs]),
        ("avpu", *GCS_CODES),
    ),
)
SCORE = Scale("qSOFA", number=6, tables=(TABLE,))
