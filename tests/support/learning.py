"""Runs the rounds of the live refit without a broker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from coefficients.model.model import Model, Outcome, Recalibration
from coefficients.model.windowed import Windowed
from coefficients.refit.promotion import Contest, play_round
from coefficients.refit.stays import FollowedStay, is_kept
from coefficients.statistics.discrimination import concordance


def spoiled(model: Model) -> Model:
    """It overstates the risk, ignores urine and bilirubin, and triples the weight of MAP."""
    assert isinstance(model.predictor, Windowed)
    factors = [{"urine": 0, "bilirubin": 0, "map": 3}.get(name, 1) for name in model.inputs]
    windows = [
        window.model_copy(update={"coefficients": np.multiply(window.coefficients, factors).tolist()})
        for window in model.predictor.windows
    ]
    return model.changed(
        predictor=Windowed(terms=model.predictor.terms, windows=windows),
        recalibration=Recalibration(intercept=0, slope=0.6),
    )


def ended_stays(table: pd.DataFrame, inputs: Sequence[str]) -> list[FollowedStay]:
    """Labelled rows as the learner would hold them."""
    stays: dict[str, FollowedStay] = {}
    labels = table[["stay_id", "patient_id", "hour", "died_in", "died"]].astype({"hour": int})
    for (name, patient, hour, outcome, died), values in zip(
        labels.itertuples(index=False), table[sorted(inputs)].to_numpy("<f4"), strict=True
    ):
        if name not in stays:
            stays[name] = FollowedStay(name, patient, len(stays), discharged=True, died={outcome: died})
        if is_kept(name, hour):
            stays[name].inputs[hour] = values.tobytes()
    return [stay for stay in stays.values() if stay.inputs]


def learn(model: Model, stays: Sequence[FollowedStay], outcome: Outcome, at_once: int = 100) -> list[Model]:
    """Each model that served, as the stays settle some at a time."""
    stays, served, contest = [replace(stay) for stay in stays], [model], Contest()
    for settled in range(at_once, len(stays) + at_once, at_once):
        unfinished = True
        while unfinished:
            contest, judged, _, winner, unfinished = play_round(
                served[-1], model, stays[:settled], outcome, contest
            )
            served += [winner] if winner else []
            for stay in judged:
                stay.judged = True
    return served


def shuffled_outcomes(stays: Sequence[FollowedStay], seed: int) -> list[FollowedStay]:
    order = np.random.default_rng(seed).permutation(len(stays))
    return [replace(stay, died=stays[other].died) for stay, other in zip(stays, order, strict=True)]


def judge(model: Model, table: pd.DataFrame) -> tuple[float, float, float]:
    """The AUROC at hours 24 and 48, and observed over expected deaths in all hours."""
    risk, died, hour = model.predict(table).risk, table["died"].to_numpy(), table["hour"].to_numpy()
    at_24, at_48 = (concordance(died[hour == end], risk[hour == end]) for end in (24, 48))
    return at_24, at_48, died.sum() / risk.sum()
