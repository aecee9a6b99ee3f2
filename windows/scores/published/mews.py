"""The Modified Early Warning Score (Subbe et al., QJM 2001), from the latest observations."""

from windows.bands import Bands
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import ADULTS_NOW
from windows.scores.terms import GCS_CODES, latest, latest_consciousness

AVPU = Bands("0 |1| 1 |2| 2 |3| 3")  # alert, reacts to voice, to pain, unresponsive
AVPU_FROM_GCS = Bands("3 |4| 2 |10| 1 |14| 0")  # the paper has no GCS: these bands are ricu's

TABLE = ScoreTable(
    ADULTS_NOW,
    latest("sbp", "3 |>70| 2 |>80| 1 |>100| 0 |200| 2"),
    latest("heart_rate", "2 |>40| 1 |>50| 0 |>100| 1 |>110| 2 |130| 3"),
    latest("respiratory_rate", "2 |9| 0 |15| 1 |21| 2 |30| 3"),
    latest("temperature", "2 |35| 0 |38.5| 2"),
    Term("avpu", lambda now: latest_consciousness(now, AVPU, AVPU_FROM_GCS), ("avpu", *GCS_CODES)),
)
SCORE = Scale("MEWS", number=5, tables=(TABLE,))
