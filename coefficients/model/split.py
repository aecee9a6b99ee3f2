"""The 8:1:1 split by patient, and the list of who was in which part.

An id can be guessed and tested against its digest, so the list is patient data: it is never part of a
model file.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import AfterValidator, ConfigDict

from coefficients.model.predictor import Stored
from windows.arrays import Array, Mask

if TYPE_CHECKING:
    import pandas as pd

TRAIN, VALIDATION, TEST, UNSEEN = range(4)

_NO_AGE = 255
_LISTED = np.dtype([("stay", ">u8"), ("patient", ">u8"), ("age", "u1"), ("part", "u1")])


def _digests(ids: Iterable[object]) -> Array:
    digests = (blake2b(str(name).encode(), digest_size=6, person=b"msofa split").digest() for name in ids)
    return np.array([int.from_bytes(digest) for digest in digests], np.uint64)


def assign_folds(table: "pd.DataFrame", folds: int, seed: int | str = 0) -> Array:
    """Each row's fold. Patients are shuffled and cut into equal folds, with the deaths spread evenly.

    The shuffle follows from the identifiers and the seed alone, so the order of rows changes nothing, and a
    few patients more or less move hardly anyone.
    """
    patient, patient_ids = table["patient_id"].factorize()
    died = np.bincount(patient, table["died"].to_numpy()) > 0
    order = np.argsort(_digests(f"{seed} {name}" if seed else name for name in patient_ids))
    fold = np.zeros(len(order), np.int64)
    for group in (order[died[order]], order[~died[order]]):
        fold[group] = np.arange(len(group)) * folds // max(len(group), 1)
    by_row: Array = fold[patient]
    return by_row


def assign_parts(table: "pd.DataFrame", seed: int = 0) -> Array:
    """TRAIN, VALIDATION or TEST for each labelled row."""
    part: Array = np.array([TRAIN] * 4 + [VALIDATION] + [TRAIN] * 4 + [TEST])[assign_folds(table, 10, seed)]
    return part


def _listed(stay_ids: Iterable[object], patient_ids: Iterable[object], ages: Array) -> Array:
    listed = np.zeros(len(ages), _LISTED)
    listed["stay"], listed["patient"] = _digests(stay_ids), _digests(patient_ids)
    listed["age"] = np.nan_to_num(ages, nan=_NO_AGE).clip(0, _NO_AGE)
    return listed


def _stays_of(table: "pd.DataFrame") -> tuple[Array, Array]:
    """The table's stays, and each row's index into them."""
    ids = [name for name in ("source", "stay_id", "patient_id") if name in table]
    stays = table.reindex(columns=[*ids, "age"]).groupby(ids, observed=True)
    each = stays["age"].max().reset_index()
    ages = each["age"].to_numpy(np.float64, na_value=np.nan)
    return _listed(each["stay_id"], each["patient_id"], ages), stays.ngroup().to_numpy()


def _read(packed: bytes) -> Array:
    return np.frombuffer(packed, _LISTED)


def _holds_stays(packed: bytes) -> bytes:
    if (_read(packed)["part"] >= UNSEEN).any():
        raise ValueError("there is no such part")
    return packed


_Stays = Annotated[bytes, AfterValidator(_holds_stays)]


class Split(Stored):
    """Each stay's age and part, under digests of its ids. The final fit uses TRAIN and VALIDATION."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    stays: _Stays = b""
    live: _Stays = b""  # those that live refits were fitted on
    partial: bool = False  # it descends from a model whose own list was not at hand

    @classmethod
    def of(cls, table: "pd.DataFrame", parts: Array) -> Self:
        listed, stay = _stays_of(table)
        listed["part"][stay] = parts
        return cls(stays=np.unique(listed).tobytes())

    @classmethod
    def of_live(cls, stay_ids: Iterable[str], patient_ids: Iterable[str], ages: Array) -> Self:
        return cls(live=_listed(stay_ids, patient_ids, ages).tobytes())

    def joined(self, other: "Split") -> "Split":
        """For a model fitted on both: a patient whom either was fitted on is held out no longer."""
        return Split(
            stays=self.stays + other.stays, live=self.live + other.live, partial=self.partial or other.partial
        )

    def without(self, stay_ids: Iterable[str]) -> "Split":
        """With no trace of these stays, nor of their patients' other stays."""
        known = _read(self.stays + self.live)
        patients = known["patient"][np.isin(known["stay"], _digests(stay_ids))]

        def rest(packed: bytes) -> bytes:
            return _read(packed)[~np.isin(_read(packed)["patient"], patients)].tobytes()

        return Split(stays=rest(self.stays), live=rest(self.live), partial=self.partial)

    def learned_live(self, patient_ids: Iterable[str]) -> Mask:
        return np.isin(_digests(patient_ids), _read(self.live)["patient"])

    def parts(self, table: "pd.DataFrame") -> Array:
        """TRAIN, VALIDATION, TEST or UNSEEN for each row, the same for all rows of a patient."""
        known, (asked, stay) = _read(self.stays + self.live), _stays_of(table)
        patient = np.unique(asked["patient"], return_inverse=True)[1]
        by_patient = np.full(len(asked), UNSEEN)
        for key in ("patient", "stay"):  # a table may lack the patients' ids
            found, part = _recognised(asked, known, key)
            np.minimum.at(by_patient, patient[found], part)
        by_row: Array = by_patient[patient[stay]]
        return by_row


def _recognised(asked: Array, known: Array, key: str) -> tuple[Array, Array]:
    """The indices of the asked stays whose id is known, and the parts that it is known in.

    Two hospitals may use the same ids, so the ages decide. If at least half of the ages agree within a
    year, every matching id is the same patient. Otherwise only a patient of exactly the same age is.
    """
    import pandas as pd

    here = pd.DataFrame({"id": asked[key], "age": asked["age"]}, dtype=np.int64).reset_index()
    there = pd.DataFrame({"id": known[key], "then": known["age"], "part": known["part"]}, dtype=np.int64)
    pairs = here.merge(there.drop_duplicates(), on="id")
    apart = (pairs["age"] - pairs["then"]).abs()
    dated = (pairs["age"] != _NO_AGE) & (pairs["then"] != _NO_AGE)
    nearest = apart[dated].groupby(pairs["index"]).min()
    if 2 * (nearest <= 1).sum() >= len(nearest):
        pairs = pairs[~dated | (apart == pairs["index"].map(nearest))]
    else:
        pairs = pairs[(apart == 0) & (key == "patient")]
    return pairs["index"].to_numpy(), pairs["part"].to_numpy()
