"""What a fitted Gaussian classifier offers, however its settings were chosen."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data.parameters import checked_priors, class_priors, integer, number, option
from .._data.sample import read_training_table
from .._decision.affine import Affine
from .._decision.classifier import ProbabilisticClassifier
from .._decision.posterior import posterior
from .._decision.streaming import classes_with_rows
from .._runtime.arrays import Array, log
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .correlated import LinearGaussians
from .covariance.estimate import SingularCovarianceError
from .leave_one_out import left_out_likelihoods
from .model import GaussianRule, GaussianSettings
from .moments import KINDS
from .separation import bhattacharyya
from .statistics import GaussianStatistics


def gaussian_settings(
    covariance_type: Any,
    shrinkage: Any,
    pooling: Any,
    ddof: Any,
    priors: Any,
    n_components: Any = None,
    tails: Any = "gaussian",
) -> GaussianSettings:
    tails = number("tails", tails, 2, words=["gaussian", "predictive"])
    if tails == 2:
        raise ValueError("tails must be above 2: Student's t has no covariance otherwise.")
    shrinkage = 0.0 if shrinkage is None else shrinkage
    return {
        "kind": option("covariance_type", covariance_type, KINDS),
        "shrinkage": number("shrinkage", shrinkage, 0, 1, words=["auto", "oas"]),
        "pooling": number("pooling", pooling, 0, 1),
        "ddof": integer("ddof", ddof, 0, 1),
        "priors": checked_priors(priors),
        "n_components": None if n_components is None else integer("n_components", n_components),
        "tails": tails,
    }


@contextmanager
def naming_singular_class(classes: Array, kind: str) -> Iterator[None]:
    """Turn the index of a singular covariance into a message with its class and the remedy."""
    try:
        yield
    except SingularCovarianceError as error:
        label = classes.tolist()[error.index]
        whose = "shared by all classes" if kind == "tied" else f"of class {label!r}"
        raise ValueError(
            f"The covariance {whose} is singular: it has too few rows, or features that are "
            "constant or collinear in it. Use shrinkage='auto', or a larger shrinkage."
        ) from None


class GaussianClassifier(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ProbabilisticClassifier
):
    """One Gaussian for each class."""

    _statistics: GaussianStatistics
    _model: GaussianRule

    @abstractmethod
    def _current_settings(self) -> GaussianSettings:
        """The settings with which other rows would be fitted."""

    def _build_model(self) -> GaussianRule:
        settings, priors = cast(GaussianSettings, self._settings), self.priors_
        present = classes_with_rows(self.classes_, self._statistics.weight, priors)
        most_axes = min(len(self.classes_) - 1, self.n_features_in_)
        if (settings["n_components"] or 0) > most_axes:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1), which is "
                f"{most_axes}; got {settings['n_components']}."
            )
        estimate = self._statistics.estimate(pooling=settings["pooling"], ddof=settings["ddof"])
        with naming_singular_class(self.classes_[present], settings["kind"]):
            return GaussianRule.of(estimate, settings, priors, present)

    @property
    def _is_tied(self) -> bool:
        return self._settings["kind"] == "tied"

    @property
    def _products_per_row(self) -> float:
        n_classes, n_features = len(self.classes_), self.n_features_in_
        if self._settings["kind"] != "full":
            return n_features * n_classes * (1 if self._is_tied else 2)
        n_rows = self._statistics.count.sum() or np.inf  # few of them give a low rank
        return n_features * min(n_classes * (n_features / 2 + 16), 2 * n_rows)

    @lazy
    def means_(self) -> Array:
        """Shape (n_classes, n_features); NaN for a class with no rows yet."""
        check_is_fitted(self)
        if "_model" in vars(self):
            return self._model.for_all_classes(self._model.density.means.copy(), np.nan)
        moments = self._statistics.moments
        return np.where(moments.weight[:, None] > 0, moments.means, np.nan)

    @lazy
    def covariances_(self) -> Array:
        """After pooling and shrinkage: shape (K, d, d), (d, d) if tied, or (K, d) if diagonal."""
        rule = self._model
        covariances = rule.density.covariance.to_dense()
        return covariances[0] if self._is_tied else rule.for_all_classes(covariances, np.nan)

    @lazy
    def shrinkage_(self) -> Array:
        """The shrinkage of each class's covariance: shape (n_classes,)."""
        rule = self._model
        return rule.for_all_classes(rule.shrinkage * np.ones(rule.present.sum()), np.nan)

    @lazy
    def coef_(self) -> Array:
        """Tied only. Shape (1, n_features) for two classes, else (n_classes, n_features)."""
        coef = self._linear_scores.coef
        coef = self._model.for_all_classes(coef.copy(), 0.0)
        return np.diff(coef, axis=0) if len(coef) == 2 else coef

    @lazy
    def intercept_(self) -> Array:
        """Tied only. Shape (1,) for two classes, else (n_classes,)."""
        intercept = self._linear_scores.intercept
        intercept = self._model.for_all_classes(intercept, -np.inf) + self._model.log_priors[:, 0]
        return np.diff(intercept) if len(intercept) == 2 else intercept

    @lazy
    def _linear_scores(self) -> Affine:
        check_is_fitted(self)
        if not self._is_tied or self._settings["tails"] != "gaussian":
            raise AttributeError(
                "coef_ and intercept_ exist only for covariance_type='tied' with Gaussian tails."
            )
        density = self._model.density
        return LinearGaussians(density.means, density.covariance).affine

    @lazy
    def scalings_(self) -> Array:
        """All of Fisher's axes, the best first: shape (n_features, n_axes)."""
        return self._model.projection.axes.T.copy()

    @lazy
    def xbar_(self) -> Array:
        """The mean of the class means under the priors: shape (n_features,)."""
        return self._model.projection.centre.copy()

    @lazy
    def explained_variance_ratio_(self) -> Array:
        """Each kept axis's share of the variance between the classes: shape (n_components,)."""
        return self._model.projection.variance_shares[: self._settings["n_components"]].copy()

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
            The chi-square tail of :meth:`mahalanobis`, or its F tail for Student-t classes.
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
            ``(X - xbar_) @ scalings_[:, :n_components]``. On each axis, the last class that is
            off centre lies on the positive side.
        """
        projection = self._model.projection
        return self._map_rows(X, partial(projection, n_axes=self._settings["n_components"]))

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def leave_one_out(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Compute each row's posteriors under the model of all the other rows, in closed form.

        The priors and the shrinkage are those of all the rows, as R's MASS holds the priors with
        ``CV=TRUE``. So is the shrinkage's target, unless features outnumber rows. This estimator
        gives the parameters, and is not changed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A row is left out with all its weight.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of the sorted labels. The only row of a class gets 0 for it.
        """
        settings, reader = self._current_settings(), type(self)()
        classes, table = read_training_table(reader, X, y, sample_weight, settings["priors"])

        def scores() -> Array:
            statistics = GaussianStatistics.gather(table, settings["kind"])
            estimate = statistics.estimate(pooling=settings["pooling"], ddof=settings["ddof"])
            shrinkage = estimate.shrinkage(settings["shrinkage"])
            likelihoods = left_out_likelihoods(table, estimate, shrinkage, settings["tails"])
            priors = class_priors(settings["priors"], classes, statistics.weight)
            return likelihoods + log(priors)[:, None]

        with naming_singular_class(classes, settings["kind"]):
            return np.ascontiguousarray(posterior(with_blas_limit(scores)).T)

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
        priors = rule.priors[rule.present]
        codes = rng.choice(len(priors), size=n, p=priors / priors.sum())
        X, order = np.empty((n, self.n_features_in_)), codes.argsort(kind="stable")
        bounds = np.bincount(codes, minlength=len(priors)).cumsum()
        for k, rows in enumerate(np.split(order, bounds[:-1])):
            X[rows] = rule.density.draw(k, len(rows), rng)
        return X, self.classes_[rule.present][codes]

    def bhattacharyya(self) -> Array:
        """Compute the Bhattacharyya distance between each pair of classes, taken as Gaussians.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
        """
        rule = self._model
        distances = bhattacharyya(rule.density.means, rule.density.covariance)
        return rule.for_all_classes(rule.for_all_classes(distances, np.inf).T, np.inf)

    def error_bound(self) -> float:
        """Bound the error of the Bayes rule, if the classes truly are these Gaussians.

        Returns
        -------
        float
            The Bhattacharyya bound summed over pairs of classes, or the error of always naming
            the likeliest class if that is less.
        """
        roots = np.sqrt(self.priors_)
        pairs = np.outer(roots, roots) * np.exp(-self.bhattacharyya())
        return float(min(np.triu(pairs, 1).sum(), 1 - self.priors_.max()))
