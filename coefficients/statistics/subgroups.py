"""A study's figures for each age band, sex, type of ICU and so on."""

import numpy as np
import pandas as pd

from coefficients.statistics.assessment import Ranking
from coefficients.statistics.study import Study, rows_by
from windows.catalogue import CATALOGUE

Subgroups = dict[str, dict[str, Ranking]]  # by characteristic, and then by its value

_AGE_BANDS = {0: "under 1", 1: "1–4", 5: "5–15", 16: "16–49", 50: "50–64", 65: "65–79", 80: "80 and over"}
_YES_OR_NO = {0.0: "no", 1.0: "yes"}
_WORDS = {
    **{
        fact: {code: word.replace("_", " ") for code, word in CATALOGUE[fact].word_of.items()}
        for fact in ("sex", "icu_type", "admission_type")
    },
    "ventilated": _YES_OR_NO,
    "sepsis3": _YES_OR_NO,
}


def subgroups(stays: Study) -> Subgroups:
    """By each characteristic that the rows have, if it divides them."""
    table = stays.table
    groups = {name: table[name].map(words) for name, words in _WORDS.items() if name in table} | stays.groups
    if "age" in table:
        bands = pd.cut(table["age"], [*_AGE_BANDS, np.inf], right=False, labels=list(_AGE_BANDS.values()))
        groups = {"age": bands} | groups
    found = {
        name: {str(word): stays.ranking(rows) for word, rows in rows_by(words).items()}
        for name, words in groups.items()
    }
    return {name: rankings for name, rankings in found.items() if len(rankings) > 1 or name in stays.groups}
