"""What every estimator here shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ._pickling import Picklable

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
    if "best_estimator_" in vars(estimator):
        return steps_of(estimator.best_estimator_)
    return [estimator]


def fitted_priors(estimator: Any) -> Any:
    """The priors in a classifier's posteriors, or None if it does not tell."""
    final = steps_of(estimator)[-1]
    return getattr(final, "priors_", getattr(final, "class_prior_", None))
