"""Labelled rows: hourly rows, each with its stay's outcome, to fit or evaluate a model on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from coefficients.model.model import FIRST_DAY, LABEL_COLUMNS, SEPSIS_COHORT_AGE, Cohort, Outcome
from coefficients.model.predictor import Columns
from coefficients.statistics.flow import NO_OUTCOME, NOT_AT_HOUR, NOT_SEPSIS, CohortFlow
from scorer.errors import UnusableInput
from scorer.runtime.prefetch import prefetch
from scorer.sources.source import Source
from scorer.studies.cohort import EVERY_STAY, Selection
from scorer.studies.thinning import ThinnedRows
from windows.arrays import Array
from windows.catalogue import ADULT_AGE
from windows.engine import rows_of, stay_chunks
from windows.events import Events
from windows.held import HELD_COLUMNS, held_inputs
from windows.plan import STANDARD_INPUTS, Plan

_CATEGORIES = ("stay_id", "patient_id", "source", "died_in", "unrecorded")
_USED = STANDARD_INPUTS.union(
    ("window_end", "discharge_time", "sepsis3"), LABEL_COLUMNS.values(), HELD_COLUMNS.values()
)
_NO_ROWS = "no hourly row within the stay"


def _ignore(note: str) -> None:
    pass


def labelled_rows(
    sources: Iterable[Source],
    plan: Plan,
    *,
    outcome: Outcome | None = None,
    cohort: Cohort = "all",
    adults_only: bool = True,
    every: int = 1,
    selection: Selection = EVERY_STAY,
    thinned: ThinnedRows | None = None,
    note: Callable[[str], None] = _ignore,
    flow: CohortFlow | None = None,
) -> pd.DataFrame:
    """The default outcome is death in the ICU if every source records it, and else death in hospital.

    With `every=6`, only hours 0, 6, 12 and so on are kept; hour 24 always is. `thinned` keeps the rows within
    a bound. `note` is told of the stays without an outcome, and `flow` counts all that are left out.
    """
    plan = replace(plan, features=(*plan.features, "sex"))
    flow, kept = flow or CohortFlow(), thinned or ThinnedRows()
    for source in sources:
        kept.start(source.name)
        chunks = stay_chunks(selection.chosen_events(source, flow, note))
        for stays, frame in prefetch(lambda events: _frame_of(events, plan), chunks):
            flow.exclude(_NO_ROWS, stays - frame["stay_id"].nunique())
            kept.add(_usable_rows(frame, cohort, adults_only, every, flow))
    return _label(kept.tables(), outcome, cohort, note, flow)


def label_table(
    frame: pd.DataFrame,
    name: str,
    *,
    outcome: Outcome | None = None,
    cohort: Cohort = "all",
    adults_only: bool = True,
    flow: CohortFlow | None = None,
) -> pd.DataFrame:
    """Like `labelled_rows`, for rows that `msofa score` wrote, with outcomes as words or as 0 and 1."""
    frame = frame.sort_values(["stay_id", "hour"], ignore_index=True)
    for column in LABEL_COLUMNS.values():
        if column in frame and not pd.api.types.is_numeric_dtype(frame[column]):
            frame[column] = frame[column].map({"alive": 0.0, "dead": 1.0}).astype(float)
    if "unrecorded" in frame:
        frame["unrecorded"] = frame["unrecorded"].map(
            lambda codes: " ".join(codes.split(";") if isinstance(codes, str) else codes), na_action="ignore"
        )
    flow = flow or CohortFlow()
    flow.stays += frame["stay_id"].nunique()
    return _label({name: _usable_rows(frame, cohort, adults_only, 1, flow)}, outcome, cohort, _ignore, flow)


def _frame_of(events: Events, plan: Plan) -> tuple[int, pd.DataFrame]:
    """How many stays the events are of, and their hourly rows."""
    rows = rows_of(events, plan)
    columns: dict[str, Array] = {
        name: rows[name]
        for name in rows.columns
        if name in _USED or name in plan.features or name.partition("_")[0] in plan.scores
    }
    for name in ("stay_id", "patient_id"):
        names = np.array([*rows.kinds[name].names, None], object)
        columns[name] = names[np.nan_to_num(rows[name], nan=-1).astype(np.int64)]
    lists = [" ".join(codes) for codes in rows.kinds["unrecorded"].lists]
    columns["unrecorded"] = np.array(lists, object)[rows["unrecorded"].astype(np.int64)]
    return int(np.count_nonzero(np.bincount(events.stay))), pd.DataFrame(columns)


def _without(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """`drop` leaves a block for each column, which makes pandas warn. `copy` joins them again."""
    return frame.drop(columns=list(columns), errors="ignore").copy()


def _usable_rows(
    frame: pd.DataFrame, cohort: Cohort, adults_only: bool, every: int, flow: CohortFlow
) -> pd.DataFrame:
    """The rows that may be learned from, each with its stay's outcomes, and with held values filled in."""
    held = held_inputs(cast(Columns, frame))
    frame = _without(frame.assign(**held), ["held", *HELD_COLUMNS.values()])
    absent = [
        name for name in (*LABEL_COLUMNS.values(), "patient_id", "age", "unrecorded") if name not in frame
    ]
    frame = frame.assign(**dict.fromkeys(absent, np.nan))
    stay = frame["stay_id"].factorize()[0]
    stays, rules = frame.groupby(stay), {}
    youngest = stays["age"].transform("min")
    if "discharge_time" in frame and "window_end" in frame:
        rules[_NO_ROWS] = ~(frame["discharge_time"] < frame["window_end"])
    if adults_only:
        rules[f"younger than {ADULT_AGE}"] = ~(youngest < ADULT_AGE)
        if "sofa" in frame:
            rules["no measurement for SOFA"] = frame["sofa"].notna()
    if cohort == "sepsis3":
        if "sepsis3" not in frame:
            raise UnusableInput("the sepsis3 cohort needs the column `sepsis3`")
        rules[f"younger than {SEPSIS_COHORT_AGE}"] = ~(youngest < SEPSIS_COHORT_AGE)
        rules[NOT_SEPSIS] = stays["sepsis3"].transform("max") == 1
    if every > 1:
        rules[NOT_AT_HOUR] = (frame["hour"] - FIRST_DAY) % every == 0
    keep = np.ones(len(frame), bool)
    for reason, meets in rules.items():
        before = np.count_nonzero(np.bincount(stay[keep]))
        keep &= meets.to_numpy()
        flow.exclude(reason, int(before - np.count_nonzero(np.bincount(stay[keep]))))
    return frame.assign(
        **{column: stays[column].transform("last") for column in LABEL_COLUMNS.values()},
        stay_hours=stays["hour"].transform("max"),
        patient_id=frame["patient_id"].where(
            frame["patient_id"].notna() & (frame["patient_id"] != ""), frame["stay_id"]
        ),
        unrecorded=frame["unrecorded"].where(frame["unrecorded"].notna(), "").astype(str),
    )[keep]


def _implied_deaths(table: pd.DataFrame, label: "pd.Series[float]") -> list[str]:
    """The ICU deaths without a hospital outcome that are to count as deaths in hospital.

    If 10% of the other stays have no label, 10% of the ICU deaths stay without one. So mortality stays true.
    """
    stays = table[["stay_id"]].assign(known=label.notna(), died=table[LABEL_COLUMNS["icu"]] == 1)
    stays = stays.drop_duplicates("stay_id")
    deaths, others = stays[stays["died"]], stays[~stays["died"]]
    wanted = math.ceil(len(deaths) * others["known"].sum() / max(len(others), 1)) - deaths["known"].sum()
    return sorted(deaths["stay_id"][~deaths["known"]])[: max(wanted, 0)]


def _label(
    tables: dict[str, pd.DataFrame],
    outcome: Outcome | None,
    cohort: Cohort,
    note: Callable[[str], None],
    flow: CohortFlow,
) -> pd.DataFrame:
    recorded = {
        name: [kind for kind, column in LABEL_COLUMNS.items() if table[column].notna().any()]
        for name, table in tables.items()
    }
    shared = [kind for kind in LABEL_COLUMNS if all(kind in kinds for kinds in recorded.values())]
    labelled = []
    for name in recorded:
        if (table := tables.pop(name)).empty:
            wanted = (
                "meets Sepsis-3, which needs antibiotics and cultures"
                if cohort == "sepsis3"
                else "has measurements"
            )
            raise UnusableInput(f"{name}: no adult stay {wanted}")
        if not recorded[name]:
            raise UnusableInput(
                f"{name}: no stay has an outcome (a `discharge` alive or dead, or a `hospital_outcome`)"
            )
        if outcome and outcome not in recorded[name]:
            raise UnusableInput(f"{name} records no {outcome} outcome: use --outcome {recorded[name][0]}")
        died_in = outcome or (shared or recorded[name])[0]
        label = table[LABEL_COLUMNS[died_in]]
        label = label.mask(table["stay_id"].isin(_implied_deaths(table, label)), 1)
        if unknown := table["stay_id"][label.isna()].nunique():
            stays = table["stay_id"].nunique()
            note(f"{name}: {unknown:,} of {stays:,} stays have no {died_in} outcome, and are left out")
        flow.exclude(NO_OUTCOME, unknown)
        table = table.drop(columns=list(LABEL_COLUMNS.values()))[label.notna()]
        labels = pd.DataFrame({"died": label.dropna() == 1, "died_in": died_in, "source": name})
        labelled.append(pd.concat([table, labels], axis=1))
    table = pd.concat(labelled, ignore_index=True)
    return table.assign(**{name: table[name].astype("category") for name in _CATEGORIES})
