"""The least-squares linear classifier."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import class_index
from .._data.parameters import flag, number, option
from .._data.rows import Rows
from .._data.sample import Sample
from .._data.tables import as_numbers
from .._decision.streaming import StreamingClassifier, classes_with_rows
from .._gaussian.moments import KINDS, Moments
from .._gaussian.summarise import is_settled, refuse_unsquarable, summarise
from .._runtime.arrays import Array, ratio
from .._runtime.lazy import lazy
from .least_squares import NO_MISSING, LinearRule, least_squares
from .sparse_least_squares import sparse_least_squares
from .sparse_statistics import SparseStatistics


class LeastSquaresLinearClassifier(StreamingClassifier):
    """A linear classifier fitted by least squares to targets of +1 and -1 [1]_.

    With more than two classes, each is regressed against the rest. Singular data gets the
    solution of least norm in standardised units, so that with ``alpha=0`` no result depends on
    the features' units.

    Parameters
    ----------
    alpha : float, default=0.0
        The ridge penalty on ``coef_``, as in ``RidgeClassifier``.
    fit_intercept : bool, default=True
    class_weight : mapping or "balanced", optional
        A factor on the weight of each class's rows; 1 for a class left out.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    GaussianBayes : With ``covariance_type="tied"``, a linear rule that also gives posteriors.

    References
    ----------
    .. [1] R. O. Duda, P. E. Hart and D. G. Stork, "Pattern Classification", 2nd edition, Wiley,
       2001, section 5.8.

    Examples
    --------
    >>> from sklearn_bayesdecision import LeastSquaresLinearClassifier
    >>> model = LeastSquaresLinearClassifier().fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([[0.6]]), array([-1.2]))
    >>> model.predict([[2.5]]).tolist()
    ['b']
    """

    _statistics: Moments | SparseStatistics
    _model: LinearRule

    def __init__(
        self, alpha: float = 0.0, *, fit_intercept: bool = True, class_weight: Any = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight

    def _checked_settings(self) -> dict[str, Any]:
        weights = self.class_weight
        if isinstance(weights, Mapping):
            weights = {label: number("class_weight", weight) for label, weight in weights.items()}
        elif weights is not None:
            option("class_weight, unless a mapping,", weights, ["balanced"])
        return {
            # Class weights are applied last, when the totals are known, so scatters stay apart.
            "kind": "tied" if weights is None else "full",
            "alpha": number("alpha", self.alpha),
            "fit_intercept": flag("fit_intercept", self.fit_intercept),
            "class_weight": weights,
        }

    def _summarise(
        self, sample: Sample, classes: Array, settings: dict[str, Any], earlier: Any
    ) -> Moments | SparseStatistics:
        kind, rows = settings["kind"], sample.rows(classes, as_numbers)
        kept = SparseStatistics.of(rows, kind) if earlier is None else None
        return kept or _gather(kind, rows, earlier)

    def _statistics_over(self, classes: Array, settings: dict[str, Any]) -> Moments:
        statistics = super()._statistics_over(classes, settings)
        return statistics.moments() if isinstance(statistics, SparseStatistics) else statistics

    def _later_summariser(self, settings: dict[str, Any], earlier: Any) -> Any:
        return partial(_gather, settings["kind"]) if is_settled(earlier) else None

    def _build_model(self) -> LinearRule:
        statistics, settings = self._statistics, self._settings
        present = classes_with_rows(self.classes_, statistics.weight)
        if settings["class_weight"] is not None:
            factors = self._class_factors(settings["class_weight"], statistics.weight)
            statistics = statistics.reweighted(factors)
        options = settings["alpha"], settings["fit_intercept"]
        if isinstance(statistics, SparseStatistics):
            affine = sparse_least_squares(statistics, *options)
        else:
            affine = least_squares(statistics, *options)
        return LinearRule(affine, np.flatnonzero(~present))

    def _class_factors(self, class_weight: Any, weights: Array) -> Array:
        if class_weight == "balanced":
            return ratio(weights.sum() / np.count_nonzero(weights), weights)
        labels = self.classes_.tolist()
        if not class_weight.keys() >= set(labels):  # a stray key is then most likely a typo
            for label in class_weight:
                class_index(label, self.classes_, "The class_weight label")
        factors = np.array([class_weight.get(label, 1.0) for label in labels])
        if not factors @ weights:
            raise ValueError("class_weight is zero for every class.")
        return factors

    @lazy
    def coef_(self) -> Array:
        """Shape (1, n_features) for two classes, else (n_classes, n_features)."""
        return self._model.affine.coef.copy()

    @lazy
    def intercept_(self) -> Array:
        """Shape (1,) for two classes, else (n_classes,)."""
        return self._model.affine.intercept.copy()

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the fitted targets; with two classes, above 0 means ``classes_[1]``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        return self._map_scores(X, lambda margins: margins[-1] if len(margins) <= 2 else margins)


def _gather(kind: str, rows: Rows, earlier: Moments | None) -> Moments:
    moments = summarise(rows, KINDS[kind], earlier)
    if moments.count.sum() < rows.n_rows:
        raise ValueError(NO_MISSING)
    moments = moments if earlier is None else earlier.merge(moments)
    refuse_unsquarable(moments)
    return moments
