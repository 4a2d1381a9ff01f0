"""What a fitted Gaussian classifier offers, however its settings were chosen."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data.parameters import checked_priors, integer, number, option
from .._data.rows import Rows
from .._decision.classifier import ProbabilisticClassifier
from .._decision.posterior import BayesRule
from .._decision.streaming import classes_with_rows
from .._runtime.arrays import Array
from .._runtime.lazy import lazy
from .dense import LinearGaussians
from .estimation import Estimate, SingularCovarianceError, estimate
from .missing import MAX_STEPS, moments_with_missing
from .moments import KINDS, Moments
from .separation import FisherProjection, bhattacharyya


def gaussian_settings(
    covariance_type: Any, shrinkage: Any, pooling: Any, ddof: Any, priors: Any
) -> dict[str, Any]:
    return {
        "kind": option("covariance_type", covariance_type, KINDS),
        "shrinkage": number("shrinkage", shrinkage, 0, 1, words=["auto", "oas"]),
        "pooling": number("pooling", pooling, 0, 1),
        "ddof": integer("ddof", ddof, 0, 1),
        "priors": checked_priors(priors),
    }


def gather_moments(rows: Rows, kind: str, earlier: Moments | None = None) -> Moments:
    moments, converged = moments_with_missing(rows, KINDS[kind], earlier)
    if not converged:
        warnings.warn(
            f"EM for the missing values did not converge in {MAX_STEPS} steps: some features are "
            "rarely observed together. Drop them, or use covariance_type='diag'.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return moments


class GaussianRule(BayesRule):
    """The Bayes rule for an estimate's Gaussians, with what they were made from."""

    def __init__(self, fitted: Estimate, amounts: Array, priors: Array, present: Array) -> None:
        fitted.refuse_singular(amounts)
        self.estimate, self.amounts, self.gaussians = fitted, amounts, fitted.gaussians(amounts)
        super().__init__(self.gaussians, priors, present)

    @lazy
    def fisher(self) -> FisherProjection:
        priors = self.priors[self.present]
        return FisherProjection(self.estimate, self.amounts, priors / priors.sum())

    def mahalanobis(self, X: Array) -> Array:
        return self.for_all_classes(self.gaussians.measure(X).distances, np.inf)

    def typicality(self, X: Array) -> Array:
        measure = self.gaussians.measure(X)
        return self.for_all_classes(chi_square_tail(measure.distances, measure.dimensions), 0.0)

    def greatest_typicality(self, X: Array) -> Array:
        return self.typicality(X).max(axis=0)


def chi_square_tail(distances: Array, dimensions: Array) -> Array:
    return chdtrc(np.maximum(dimensions, 1), distances)  # with no dimension, the distance is 0


class GaussianClassifier(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ProbabilisticClassifier
):
    """One Gaussian for each class."""

    def _build_model(self) -> GaussianRule:
        settings, moments, priors = self._settings, self._statistics, self.priors_
        present = classes_with_rows(self.classes_, moments.weight, priors)
        moments = moments if present.all() else moments.select(present)
        fitted = estimate(moments, settings["pooling"], settings["ddof"])
        try:
            return GaussianRule(fitted, fitted.amounts(settings["shrinkage"]), priors, present)
        except SingularCovarianceError as error:
            label = self.classes_[present].tolist()[error.index]
            whose = "shared by all classes" if self._is_tied else f"of class {label!r}"
            raise ValueError(
                f"The covariance {whose} is singular: it has too few rows, or features that are "
                "constant or collinear in it. Use shrinkage='auto', or a larger shrinkage."
            ) from None

    @property
    def _is_tied(self) -> bool:
        return self._statistics.kind == "tied"

    @property
    def means_(self) -> Array:
        """Shape (n_classes, n_features); NaN for a class with no rows yet."""
        check_is_fitted(self)
        return np.where(self._statistics.weight[:, None] > 0, self._statistics.means, np.nan)

    @property
    def covariances_(self) -> Array:
        """After pooling and shrinkage: shape (K, d, d), (d, d) if tied, or (K, d) if diagonal."""
        rule = self._model
        covariances = rule.estimate.covariances(rule.amounts)
        return covariances[0] if self._is_tied else rule.for_all_classes(covariances, np.nan)

    @property
    def shrinkage_(self) -> Array:
        """The shrinkage of each class's covariance: shape (n_classes,)."""
        rule = self._model
        return rule.for_all_classes(rule.amounts * np.ones(rule.present.sum()), np.nan)

    @property
    def coef_(self) -> Array:
        """Tied only. Shape (1, n_features) for two classes, else (n_classes, n_features)."""
        return self._linear_terms()[0]

    @property
    def intercept_(self) -> Array:
        """Tied only. Shape (1,) for two classes, else (n_classes,)."""
        return self._linear_terms()[1]

    def _linear_terms(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        if not self._is_tied:
            raise AttributeError("coef_ and intercept_ exist only for covariance_type='tied'.")
        rule = self._model
        tied = rule.gaussians
        affine = LinearGaussians(tied.means, tied.whiteners[:1], tied.log_norms, tied.frame).affine
        coef = rule.for_all_classes(affine.coef, 0.0)
        intercept = rule.for_all_classes(affine.intercept, -np.inf) + rule.log_priors[:, 0]
        if len(coef) == 2:
            return np.diff(coef, axis=0), np.diff(intercept)
        return coef, intercept

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Compute the squared Mahalanobis distance to each class, over the observed features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_rows(X, self._model.mahalanobis)

    def typicality(self, X: ArrayLike) -> Array:
        """Compute the chance that a row of each class lies at least as far from its mean.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The chi-square tail of :meth:`mahalanobis`.
        """
        return self._map_rows(X, self._model.typicality)

    def transform(self, X: ArrayLike) -> Array:
        """Project on Fisher's discriminant axes, whitened by the pooled covariance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_axes)
            At most ``n_classes - 1`` columns, the best first. On each, the last class that is
            off centre lies on the positive side.
        """
        return self._map_rows(X, self._model.fisher)

    @property
    def _n_features_out(self) -> int:
        return len(self._model.fisher.axes)

    def sample(self, n: int, random_state: Any = None) -> tuple[Array, Array]:
        """Draw independent labelled rows from the model.

        Parameters
        ----------
        n : int
        random_state : int, RandomState or Generator, optional

        Returns
        -------
        X : ndarray of shape (n, n_features)
        y : ndarray of shape (n,)
        """
        rule, n = self._model, integer("n", n, 0)
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        priors, means = rule.priors[rule.present], rule.estimate.means
        codes = rng.choice(len(priors), size=n, p=priors / priors.sum())
        X = np.empty((n, self.n_features_in_))
        for k, deviations in enumerate(
            rule.estimate.draw(rule.amounts, np.bincount(codes, minlength=len(means)), rng)
        ):
            X[codes == k] = means[k] + deviations
        return X, self.classes_[rule.present][codes]

    def bhattacharyya(self) -> Array:
        """Compute the Bhattacharyya distance between each pair of classes.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
        """
        rule = self._model
        distances = bhattacharyya(rule.estimate, rule.amounts)
        return rule.for_all_classes(rule.for_all_classes(distances, np.inf).T, np.inf)

    def error_bound(self) -> float:
        """Bound the error of the Bayes rule, if the classes truly follow the model.

        Returns
        -------
        float
            The Bhattacharyya bound summed over pairs of classes, or the error of always naming
            the likeliest class if that is less.
        """
        roots = np.sqrt(self.priors_)
        pairs = np.outer(roots, roots) * np.exp(-self.bhattacharyya())
        return float(min(np.triu(pairs, 1).sum(), 1 - self.priors_.max()))
