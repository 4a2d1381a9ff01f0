"""A cross-validated search over Gaussian models, from one pass of statistics."""

from collections.abc import Iterable
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from .._base import atomic
from .._data.labels import read_labels, require_two_classes
from .._data.parameters import class_priors
from .._data.rows import Table
from .._data.tables import read_table
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .base import GaussianClassifier, gaussian_settings
from .classifier import GaussianBayes
from .folds import Fold, FoldMoments

_SEARCHED = ("covariance_type", "pooling", "shrinkage")


class GaussianBayesCV(GaussianClassifier):
    """:class:`GaussianBayes` with its covariance type, shrinkage and pooling cross-validated.

    The results equal those of ``GridSearchCV`` on the same grid and folds, but the rows are
    summarised once and one eigendecomposition serves every shrinkage. The fitted model has all
    the attributes and prediction methods of :class:`GaussianBayes`.

    Parameters
    ----------
    covariance_types : sequence of {"full", "tied", "diag"}, default=("full", "tied", "diag")
    shrinkages : sequence of "auto", "oas" or floats in [0, 1]
    poolings : sequence of floats in [0, 1]
        Among equal scores the first candidate wins, with the shrinkage varying fastest.
    cv : int, splitter or iterable of (train, test), default=5
        An int gives stratified folds; fewer, if no class has that many rows.
    scoring : str or callable, optional
        Any single scorer. By default, the accuracy.
    ddof : {0, 1}, default=0
    priors : array-like of shape (n_classes,), mapping or "uniform", optional

    Attributes
    ----------
    best_params_ : dict
        With the keys "covariance_type", "pooling" and "shrinkage".
    best_score_ : float
    best_index_ : int
    best_estimator_ : GaussianBayes
        The chosen model, fitted on all rows.
    cv_results_ : dict of ndarray
        As in ``GridSearchCV``, less the times. A candidate that cannot be fitted scores NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_bayesdecision import GaussianBayesCV
    >>> X, y = load_wine(return_X_y=True)
    >>> search = GaussianBayesCV().fit(X, y)
    >>> sorted(search.best_params_), search.best_score_ > 0.98
    (['covariance_type', 'pooling', 'shrinkage'], True)
    """

    def __init__(
        self,
        covariance_types: Iterable[str] = ("full", "tied", "diag"),
        *,
        shrinkages: Iterable[str | float] = (0.1, 0.03, 0.3, 0.01, 0.001, "auto", 0.7),
        poolings: Iterable[float] = (0.2, 0.5, 0.05, 0.8, 0.0),
        cv: Any = 5,
        scoring: Any = None,
        ddof: int = 0,
        priors: Any = None,
    ) -> None:
        self.covariance_types = covariance_types
        self.shrinkages = shrinkages
        self.poolings = poolings
        self.cv = cv
        self.scoring = scoring
        self.ddof = ddof
        self.priors = priors

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every candidate on every fold, and fit the best on all rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Used in the fits, and in the scores if the scorer takes weights.
        groups : array-like of shape (n_samples,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        axes = [_axis(name, getattr(self, name + "s")) for name in _SEARCHED]
        candidates = [dict(zip(_SEARCHED, values)) for values in product(*axes)]
        settings = [gaussian_settings(**c, ddof=self.ddof, priors=self.priors) for c in candidates]
        scorer = self._checked_scorer()
        rows = read_table(self, X, reset=True)
        classes, codes, weights = read_labels(y, sample_weight, len(rows))
        require_two_classes(classes, type(self).__name__)
        class_priors(settings[0]["priors"], classes, np.ones(len(classes)))

        splits = self._splits(X, y, codes, groups)
        if weights is not None:  # a fold of rows that count for nothing has no score
            splits = [split for split in splits if weights[split[1]].any()] or splits
        table = Table(rows, codes, weights, len(classes))
        moments = FoldMoments(table, splits, {s["kind"] for s in settings})
        folds = (
            Fold(self, X, table, classes, test, moments.of_fold(i), scorer)
            for i, (_, test) in enumerate(splits)
        )
        scores = np.array([with_blas_limit(partial(fold.scores, settings)) for fold in folds])

        self.cv_results_ = _results(candidates, scores)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_splits_ = len(splits)
        best = settings[self.best_index_]
        self._store(classes, moments.of_all(best["kind"]), best)
        _ = self._model
        return self

    def _checked_scorer(self) -> Any:
        if self.scoring is None or (isinstance(self.scoring, str) and self.scoring == "accuracy"):
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer or its name; got {self.scoring!r}.")
        return check_scoring(GaussianBayes(), self.scoring)

    def _splits(self, X: Any, y: Any, codes: Array, groups: Any) -> list[tuple[Array, Array]]:
        cv = self.cv
        if cv is None or isinstance(cv, Integral):
            cv, y = min(5 if cv is None else int(cv), max(np.bincount(codes).max(), 2)), codes
        every = np.arange(len(codes))
        splitter = check_cv(cv, codes, classifier=True)
        if not (
            splits := [(every[train], every[test]) for train, test in splitter.split(X, y, groups)]
        ):
            raise ValueError("cv gave no splits. A generator can be used only once.")
        return splits

    @property
    def best_estimator_(self) -> GaussianBayes:
        """The chosen model, fitted on all rows."""
        _ = self._model
        return GaussianBayes._assembled(self, self.classes_, self._statistics, self._settings)


def _axis(name: str, values: Any) -> list[Any]:
    if not np.iterable(values) or isinstance(values, str) or not (values := list(values)):
        raise ValueError(f"{name}s must be a non-empty sequence; got {values!r}.")
    return values


def _results(candidates: list[dict[str, Any]], scores: Array) -> dict[str, Any]:
    """From scores (n_splits, n_candidates) to ``cv_results_``."""
    scores = np.ascontiguousarray(scores.T)
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "No candidate could be fitted and scored on every fold: a training fold has one class "
            "or a singular covariance, or the scorer gave NaN. Add 'auto' to shrinkages, or "
            "change cv."
        )
    return {
        "params": candidates,
        **{
            f"param_{name}": np.array([c[name] for c in candidates], dtype=object)
            for name in _SEARCHED
        },
        **{f"split{i}_test_score": column for i, column in enumerate(scores.T.copy())},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(
            np.int32
        ),
    }
