"""The 8:1:1 split by patient, and how a model remembers it without keeping identifiers."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field

from coefficients.predictors.predictor import Stored
from windows.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

TRAIN, VALIDATION, TEST, UNSEEN = range(4)

_NO_AGE = 255
_DIGEST_BYTES = 6  # eight characters of base64, never padded
Digests = Annotated[str, Field(pattern=r"^(?:[A-Za-z0-9+/]{8})*$")]


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=_DIGEST_BYTES, person=b"msofa split").digest()


def deal(table: "pd.DataFrame", hands: int) -> Array:
    """Each row's hand, when patients are shuffled and cut into equal hands, survivors and others apart.

    The shuffle follows from the identifiers alone, so the order of rows changes nothing, and a few
    patients more or less move hardly anyone.
    """
    patient, patient_ids = table["patient_id"].factorize()
    died = np.bincount(patient, table["died"].to_numpy()) > 0
    order = np.argsort(np.array([_digest(str(name)) for name in patient_ids]))
    hand = np.zeros(len(order), np.int64)
    for group in (order[died[order]], order[~died[order]]):
        hand[group] = np.arange(len(group)) * hands // max(len(group), 1)
    by_row: Array = hand[patient]
    return by_row


def assign_parts(table: "pd.DataFrame") -> Array:
    """TRAIN, VALIDATION or TEST for each labelled row."""
    part: Array = np.array([TRAIN] * 4 + [VALIDATION] + [TRAIN] * 4 + [TEST])[deal(table, 10)]
    return part


def fingerprint(patient_id: str, years: int = _NO_AGE) -> bytes:
    """The age tells apart two hospitals' patients of one number."""
    return _digest(f"{patient_id}\0{years}")


def _fingerprints(table: "pd.DataFrame") -> tuple[Array, list[bytes]]:
    """Each row's index into the digests."""
    patient, patient_ids = table["patient_id"].factorize()
    age = (
        table["age"].to_numpy(np.float64, na_value=np.nan) if "age" in table else np.full(len(table), np.nan)
    )
    years = np.nan_to_num(age, nan=_NO_AGE).clip(0, _NO_AGE).astype(np.int64)
    distinct, which = np.unique(patient * 256 + years, return_inverse=True)
    names = list(patient_ids)
    return which, [fingerprint(names[key // 256], key % 256) for key in distinct.tolist()]


class Split(Stored):
    """Digests of the patients in each part. The final fit uses the first two."""

    train: Digests = ""
    validation: Digests = ""
    test: Digests = ""
    live: Digests = ""  # those whom live refits were fitted on

    @classmethod
    def of(cls, table: "pd.DataFrame", parts: Array) -> Self:
        which, digests = _fingerprints(table)
        train, validation, test = (
            _pack({digests[index] for index in np.unique(which[parts == part])})
            for part in (TRAIN, VALIDATION, TEST)
        )
        return cls(train=train, validation=validation, test=test)

    def joined(self, other: "Split") -> "Split":
        """For a model fitted on both: a patient whom either was fitted on is held out no longer."""
        train = set().union(*map(_unpack, (self.train, self.live, other.train, other.live)))
        validation = (_unpack(self.validation) | _unpack(other.validation)) - train
        test = (_unpack(self.test) | _unpack(other.test)) - train - validation
        return Split(train=_pack(train), validation=_pack(validation), test=_pack(test))

    def with_live(self, fingerprints: Iterable[bytes]) -> Self:
        return self.model_copy(update={"live": _pack(self.learned_live().union(fingerprints))})

    def learned_live(self) -> set[bytes]:
        return _unpack(self.live)

    def parts(self, table: "pd.DataFrame") -> Array:
        """TRAIN, VALIDATION, TEST or UNSEEN for each row, the same for all rows of a patient."""
        known = {
            digest: part
            for part, packed in (
                (TEST, self.test),
                (VALIDATION, self.validation),
                (TRAIN, self.train + self.live),
            )
            for digest in _unpack(packed)
        }
        which, digests = _fingerprints(table)
        patient, patient_ids = table["patient_id"].factorize()
        by_patient = np.full(len(patient_ids), UNSEEN)
        np.minimum.at(by_patient, patient, np.array([known.get(d, UNSEEN) for d in digests], int)[which])
        by_row: Array = by_patient[patient]
        return by_row


def _pack(digests: set[bytes]) -> str:
    return b64encode(b"".join(sorted(digests))).decode()


def _unpack(packed: str) -> set[bytes]:
    joined = b64decode(packed)
    return {joined[start : start + _DIGEST_BYTES] for start in range(0, len(joined), _DIGEST_BYTES)}
