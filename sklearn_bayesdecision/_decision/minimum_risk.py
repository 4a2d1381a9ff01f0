"""Costs, deployment priors and a reject option around any probabilistic classifier."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, atomic, fitted_priors
from .._data.labels import read_labels, require_two_classes, with_extra_label
from .._data.parameters import checked_priors, class_priors, number
from .._data.tables import refuse_dask
from .._runtime.arrays import Array, log, ratio
from .._runtime.chunks import CHUNK_VALUES, map_rows
from .costs import cost_matrix, least_cost
from .posterior import log_posterior
from .scores import log_posteriors


class MinimumRiskClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Decide by least expected cost, from any classifier's posteriors.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``
        Wrap a fitted one in ``FrozenEstimator`` to try costs with no refit.
    costs : array-like of shape (n_classes, n_classes) or mapping, optional
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``, in ``classes_``
        order. In a ``{(true, decided): cost}`` mapping, pairs left out cost 0 when right and 1 when
        wrong.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        The priors at deployment. Posteriors are re-weighted from the estimator's ``priors_`` or
        ``class_prior_``, or else from the class frequencies given to ``fit``.
    reject_cost : float, optional
        The cost of making no decision.
    reject_label : label, optional
        What ``predict`` gives for a rejection. Required with ``reject_cost``.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray of shape (n_classes,)
    costs_ : ndarray of shape (n_classes, n_classes)
    priors_ : ndarray of shape (n_classes,)
        The priors that the posteriors reflect.

    Examples
    --------
    >>> from sklearn_bayesdecision import GaussianBayes, MinimumRiskClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["well"] * 3 + ["ill"] * 3
    >>> model = MinimumRiskClassifier(GaussianBayes(), costs={("ill", "well"): 20}).fit(X, y)
    >>> model.estimator_.predict([[2]]).tolist(), model.predict([[2]]).tolist()
    (['well'], ['ill'])
    """

    _saved: ClassVar = {
        "reject_cost": "_reject_cost",
        "decisions": "_decisions",
        "prior_ratios": "_prior_ratios",
    }

    # The training frequencies may need the weights, whether or not the estimator does.
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: Any,
        *,
        costs: Any = None,
        priors: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.priors = priors
        self.reject_cost = reject_cost
        self.reject_label = reject_label

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self.estimator)
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(inner.input_tags)
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the estimator's ``fit``.

        Returns
        -------
        MetadataRouter
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a clone of the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **fit_params
            Passed to the estimator's ``fit`` with the weights: as it requests if metadata routing
            is on, and otherwise all of them.

        Returns
        -------
        self
        """
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"The estimator must have predict_proba; {type(self.estimator).__name__} has not. "
                "CalibratedClassifierCV can add it."
            )
        if self.reject_cost is not None and self.reject_label is None:
            raise ValueError("reject_cost needs a reject_label, for predict to return.")
        refuse_dask(X, type(self).__name__)
        priors = checked_priors(self.priors)
        read_labels(y, sample_weight)
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).estimator.fit
        self.estimator_ = clone(self.estimator).fit(X, y, **fit_params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        require_two_classes(self.classes_, type(self).__name__)
        self.costs_ = cost_matrix(self.costs, self.classes_)
        self._reject_cost, self._decisions = None, self.classes_
        if self.reject_cost is not None:
            self._reject_cost = number("reject_cost", self.reject_cost)
            self._decisions = with_extra_label(self.classes_, self.reject_label, "reject_label")

        weights = (
            sample_weight
            if isinstance(self.estimator, FrozenEstimator)
            else fit_params.get("sample_weight")
        )
        trained = fitted_priors(self.estimator_, self._frequencies(y, weights))
        assert trained is not None
        self.priors_ = class_priors(priors, self.classes_, trained)
        if (lost := (self.priors_ > 0) & (trained == 0)).any():
            raise ValueError(
                f"The classes {self.classes_[lost].tolist()} have a training prior of 0, which "
                "cannot be re-weighted."
            )
        self._prior_ratios = (
            None if priors is None else ratio(self.priors_, trained / trained.sum())
        )
        return self

    def _frequencies(self, y: ArrayLike, sample_weight: Any) -> Array:
        classes, codes, weights = read_labels(y, sample_weight)
        totals = dict(zip(classes.tolist(), np.bincount(codes, weights)))
        if not totals.keys() & set(self.classes_.tolist()):
            raise ValueError(f"y has none of the estimator's classes, {self.classes_.tolist()}.")
        return np.array([totals.get(label, 0.0) for label in self.classes_.tolist()])

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator has seen."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names."""
        return self.estimator_.feature_names_in_

    def _map_posteriors(self, X: Any, compute: Any) -> Array:
        check_is_fitted(self)
        refuse_dask(X, type(self).__name__)

        def reweighted(rows: Array) -> Array:
            proba = rows.T.astype(np.float64, order="C")
            if self._prior_ratios is not None:
                proba *= self._prior_ratios[:, None]
                proba[:, ~proba.any(axis=0)] = self.priors_[:, None]  # sure of a class ruled out
                proba /= proba.sum(axis=0)
            return compute(proba)

        inner = np.asarray(self.estimator_.predict_proba(X))
        return map_rows(reweighted, inner, CHUNK_VALUES // len(self.classes_) + 1)

    def predict_proba(self, X: Any) -> Array:
        """Compute the posteriors under the deployment priors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_posteriors(X, lambda proba: proba)

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the log posteriors, from the estimator's own logs where it has them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        refuse_dask(X, type(self).__name__)
        logs = log_posteriors(self.estimator_, X).astype(np.float64)
        if self._prior_ratios is not None:
            logs += log(self._prior_ratios)[:, None]
            logs[:, np.isneginf(logs).all(axis=0)] = log(self.priors_)[:, None]
            logs = log_posterior(logs)
        return logs.T

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """Compute the accuracy, with rejections counted as wrong. :func:`cost_scorer` prices them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        decided = self.predict(X)
        classes, codes, weights = read_labels(y, sample_weight, len(decided))
        return float(np.average(decided == classes[codes], weights=weights))

    def expected_cost(self, X: Any) -> Array:
        """Compute the expected cost of deciding each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_posteriors(X, lambda proba: self.costs_.T @ proba)

    def predict(self, X: Any) -> Array:
        """Give each row the class of least expected cost, or ``reject_label`` if that is cheaper.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._map_posteriors(
            X, lambda proba: self._decisions[least_cost(proba, self.costs_, self._reject_cost)]
        )
