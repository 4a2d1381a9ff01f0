"""A cross-validated search over Gaussian models, from one pass of statistics."""

from collections.abc import Iterable
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._data.rows import Table
from .._data.sample import read_training_table
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .base import GaussianClassifier, gaussian_settings
from .classifier import GaussianBayes
from .fold_scoring import FoldScorer, Scoring
from .folds import FoldStatistics
from .model import GaussianSettings

_SEARCHED = ("covariance_type", "pooling", "shrinkage")


class GaussianBayesCV(GaussianClassifier):
    """:class:`GaussianBayes` with its covariance type, shrinkage and pooling cross-validated.

    This is regularised discriminant analysis [1]_. The results equal those of ``GridSearchCV`` on
    the same grid and folds, but the rows are summarised once and one eigendecomposition serves
    every shrinkage. The fitted model has all the attributes and prediction methods of
    :class:`GaussianBayes`.

    Parameters
    ----------
    covariance_types : sequence of {"full", "tied", "diag"}, default=("full", "tied", "diag")
    shrinkages : sequence of "auto", "oas" or floats in [0, 1]
    poolings : sequence of floats in [0, 1]
        Among equal scores the first candidate wins, with the shrinkage varying fastest.
    cv : int, "loo", splitter or iterable of (train, test), default=5
        An int gives stratified folds; fewer, if no class has that many rows. ``"loo"`` scores
        the answers of :meth:`GaussianBayes.leave_one_out` on all rows, as one split.
    scoring : str or callable, optional
        Any single scorer. By default, the accuracy.
    ddof : {0, 1}, default=0
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
    n_components : int, optional
    tails : "gaussian", "predictive" or float above 2, default="gaussian"
        These four are passed to every candidate.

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

    See Also
    --------
    GaussianBayes : One model, with its settings given.

    References
    ----------
    .. [1] J. H. Friedman, "Regularized discriminant analysis", JASA 84, 1989.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_bayesdecision import GaussianBayesCV
    >>> X, y = load_wine(return_X_y=True)
    >>> search = GaussianBayesCV().fit(X, y)
    >>> sorted(search.best_params_), search.best_score_ > 0.98
    (['covariance_type', 'pooling', 'shrinkage'], True)
    """

    # Weights always reach the fits, and groups the splitter.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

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
        n_components: int | None = None,
        tails: str | float = "gaussian",
    ) -> None:
        self.covariance_types = covariance_types
        self.shrinkages = shrinkages
        self.poolings = poolings
        self.cv = cv
        self.scoring = scoring
        self.ddof = ddof
        self.priors = priors
        self.n_components = n_components
        self.tails = tails

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the splitter, and to a scorer that asks for any.

        Returns
        -------
        MetadataRouter
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if self._scorer_has_requests():
            mapping = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=self.scoring, method_mapping=mapping)
        return router

    def _scorer_has_requests(self) -> bool:
        """Whether the user has said what the scorer takes. If not, it takes the weights."""
        request = getattr(get_routing_for_object(self.scoring), "score", None)
        return any(alias is not None for alias in getattr(request, "requests", {}).values())

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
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
        **params
            With metadata routing on, whatever else the splitter or the scorer requests.

        Returns
        -------
        self
        """
        axes = [_axis(name, getattr(self, name + "s")) for name in _SEARCHED]
        candidates = [dict(zip(_SEARCHED, values)) for values in product(*axes)]
        shared = {name: getattr(self, name) for name in ("ddof", "priors", "n_components", "tails")}
        settings = [gaussian_settings(**candidate, **shared) for candidate in candidates]
        scorer, (split_params, score_params) = (
            self._checked_scorer(),
            self._routed(sample_weight=sample_weight, groups=groups, **params),
        )
        classes, table = read_training_table(self, X, y, sample_weight, settings[0]["priors"])
        scoring = Scoring(self, X, table, classes, scorer, score_params)
        kinds = {own["kind"] for own in settings}
        if isinstance(self.cv, str) and self.cv == "loo":
            statistics = FoldStatistics(table, [], kinds)
            folds = [FoldScorer(scoring, None, statistics.of_all)]
        else:
            splits = self._splits(X, y, table, split_params)
            statistics = FoldStatistics(table, splits, kinds)
            folds = [
                FoldScorer(scoring, test, partial(statistics.of_fold, i))
                for i, (_, test) in enumerate(splits)
            ]
        scores = np.array([with_blas_limit(partial(fold.scores, settings)) for fold in folds])

        self.cv_results_ = _results(candidates, scores)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.n_splits_ = len(folds)
        best = settings[self.best_index_]
        self._store(classes, statistics.of_all(best["kind"]), dict(best))
        _ = self._model
        return self

    def _routed(self, **params: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """The metadata for the splitter, and for the scorer if it has requests."""
        params = {name: value for name, value in params.items() if value is not None}
        if not get_config()["enable_metadata_routing"]:
            if unknown := sorted(params.keys() - {"sample_weight", "groups"}):
                raise TypeError(f"fit takes {unknown} only with enable_metadata_routing=True.")
            return {"groups": params.get("groups")}, None
        routed = process_routing(self, "fit", **params)
        for_scorer = dict(routed.scorer.score) if self._scorer_has_requests() else None
        return {"groups": params.get("groups"), **routed.splitter.split}, for_scorer

    def _current_settings(self) -> GaussianSettings:
        check_is_fitted(self)
        return cast(GaussianSettings, self._settings)

    def _checked_scorer(self) -> Any:
        if self.scoring is None or (isinstance(self.scoring, str) and self.scoring == "accuracy"):
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer or its name; got {self.scoring!r}.")
        return check_scoring(GaussianBayes(), self.scoring)

    def _splits(
        self, X: Any, y: Any, table: Table, params: dict[str, Any]
    ) -> list[tuple[Array, Array]]:
        cv, codes = self.cv, table.codes
        if cv is None or isinstance(cv, Integral):
            cv, y = min(5 if cv is None else int(cv), max(np.bincount(codes).max(), 2)), codes
        every, splitter = np.arange(len(codes)), check_cv(cv, codes, classifier=True)
        splits = [(every[train], every[test]) for train, test in splitter.split(X, y, **params)]
        if not splits:
            raise ValueError("cv gave no splits. A generator can be used only once.")
        if table.weights is None:
            return splits
        # A fold of rows that count for nothing has no score.
        return [split for split in splits if table.weights[split[1]].any()] or splits

    @lazy
    def best_estimator_(self) -> GaussianBayes:
        """The chosen model, fitted on all rows."""
        rule = self._model
        best = GaussianBayes._assembled(self, self.classes_, self._statistics, self._settings)
        best._model = rule
        return best


def _axis(name: str, values: Any) -> list[Any]:
    if not np.iterable(values) or isinstance(values, str) or not (values := list(values)):
        raise ValueError(f"{name}s must be a non-empty sequence; got {values!r}.")
    return values


def _results(candidates: list[dict[str, Any]], scores: Array) -> dict[str, Any]:
    """From scores (n_splits, n_candidates) to ``cv_results_``."""
    scores = np.ascontiguousarray(scores.T)
    # A split on which no candidate has a score, as AUC has none without a class, decides nothing.
    is_scored = ~np.isnan(scores).all(axis=0)
    counted = np.ascontiguousarray(scores[:, is_scored]) if is_scored.any() else scores
    means = counted.mean(axis=1)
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
        "std_test_score": counted.std(axis=1),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(
            np.int32
        ),
    }
