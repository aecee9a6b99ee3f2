"""APPS (Villar et al., Crit Care Med 2016): age, PaO2/FiO2 and plateau pressure 24 h after ARDS began."""

from windows.scores import lung_injury
from windows.scores.declaration import Scale, ScoreTable, Term
from windows.scores.spans import day_after
from windows.scores.terms import GAS_CODES, fact, latest

TABLE = ScoreTable(
    day_after("ARDS", lung_injury.onset("mild"), lung_injury.CODES),
    fact("age", "1 |47| 2 |>66| 3", unknown=1),
    Term("pf_ratio", latest("pf_ratio", "3 |105| 2 |>158| 1").points, GAS_CODES, unknown=1),
    latest("plateau_pressure", "1 |27| 2 |>30| 3", unknown=1),
)
SCORE = Scale("APPS", number=4, tables=(TABLE,), needs_a_measurement=False)  # a gas opens its window
