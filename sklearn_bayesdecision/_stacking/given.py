"""The user's own estimators as members. They see the standardised features, with no gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._base import fitted_priors
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .features import Features
from .member import Labelled

_LEAST_POSTERIOR = 1e-30
_SOFTNESS = 4.0


@record("given member")
@dataclass(frozen=True, eq=False)
class GivenMember:
    """A classifier that was fitted on class indices."""

    estimator: Any
    log_priors: Array  # of the classes that it saw
    n_classes: int
    least_posterior: float
    softness: float

    def scores(self, features: Features) -> Array:
        """Log posteriors under equal priors, clipped softly."""
        proba = self.estimator.predict_proba(features.linear.T.astype(np.float64))
        ratios = np.log(np.maximum(proba, self.least_posterior)) - self.log_priors
        ratios -= ratios.max(axis=1, keepdims=True)
        ratios = -self.softness * np.log1p(-ratios / self.softness)
        scores = np.tile(ratios.min(axis=1), (self.n_classes, 1))
        scores[self.estimator.classes_] = ratios.T
        return scores


def named_estimators(estimators: Any) -> dict[str, Any]:
    """The parameter ``estimators``, checked, under their given names or their classes'."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(
            "estimators must be a non-empty list of classifiers or of (name, classifier) pairs; "
            f"got {estimators!r}."
        )
    named: dict[str, Any] = {}
    for entry in estimators:
        if isinstance(entry, tuple) and len(entry) == 2:
            name, estimator = entry
            if name in named:
                raise ValueError(f"estimators has two members named {name!r}.")
        else:
            name, estimator = type(entry).__name__.lower(), entry
            name += f"-{len(named) + 1}" * (name in named)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict_proba")):
            raise ValueError(f"Each of estimators needs fit and predict_proba; got {estimator!r}.")
        named[name] = estimator
    return named


def fit_given(estimator: Any, rows: Labelled) -> GivenMember:
    """Weights that are equal within each class only move the priors, so they are not passed."""
    sizes = np.bincount(rows.codes, minlength=len(rows.shares))
    weights = rows.weights * sizes[rows.codes] / np.bincount(rows.codes, rows.weights)[rows.codes]
    X, codes = rows.features.linear.T.astype(np.float64), rows.codes
    if np.allclose(weights, 1):
        fitted = clone(estimator).fit(X, codes)
    elif has_fit_parameter(estimator, "sample_weight"):
        fitted = clone(estimator).fit(X, codes, sample_weight=weights)
    else:  # repeat rows by their weights, which keeps each class's size
        order = codes.argsort(kind="stable")
        chosen = order[weights[order].cumsum().searchsorted(np.arange(len(codes)) + 0.5)]
        fitted = clone(estimator).fit(X[chosen], codes[chosen])
    priors = fitted_priors(fitted, sizes[sizes > 0] / sizes.sum())
    log_priors = np.log(np.maximum(np.asarray(priors), _LEAST_POSTERIOR))
    return GivenMember(fitted, log_priors, len(sizes), _LEAST_POSTERIOR, _SOFTNESS)
