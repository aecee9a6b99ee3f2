"""mSOFA for scikit-learn."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from coefficients.fitting.cases import Cases
from coefficients.fitting.constraints import Constraints
from coefficients.fitting.course import with_course
from coefficients.fitting.msofa import RIDGE, SMOOTHING, TAIL, constrained_terms, sofa_gradient, term_for
from coefficients.fitting.stay_hours import StayHours
from coefficients.fitting.windowed import WindowedFit, schedule_for, supported_until
from coefficients.model.model import LABEL_COLUMNS, Model, Outcome
from coefficients.model.split import TRAIN, Split
from coefficients.model.windowed import Windowed
from windows.arrays import HOUR, Array, Floats, Mask
from windows.catalogue import RAW_VARIABLES
from windows.held import HELD_COLUMNS, held_inputs
from windows.limits import LONGEST_STAY
from windows.logistic import to_risk

_LAST_HOUR = LONGEST_STAY // HOUR + 1


class MSofa(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A logistic regression for each window of the stay, with unmeasured values taken as normal.

    `X` is a table with the 13 raw variables and `hour`, such as `scorer.score` returns. Its held values,
    such as `gcs_held`, stand in for the raw ones, and its other columns are ignored.

    Without `hour` there is one window. An array of 13 columns holds the raw
    variables, in the order of `windows.catalogue.RAW_VARIABLES`. Of any other input each column is a
    term, and its median stands for normal.

    `scorer.fit` is easier: it finds each stay's outcome, and splits by patient. Here you do both yourself, so
    two mistakes are refused: a death that labels only one row of its stay, and a test on other hours of the
    training stays. The estimator keeps digests of those stays' ids, so a pickle of it is patient data.

    Parameters
    ----------
    stride : int, at least 1
        The hours from one window's regression to the next.
    smoothing : float, at least 0
        How strongly each coefficient is tied to the neighbouring windows'. At 0 each window stands alone.
    C : float, above 0
        The inverse of the L2 penalty on standardised coefficients, as in `LogisticRegression`.
    tail : float, from 0 to 0.05
        The share of values at each end of a variable that is clipped.
    monotone_doses : bool
        If true, the fit keeps the constraints of `msofa fit`: neither a higher dose nor a worse value of
        another of SOFA's variables lowers the risk. If false, every coefficient is free.
    outcome : "icu" or "hospital"
        The death that `y` stands for. Only `to_model` needs it, and only if `X` has no outcome columns.

    Attributes
    ----------
    hours_ : the hour from which each window serves.
    coef_, intercept_ : by window, in the variables' own units.

    Example
    -------
    Synthetic patients, of whom those with a low GCS die more often:

    >>> random = np.random.default_rng(0)
    >>> rows = pd.DataFrame({"hour": 24, "gcs": random.integers(3, 16, 500)})
    >>> model = MSofa().fit(rows, random.random(500) < 2 / rows["gcs"])
    >>> model.hours_.tolist()
    [24]
    >>> model.predict(pd.DataFrame({"hour": 24, "gcs": [3, 15]})).tolist()
    [True, False]
    """

    def __init__(
        self,
        stride: int = 1,
        smoothing: float = SMOOTHING,
        C: float = 1 / RIDGE,
        tail: float = TAIL,
        monotone_doses: bool = True,
        outcome: Outcome | None = None,
    ) -> None:
        self.stride = stride
        self.smoothing = smoothing
        self.C = C
        self.tail = tail
        self.monotone_doses = monotone_doses
        self.outcome = outcome

    def fit(self, X: Any, y: Any) -> Self:
        self._check_parameters()
        given = _as_pandas(X)
        X, y = validate_data(self, _relevant(given), y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        if (target := type_of_target(y)) != "binary":
            raise ValueError(f"Only binary classification is supported. The type of the target is {target}.")
        self.classes_, died = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("fitting needs deaths and survivors, and y holds one class")
        self.stay_hours_ = StayHours.of(given)
        if self.stay_hours_:
            self.stay_hours_.refuse_single_row_deaths(died == 1)
        columns, rows = self._columns(X), np.arange(len(y))
        cases = Cases(columns, died.astype(float), stay=rows, patient=rows, site=np.zeros_like(rows))
        self.predictor_ = self._regressions(cases)
        terms = self.predictor_.terms
        self.hours_ = self.predictor_.starts.astype(int)
        self.coef_ = self.predictor_.table[1:].T
        self.intercept_ = self.predictor_.table[0] - self.coef_ @ [term.normal for term in terms]
        self.outcome_ = self.outcome or _outcome_of(given, died == 1)
        self.supported_until_, self.split_ = supported_until(cases), _patients_of(given)
        return self

    def to_model(self) -> Model:
        """The same equation as a model, which can score events and be saved."""
        check_is_fitted(self)
        if self.outcome_ is None:
            warnings.warn(
                "the model is taken to predict death in the ICU: if not, use MSofa(outcome='hospital')",
                stacklevel=2,
            )
        return Model(
            kind="msofa",
            outcome=self.outcome_ or "icu",
            supported_until=self.supported_until_,
            stride=self.stride,
            constrained=self.monotone_doses,
            predictor=self.predictor_,
            split=self.split_,
        )

    def _regressions(self, cases: Cases) -> Windowed:
        columns = {name: values for name, values in cases.columns.items() if name != "hour"}
        schedule = schedule_for(cases, self.stride)
        if not (self.monotone_doses and columns.keys() & RAW_VARIABLES):
            terms = [term_for(name, values, self.tail) for name, values in columns.items()]
            fit = WindowedFit(cases, terms, schedule, Constraints.none(terms))
            return fit.solve(ridge=1 / self.C, smoothing=self.smoothing)
        terms = constrained_terms(columns, self.tail)
        fit = WindowedFit(cases, terms, schedule, Constraints.on_values(terms))
        centre = sofa_gradient(cases, terms)
        return with_course(fit.solve(ridge=1 / self.C, smoothing=self.smoothing, centre=centre), cases)

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        given = _as_pandas(X)
        if self.stay_hours_ and (asked := StayHours.of(given)):
            self.stay_hours_.refuse_other_hours(asked)
        X = validate_data(
            self, _relevant(given), reset=False, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        return self.predictor_.explain(self._columns(X)).log_odds

    def predict_proba(self, X: Any) -> Floats:
        risk = to_risk(self.decision_function(X))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> Array:
        dies = self.decision_function(X) > 0
        labels: Array = self.classes_[dies.astype(int)]
        return labels

    def _check_parameters(self) -> None:
        allowed: list[tuple[str, Any, Callable[[Any], bool], str]] = [
            ("stride", Integral, lambda value: value >= 1, "an int of at least 1"),
            ("smoothing", Real, lambda value: 0 <= value < np.inf, "a finite float of at least 0"),
            ("C", Real, lambda value: value > 0, "a float above 0"),
            ("tail", Real, lambda value: 0 <= value <= 0.05, "a float from 0 to 0.05"),
            ("monotone_doses", bool | np.bool_, lambda value: True, "a bool"),
            ("outcome", object, lambda value: value in (None, *LABEL_COLUMNS), "'icu' or 'hospital'"),
        ]
        for name, kind, in_range, expected in allowed:
            if not (isinstance(value := getattr(self, name), kind) and in_range(value)):
                raise ValueError(f"The {name!r} parameter of MSofa must be {expected}. Got {value!r}.")

    def _columns(self, X: Floats) -> dict[str, Floats]:
        unnamed = RAW_VARIABLES if X.shape[1] == len(RAW_VARIABLES) else [f"x{i}" for i in range(X.shape[1])]
        columns = dict(zip(getattr(self, "feature_names_in_", unnamed), X.T, strict=True))
        hour = columns.setdefault("hour", np.zeros(len(X)))
        if not np.all((hour >= 0) & (hour <= _LAST_HOUR) & (hour == np.floor(hour))):
            raise ValueError(f"`hour` must hold whole numbers from 0 to {_LAST_HOUR}")
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags


def _as_pandas(X: Any) -> Any:
    """A table of polars or Arrow loses its lists, which are no inputs."""
    if not hasattr(X, "__arrow_c_stream__") or isinstance(X, pd.DataFrame | pd.Series):
        return X
    table = pa.table(X)
    return table.select([one.name for one in table.schema if not pa.types.is_nested(one.type)]).to_pandas()


def _outcome_of(X: Any, died: Mask) -> Outcome | None:
    """The outcome column of the rows that the labels agree with."""
    for outcome, column in LABEL_COLUMNS.items():
        if isinstance(X, pd.DataFrame) and column in X:
            known = X[column].notna().to_numpy()
            if known.any() and np.array_equal(X[column][known] == "dead", died[known]):
                return outcome
    return None


def _patients_of(X: Any) -> Split | None:
    if not (isinstance(X, pd.DataFrame) and {"stay_id", "patient_id"} <= set(X.columns)):
        return None
    return Split.of(X.assign(patient_id=X["patient_id"].fillna(X["stay_id"])), np.full(len(X), TRAIN))


def _relevant(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame) or not set(RAW_VARIABLES) <= set(X.columns):
        return X
    names = [*RAW_VARIABLES, *(["hour"] if "hour" in X else [])]
    held = [column for column in HELD_COLUMNS.values() if column in X]
    columns = {name: X[name].to_numpy(np.float64, na_value=np.nan) for name in (*names, *held)}
    return pd.DataFrame(columns | held_inputs(columns))[names]
