"""Any fitted classifier as a function from rows to scores that threads may share."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base import fitted_priors, steps_of, through_front
from .._decision.discriminant import Discriminant, HasDiscriminant, Typical
from .._decision.posterior import as_scores
from .._decision.scores import class_margins, log_posteriors
from .._runtime.arrays import Array, log
from .dct import ZigZagDCT
from .dominant import DominantCoefficient


class OneAtATime:
    """A lock for objects from other libraries, which need not be safe to call from two threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return OneAtATime, ()  # a Dask worker has its own copy of the object, and its own lock


class RowScorer:
    """Scores (K, n) for rows (n, d).

    They are log posteriors up to a term. With a ``method``, they are instead whatever gives the
    same answer as that method of the classifier.
    """

    def __init__(self, estimator: Any, lock: OneAtATime, method: str | None = None) -> None:
        self.estimator, self.method, self.classes = (
            estimator,
            method,
            np.asarray(estimator.classes_),
        )
        *self.front, self.final = steps_of(estimator)
        self.discriminant = _discriminant(self.final)
        is_safe = all(type(step) in (ZigZagDCT, DominantCoefficient) for step in self.front)
        self._lock: AbstractContextManager[None] = lock
        if is_safe and self.discriminant is not None:
            self._lock = nullcontext()

    def __call__(self, rows: Array) -> Array:
        with self._lock:
            if self.discriminant is not None and not self.front:
                return as_scores(self.discriminant.scores(rows))
            return self._ask(rows).astype(np.float64)

    def _ask(self, rows: Array) -> Array:
        estimator = self.estimator
        has_proba = hasattr(estimator, "predict_proba")
        has_margins = hasattr(estimator, "decision_function")
        if self.method == "predict" or not (has_proba or has_margins):
            return log((self.classes[:, None] == estimator.predict(rows)).astype(np.float64))
        wants_margins = self.method == "decision_function" and len(self.classes) == 2
        if has_margins and (wants_margins or not has_proba):
            return as_scores(class_margins(estimator, rows))
        return log_posteriors(estimator, rows)

    @property
    def has_typicality(self) -> bool:
        return isinstance(self.discriminant, Typical)

    def typicality(self, rows: Array) -> Array:
        """Shape (n,): the tail probability of the distance to the nearest Gaussian."""
        assert isinstance(self.discriminant, Typical)
        with self._lock:
            rows = np.asarray(through_front(self.estimator, rows)[1])
        return self.discriminant.greatest_typicality(rows)


def _discriminant(classifier: Any) -> Discriminant | None:
    """The classifier's model, unless a subclass has changed what its methods do with it."""
    if not isinstance(classifier, HasDiscriminant):
        return None
    methods = (getattr(type(classifier), name, None) for name in ("predict", "predict_proba"))
    package = __name__.partition(".")[0]
    if any(not method.__module__.startswith(package) for method in methods if callable(method)):
        return None
    return classifier.discriminant()


def fit_without(fitted: Any, rows: Array, labels: Array, subset: Array) -> Any:
    """A classifier fitted anew on a subset of its rows, or itself if it finds those too few."""
    try:
        return clone(fitted).fit(rows[subset], labels[subset])
    except ValueError:
        return fitted


def own_priors(estimator: Any, frequencies: Array | None) -> Array:
    """The priors in a classifier's posteriors; equal ones if it has none, or they are unknown."""
    priors = fitted_priors(estimator, frequencies) if hasattr(estimator, "predict_proba") else None
    return np.full(n := len(estimator.classes_), 1 / n) if priors is None else priors


def wanted_priors(estimator: Any, frequencies: Array, totals: Array) -> Array:
    """The priors that the user set in a classifier, or else the classes' shares of the labels."""
    priors = own_priors(estimator, frequencies)
    is_set = hasattr(estimator, "predict_proba") and not np.allclose(
        priors, frequencies / frequencies.sum()
    )
    return priors if is_set else totals / totals.sum()


def finite_log(priors: Array) -> Array:
    """Log priors to take out of scores. A class of prior 0 keeps its score of minus infinity."""
    return np.log(np.where(priors > 0, priors, 1.0))
