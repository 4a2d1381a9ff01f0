"""What every estimator here shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._persistence.saved_form import Picklable
from ._runtime.arrays import Array

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(Picklable, BaseEstimator):
    """A scikit-learn estimator with stable pickles."""


def atomic(fit: Method) -> Method:
    """Leave the estimator as it was if ``fit`` raises. It must rebind attributes, not edit them."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def steps_of(estimator: Any) -> list[Any]:
    """The estimators that a row passes through, with pipelines, searches and freezing undone."""
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    if type(estimator) is Pipeline:
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [inner for step in steps for inner in steps_of(step)]
    if "best_estimator_" in getattr(estimator, "__dict__", ()):
        return steps_of(estimator.best_estimator_)
    return [estimator]


def through_front(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The last of an estimator's steps, and ``X`` as it reaches that step."""
    *front, final = steps_of(estimator)
    for step in front:
        X = step.transform(X)
    return final, X


def fitted_priors(estimator: Any, frequencies: Array | None) -> Array | None:
    """The priors in a classifier's posteriors: its own word, or else the training frequencies."""
    final = steps_of(estimator)[-1]
    for name in ("priors_", "class_prior_"):
        if hasattr(final, name):
            return np.asarray(getattr(final, name), dtype=np.float64)
    if hasattr(final, "class_log_prior_"):
        return np.exp(final.class_log_prior_)
    if frequencies is None:
        return None
    weights = getattr(final, "class_weight", None)
    if isinstance(weights, str):  # "balanced", or "balanced_subsample"
        frequencies = np.sign(frequencies)
    elif isinstance(weights, dict):
        frequencies = frequencies * [weights.get(label, 1) for label in final.classes_.tolist()]
    return frequencies / frequencies.sum()
